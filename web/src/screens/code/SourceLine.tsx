import "./code.css";
import { useEffect, useState } from "react";
import { unmasked } from "@/lib/format";
import type { Token } from "./highlight";

interface Passage {
  path: string;
  lines: readonly string[];
}

let highlighter: typeof import("./highlight") | undefined;
const highlighted = new WeakMap<Passage, Token[][] | undefined>();

function tokensOf(passage: Passage) {
  if (highlighter && !highlighted.has(passage)) {
    highlighted.set(passage, highlighter.highlight(passage.path, passage.lines));
  }
  return highlighted.get(passage);
}

/** One line of a passage. The text shows at once, and gets its colours when the highlighter has loaded. */
export function SourceLine({ passage, index }: { passage: Passage; index: number }) {
  const [ready, setReady] = useState(!!highlighter);
  useEffect(() => {
    if (ready) return;
    void import("./highlight").then((loaded) => {
      highlighter = loaded;
      setReady(true);
    });
  }, [ready]);

  const tokens = tokensOf(passage)?.[index];
  return (
    <code>
      {tokens?.map(({ text, className }, at) => (
        <span key={at} className={className}>
          {unmasked(text)}
        </span>
      )) ?? unmasked(passage.lines[index] ?? "")}
    </code>
  );
}
