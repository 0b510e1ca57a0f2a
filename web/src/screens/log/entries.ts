import type { Event } from "./useLog";

export type Call = Event["calls"][number] & { result?: Event };

export type Entry = { key: string; event: Event } & (
  | { kind: "note"; line: string; more: string }
  | { kind: "message"; cancelled: boolean }
  | { kind: "answer"; calls: Call[] }
  | { kind: "draft"; text: string }
);

/** One line, and the rest. A failure's cause is never folded away. */
function noteOf({ text, detail, failed }: Event) {
  if (failed) return { line: `${text} ${detail}`, more: "" };
  const [line = "", ...rest] = text.split("\n");
  return { line, more: [...rest, detail].join("\n").trim() };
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
    } else if (!event.routine) {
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
