import { graphql, type ResultOf } from "@/api/graphql";
import { Status } from "@/ui/Badge";

export const ChatFacts = graphql(`
  fragment ChatFacts on Chat { id title state agent working createdAt }
`);

export function ChatStatus({ chat: { state, working } }: { chat: ResultOf<typeof ChatFacts> }) {
  if (state.startsWith("CLOS")) return <Status of={state} />;
  return <Status of={working.length ? "WORKING" : "WAITING"} />;
}
