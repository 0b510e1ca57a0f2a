import { graphql, type ResultOf } from "@/api/graphql";
import { Badge, Status } from "@/ui/Badge";

export const PullFacts = graphql(`
  fragment PullFacts on PullRequest {
    ticketId runId state title summary branch commit target gated conflicts url hostTrouble
    change { files insertions deletions }
  }
`);

export type Pull = ResultOf<typeof PullFacts>;

export function PullStatus({ pull: { state, conflicts, gated } }: { pull: Pull }) {
  if (state !== "OPEN") return <Status of={state} />;
  if (conflicts.length) return <Badge tone="warn">Conflicts</Badge>;
  return <Status of={gated ? "READY" : "OPEN"} />;
}
