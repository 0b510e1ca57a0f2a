import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { Asks } from "@/ui/Dialog";
import { TextArea } from "@/ui/Form";

const WaiveFindings = graphql(`
  mutation WaiveFindings($projectId: ID!, $ticket: String!, $reason: String!, $commit: String!) {
    waiveFindings(projectId: $projectId, ticket: $ticket, reason: $reason, commit: $commit) { id }
  }
`);

export function Waive(target: { projectId: string; ticket: string; commit: string }) {
  return (
    <Asks
      label="Waive"
      title="Accept the blocking findings"
      action="Waive and gate again"
      submit={(values) => change(WaiveFindings, { ...target, reason: values.text("reason") })}
    >
      <TextArea
        label="Why this code is acceptable"
        name="reason"
        hint="The log keeps it. The waiver ends if one of those files changes."
        required
      />
    </Asks>
  );
}
