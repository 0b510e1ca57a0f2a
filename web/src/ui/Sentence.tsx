/** A sentence of the server's, which puts commands and names between backticks. */
export function Sentence({ text }: { text: string }) {
  return text.split(/`([^`\n]+)`/).map((part, index) =>
    index % 2 ? (
      <code key={index} className="quoted">
        {part}
      </code>
    ) : (
      part
    ),
  );
}
