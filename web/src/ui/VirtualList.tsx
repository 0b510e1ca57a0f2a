import type { ReactElement, Ref } from "react";
import { Virtualizer, type VirtualizerHandle, type VirtualizerProps } from "virtua";

interface VirtualListProps<T> extends Pick<VirtualizerProps, "shift" | "onScroll" | "keepMounted"> {
  ref?: Ref<VirtualizerHandle>;
  label: string;
  className?: string;
  items: readonly T[];
  children(item: T, index: number): ReactElement;
}

/** Renders only the rows in view. It fills its parent, and rows may have any height. */
export function VirtualList<T>({ label, className = "", items, children, ...rest }: VirtualListProps<T>) {
  return (
    <section className={`scroll virtual ${className}`} aria-label={label} tabIndex={0}>
      <Virtualizer data={items} as="ul" item="li" {...rest}>
        {children}
      </Virtualizer>
    </section>
  );
}
