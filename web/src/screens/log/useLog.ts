import { useMemo, useRef, useState } from "react";
import { ask } from "@/api/client";
import { graphql, type ResultOf } from "@/api/graphql";
import { useResource } from "@/api/reading";
import { resource } from "@/api/resource";
import { useProject } from "@/lib/viewer";
import { toastRefusal } from "@/ui/Toasts";

const Events = graphql(`
  query Events($projectId: ID!, $sessionId: ID!, $ticketId: ID, $after: String, $latest: Boolean! = false) {
    events(projectId: $projectId, sessionId: $sessionId, ticketId: $ticketId, first: 200, after: $after, latest: $latest) {
      nodes { number type text detail at actor ticketId agent model said callId failed routine cancels calls { id name arguments } }
      pageInfo { endCursor }
    }
  }
`);

export type Event = ResultOf<typeof Events>["events"]["nodes"][number];

const PAGE = 200;

/**
 * A session's log from its latest page on, or the whole of one ticket's part. Events are numbered without
 * gaps and never change, so catching up, also after a break, is asking for those after the last one.
 */
export function useLog(sessionId: string, ticketId: string | null) {
  const { projectId } = useProject();
  const [older, setOlder] = useState<Event[]>([]);
  const asked = useRef<number>(undefined);

  async function load(_: unknown, known: Event[] | undefined) {
    const read = async (more: object) =>
      (await ask(Events, { projectId, sessionId, ticketId, ...more })).events;
    if (!known && !ticketId) return (await read({ latest: true })).nodes;
    let events = known ?? [];
    let after: string | null = String(events.at(-1)?.number ?? 0);
    while (after) {
      const { nodes, pageInfo } = await read({ after });
      if (nodes.length) events = events.concat(nodes);
      after = pageInfo.endCursor;
    }
    return events;
  }

  const recent = useResource(resource(`log ${sessionId} ${ticketId}`, { load, projectId, follows: "steps" }));
  const data = useMemo(() => recent.data && older.concat(recent.data), [older, recent.data]);

  async function earlier() {
    const first = data?.[0]?.number ?? 1;
    if (ticketId || first <= 1 || asked.current === first) return;
    asked.current = first;
    try {
      const { events } = await ask(Events, {
        projectId,
        sessionId,
        after: String(Math.max(0, first - 1 - PAGE)),
      });
      setOlder([...events.nodes.filter(({ number }) => (number ?? 0) < first), ...older]);
    } catch (error) {
      asked.current = undefined;
      toastRefusal(error as Error);
    }
  }

  return { ...recent, data, earlier };
}
