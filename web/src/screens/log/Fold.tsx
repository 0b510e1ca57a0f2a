import { ChevronDown, ChevronRight, Dot } from "lucide-react";
import { createContext, type ReactNode, use } from "react";

/** What is unfolded is kept above the rows, because a row that scrolls out of view loses its state. */
export const Folds = createContext({
  unfolded: {} as Record<string, boolean>,
  fold(_key: string, _open: boolean) {},
});

/** A line, and what is behind it. */
export function Fold({ id, line, children }: { id: string; line: ReactNode; children: ReactNode }) {
  const { unfolded, fold } = use(Folds);
  const open = !!unfolded[id];
  if (!children) {
    return (
      <div className="fold">
        <Dot />
        {line}
      </div>
    );
  }
  return (
    <>
      <button type="button" className="fold" aria-expanded={open} data-row onClick={() => fold(id, !open)}>
        {open ? <ChevronDown /> : <ChevronRight />}
        {line}
      </button>
      {open && <div className="unfolded stack tight">{children}</div>}
    </>
  );
}
