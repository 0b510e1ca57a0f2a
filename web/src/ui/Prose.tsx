import { lazy, memo, Suspense } from "react";
import { unmasked } from "@/lib/format";

const Markdown = lazy(() => import("./Markdown"));
// Parsing some texts takes time that grows with the square of their length.
const MAX_PARSED = 20_000;

/** What a person or a model wrote, as Markdown. */
export const Prose = memo(function Prose({ text }: { text: string }) {
  const plain = <p className="verbatim">{text}</p>;
  return (
    <div className="prose">
      {text.length > MAX_PARSED ? (
        plain
      ) : (
        <Suspense fallback={plain}>
          <Markdown text={text} />
        </Suspense>
      )}
    </div>
  );
});

/** A command's output, a log or a tool's arguments. */
export function Output({ text }: { text: string }) {
  return (
    <pre className="output" tabIndex={0}>
      {unmasked(text)}
    </pre>
  );
}
