import type { Event } from "./useLog";

export type Call = Event["calls"][number] & { result?: Event };

export type Entry = { key: string; event: Event } & (
  | { kind: "note"; line: string; more: string }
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

  "committed",
  "scanned",
  "run_rested",
  "message_cancelled",
  "agent_joined",
  "form_asked",
];

const isUntold = ({ type, text, failed }: Event) =>
  UNTOLD.includes(type) ||
  (type === "ticket_reported" && /^(Working|Waiting):/.test(text)) ||
  (type === "turn_ended" && !failed) ||
  (type === "action_proposed" && text.endsWith("(allow)"));

/** One line, and the rest. A failure's cause is never folded away. */
function noteOf({ type, text, detail, failed }: Event) {
  if (failed) return { line: `${text} ${detail}`, more: "" };
  const [first = "", ...rest] = text.replace(/ \(ask\)$/, "").split("\n");
  const asks = type === "action_proposed" && text.endsWith("(ask)");
  return { line: asks ? `Asked for approval. ${first}` : first, more: [...rest, detail].join("\n").trim() };
}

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
      const note = noteOf(event);
      const last = entries.at(-1);
      const repeats =
        last?.kind === "note" && last.line === note.line && last.event.ticketId === event.ticketId;
      if (repeats) last.more = `${last.more}\n\n${note.more}`.trim();
      else entries.push({ ...entry, kind: "note", ...note });
    }
  }
  return entries;
}
