import { useEffect, useMemo, useState } from "react";
import { listen } from "@/api/client";
import { graphql } from "@/api/graphql";
import { useProject } from "@/lib/viewer";
import type { Entry } from "./entries";
import type { Event } from "./useLog";

const Pieces = graphql(`
  subscription Pieces($projectId: ID!) {
    projectEvents(projectId: $projectId) { type text number sessionId ticketId }
  }
`);

const ENDS_A_CALL = ["model_answered", "turn_ended"];
const ENDS_A_TICKETS_CALLS = ["ticket_reported", "retry_scheduled"];
const ENDS_EVERY_CALL = ["run_rested", "session_closed"];
// More answers than are ever written at once.
const KEPT = 50;

function unanswered(events: Event[]) {
  let calls: Event[] = [];
  for (const event of events) {
    const { type, ticketId, agent } = event;
    if (type === "model_asked" || ENDS_A_CALL.includes(type)) {
      calls = calls.filter((call) => call.ticketId !== ticketId || call.agent !== agent);
    }
    if (ENDS_A_TICKETS_CALLS.includes(type)) calls = calls.filter((call) => call.ticketId !== ticketId);
    if (ENDS_EVERY_CALL.includes(type)) calls = [];
    if (type === "model_asked") calls.push(event);
  }
  return calls;
}

/** The calls that have no answer yet, each with as much of it as has been streamed. */
export function useDrafts(sessionId: string, ticketId: string | null, events: Event[] | undefined) {
  const { projectId } = useProject();
  const [texts, setTexts] = useState(new Map<number | null, string>());

  useEffect(
    () =>
      listen(Pieces, { projectId }, ({ projectEvents: { type, number, text, ...piece } }) => {
        if (type !== "text" || piece.sessionId !== sessionId || (ticketId && piece.ticketId !== ticketId))
          return;
        setTexts((known) => new Map([...known].slice(-KEPT)).set(number, (known.get(number) ?? "") + text));
      }),
    [projectId, sessionId, ticketId],
  );

  const calls = useMemo(() => unanswered(events ?? []), [events]);
  return useMemo(
    () =>
      calls.map(
        (event): Entry => ({
          kind: "draft",
          key: `${event.number}`,
          event,
          text: texts.get(event.number) ?? "",
        }),
      ),
    [calls, texts],
  );
}
