import "./syntax.css";
import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";

export interface Token {
  text: string;
  className?: string;
}

const lowlight = createLowlight(common);
// Past these, highlighting would hold the page up.
const MAX_CHARACTERS = 200_000;
const MAX_LINE = 2000;

function* tokens(nodes: RootContent[], className?: string): Generator<Token> {
  for (const node of nodes) {
    if (node.type === "text") yield { text: node.value, className };
    if (node.type === "element") yield* tokens(node.children, (node.properties.className as string[])[0]);
  }
}

/** The tokens of each line, or nothing for a language that is not known. */
export function highlight(path: string, lines: readonly string[]) {
  const language = path.split(/[./]/).at(-1)?.toLowerCase() ?? "";
  const text = lines.join("\n");
  const tooLong = text.length > MAX_CHARACTERS || lines.some((line) => line.length > MAX_LINE);
  if (tooLong || !lowlight.registered(language)) return undefined;
  const result: Token[][] = [[]];
  for (const token of tokens(lowlight.highlight(language, text).children)) {
    for (const [index, part] of token.text.split("\n").entries()) {
      if (index) result.push([]);
      if (part) result.at(-1)?.push({ ...token, text: part });
    }
  }
  return result;
}
