import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { Asks } from "@/ui/Dialog";
import { Check, TextArea } from "@/ui/Form";

const UnblockTicket = graphql(`
  mutation UnblockTicket($projectId: ID!, $ticket: String!, $note: String!, $startOver: Boolean!) {
    unblockTicket(projectId: $projectId, ticket: $ticket, note: $note, startOver: $startOver) { id }
  }
`);

export function Unblock({ projectId, ticket }: { projectId: string; ticket: string }) {
  return (
    <Asks
      label="Unblock"
      title="Try this ticket again"
      action="Try again"
      submit={(values) =>
        change(UnblockTicket, { projectId, ticket, note: values.text("note"), startOver: values.has("over") })
      }
    >
      <TextArea
        label="Note for its developer"
        name="note"
        hint="What it was missing, or what to do instead."
      />
      <Check label="Start over from the base, on a new branch" name="over" />
    </Asks>
  );
}
