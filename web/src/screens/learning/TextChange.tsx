import "./learning.css";
import { unmasked } from "@/lib/format";

const KINDS: Record<string, string> = { "+": "added", "-": "removed" };

/** A unified diff of one text, without its hashes and line numbers. */
export function TextChange({ diff }: { diff: string[] }) {
  const lines = diff.slice(3).map((line, place) => ({ line: line.startsWith("@@") ? "⋯" : line, place }));
  return (
    <pre className="output text-change">
      {lines.map(({ line, place }) => (
        <div key={place} className={KINDS[line.charAt(0)]}>
          {unmasked(line)}
        </div>
      ))}
    </pre>
  );
}
