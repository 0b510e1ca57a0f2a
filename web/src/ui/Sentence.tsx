import { unmasked } from "@/lib/format";

/** A sentence of the server's, which puts commands and names between backticks. */
export function Sentence({ text }: { text: string }) {
  return unmasked(text)
    .split(/`([^`\n]+)`/)
    .map((part, index) =>
      index % 2 ? (
        <code key={index} className="quoted">
          {part}
        </code>
      ) : (
        part
      ),
    );
}
