import type { Event } from "./useLog";

export type Call = Event["calls"][number] & { result?: Event };

export type Entry = { key: string; event: Event } & (
  | { kind: "note" }
  | { kind: "message"; cancelled: boolean }
  | { kind: "answer"; calls: Call[] }
  | { kind: "draft"; text: string }
);

/** Bookkeeping, or what the entry beside it says better. */
const UNTOLD = [
  "model_asked",
  "checkpointed",
  "copy_prepared",
  "chat_started",
  "task_started",
  "committed",
  "scanned",
  "run_rested",
  "message_cancelled",
];

const isUntold = ({ type, text, failed, detail }: Event) =>
  UNTOLD.includes(type) ||
  (type === "turn_ended" && !failed && !detail) ||
  (type === "action_proposed" && text.endsWith("(allow)"));

/** The log as people read it: each call with its result, and without the bookkeeping. */
export function entriesOf(events: Event[]) {
  const entries: Entry[] = [];
  const awaited = new Map<string, Call>();
  const cancelled = new Set(events.map(({ cancels }) => cancels));
  for (const event of events) {
    const entry = { key: `${event.number}`, event };
    const callKey = (id: string | null) => `${event.ticketId} ${event.agent} ${id}`;
    const answered = awaited.get(callKey(event.callId));
    if (answered) {
      answered.result = event;
    } else if (event.type === "model_answered" && (event.said || event.calls.length)) {
      const calls = event.calls.map((call) => ({ ...call }));
      for (const call of calls) awaited.set(callKey(call.id), call);
      entries.push({ ...entry, kind: "answer", calls });
    } else if (event.type === "message_posted" && event.actor?.startsWith("user:")) {
      entries.push({ ...entry, kind: "message", cancelled: cancelled.has(event.number) });
    } else if (!isUntold(event)) {
      entries.push({ ...entry, kind: "note" });
    }
  }
  return entries;
}
