import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Prose } from "@/ui/Prose";
import { toast } from "@/ui/Toasts";
import type { Offer } from "./useInbox";

const AcceptHandoff = graphql(`
  mutation AcceptHandoff($projectId: ID!, $id: ID!) { acceptHandoff(projectId: $projectId, id: $id) { warnings } }
`);

export function Handoff({ offer: { id, target, summary } }: { offer: Offer }) {
  const { projectId } = useProject();
  const accept = async () =>
    (await change(AcceptHandoff, { projectId, id })).acceptHandoff.warnings.forEach(toast);
  return (
    <>
      <Prose text={summary} />
      <Action look="primary" data-row run={accept}>
        Start {target}
      </Action>
    </>
  );
}
