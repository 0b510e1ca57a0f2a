import { type ReactNode, useState } from "react";
import { Button } from "./Button";

interface CappedProps<T> {
  className: string;
  items: readonly T[];
  first: number;
  children(item: T): ReactNode;
}

/** The first few items, and more on request. For those that each read something, or that hold a form. */
export function Capped<T>({ className, items, first, children }: CappedProps<T>) {
  const [shown, setShown] = useState(first);
  return (
    <>
      <div className={className}>{items.slice(0, shown).map(children)}</div>
      {items.length > shown && (
        <Button onClick={() => setShown(2 * shown)}>Show more ({items.length - shown})</Button>
      )}
    </>
  );
}
