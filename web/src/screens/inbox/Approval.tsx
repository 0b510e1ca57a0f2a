import { graphql } from "@/api/graphql";
import { useList } from "@/api/reading";
import { change } from "@/api/writing";
import { exactUsd, unmasked } from "@/lib/format";
import { useMay, useProject } from "@/lib/viewer";
import { TextChange } from "@/screens/learning/TextChange";
import { Action } from "@/ui/Button";
import { Asks } from "@/ui/Dialog";
import { TextArea } from "@/ui/Form";
import { Facts } from "@/ui/Page";
import { Output } from "@/ui/Prose";
import { Sentence } from "@/ui/Sentence";
import { toast } from "@/ui/Toasts";
import type { PendingAction } from "./useInbox";

const DecideAction = graphql(`
  mutation DecideAction($projectId: ID!, $id: ID!, $approve: Boolean!, $reason: String! = "", $always: Boolean! = false) {
    rules: decideAction(projectId: $projectId, id: $id, approve: $approve, reason: $reason, always: $always)
  }
`);

const HAVE_RULES = ["command", "setup", "commit", "push", "pull_request"];

const Estimates = graphql(`
  query Estimates($projectId: ID!, $after: String) {
    page: pendingActions(projectId: $projectId, first: 200, after: $after) {
      nodes { id maxCostUsd }
      pageInfo { endCursor }
    }
  }
`);

/** Asked for apart from the action, because a developer may see that and not this. */
function MostCost({ id }: { id: string }) {
  const { projectId } = useProject();
  const maySee = useMay("MAINTAINER");
  const { data, error } = useList(Estimates, maySee ? { projectId } : null);
  const action = data?.find((each) => each.id === id);
  if (!maySee) return "Shown to maintainers.";
  if (!action) return error?.message ?? "…";
  if (!action.maxCostUsd) return "It sets no money aside. The budgets hold as before.";
  return <strong>At most {exactUsd(action.maxCostUsd)}</strong>;
}

function What({ kind, what }: Pick<PendingAction, "kind" | "what">) {
  if (kind === "command") return <Output text={what} />;
  if (kind !== "instructions") return <p className="verbatim">{unmasked(what)}</p>;
  const [sentence, ...diff] = what.split("\n");
  return (
    <>
      <p>{sentence}</p>
      <TextChange diff={diff} />
    </>
  );
}

export function Approval({ action: { id, kind, what, why } }: { action: PendingAction }) {
  const target = { projectId: useProject().id, id };
  const mayAddRules = useMay("MAINTAINER") && HAVE_RULES.includes(kind);

  async function allowAlways() {
    const { rules } = await change(DecideAction, { ...target, approve: true, always: true });
    toast(rules.length ? `From now on, these run without asking: ${rules.join(", ")}` : "Approved.");
  }

  return (
    <>
      <What kind={kind} what={what} />
      <Facts of={{ "Why it asks": <Sentence text={why} />, Cost: <MostCost id={id} /> }} />
      <div className="row wrap">
        <Action look="primary" data-row run={() => change(DecideAction, { ...target, approve: true })}>
          Approve
        </Action>
        {mayAddRules && <Action run={allowAlways}>Always allow</Action>}
        <Asks
          label="Deny"
          title="Deny it"
          action="Deny"
          danger
          submit={(values) =>
            change(DecideAction, { ...target, approve: false, reason: values.text("reason") })
          }
        >
          <TextArea label="What should the agent do instead?" name="reason" />
        </Asks>
      </div>
    </>
  );
}
