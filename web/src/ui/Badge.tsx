import type { ReactNode } from "react";
import { words } from "@/lib/format";

export type Tone = "neutral" | "info" | "good" | "warn" | "bad" | "done";

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

const STATES: Record<Exclude<Tone, "neutral">, string> = {
  info: "WORKING IN_PROGRESS IN_REVIEW ACTIVE OPEN PLANNED",
  good: "READY PASSED NO_NEW_FAILURES FINE DELIVERED IN_EFFECT ALLOW RUNNING ONLINE",
  warn: "WAITING INCONCLUSIVE NO_TESTS THRESHOLD_REACHED PENDING SKIPPED ASK PROPOSED UNFINISHED OFFLINE",
  bad: "BLOCKED FAILED EXHAUSTED CLOSED_ABNORMALLY DENY",
  done: "MERGED DONE",
};
const TONES = new Map(
  Object.entries(STATES).flatMap(([tone, states]) => states.split(" ").map((state) => [state, tone as Tone])),
);

export const toneOf = (state: string) => TONES.get(state) ?? "neutral";

/** A value of any of the API's enums of states. The same word has the same colour everywhere. */
export function Status({ of }: { of: string }) {
  return <span className={`badge status ${toneOf(of)}`}>{words(of)}</span>;
}
