import { useSyncExternalStore } from "react";
import { moment, relative } from "@/lib/format";

const TICK_MS = 30_000;

function subscribe(tick: () => void) {
  const timer = setInterval(tick, TICK_MS);
  return () => clearInterval(timer);
}

export function Time({ of }: { of: string }) {
  return (
    <time dateTime={of} title={moment(of)}>
      {useSyncExternalStore(subscribe, () => relative(of, Date.now()))}
    </time>
  );
}
