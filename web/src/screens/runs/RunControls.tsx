import { Square } from "lucide-react";
import { graphql } from "@/api/graphql";
import { change } from "@/api/writing";
import { useMay, useProject } from "@/lib/viewer";
import { Action } from "@/ui/Button";
import { Asks } from "@/ui/Dialog";
import { MoneyInput } from "@/ui/Form";
import { isOpen, type Run } from "./summary";

const StopRun = graphql(`
  mutation StopRun($projectId: ID!, $runId: ID!) { stopRun(projectId: $projectId, runId: $runId) { id } }
`);
const ResumeRun = graphql(`
  mutation ResumeRun($projectId: ID!, $runId: ID!) { resumeRun(projectId: $projectId, runId: $runId) { id } }
`);
const RearmRun = graphql(`
  mutation RearmRun($projectId: ID!, $runId: ID!) { rearmRun(projectId: $projectId, runId: $runId) { id } }
`);
const TopUpRun = graphql(`
  mutation TopUpRun($projectId: ID!, $runId: ID!, $amountUsd: Money!) {
    topUpRun(projectId: $projectId, runId: $runId, amountUsd: $amountUsd) { id }
  }
`);

/** Those of stop, resume, rearm and top up that could help this run now. */
export function RunControls({ run }: { run: Run }) {
  const target = { projectId: useProject().id, runId: run.id };
  const mayWork = useMay("DEVELOPER");
  const mayPay = useMay("MAINTAINER");
  const working = isOpen(run) && !run.resting;
  const waits = run.tickets.some(({ outcome }) => outcome === "WAITING");
  const unstarted = run.tickets.some(({ outcome }) => outcome === "NOT_STARTED");
  const failures = run.tickets.flatMap(({ failure }) => failure ?? []);
  const interrupted = failures.some(({ code, origin }) => code === "CANCELLED" || origin === "INFRA");
  const lacksMoney = failures.some(({ code }) => code === "BUDGET");
  return (
    <fieldset className="row wrap" disabled={!mayWork}>
      {(working || waits) && (
        <Action icon={Square} run={() => change(StopRun, target)}>
          Stop
        </Action>
      )}
      {!working && (unstarted || interrupted) && (
        <Action run={() => change(ResumeRun, target)}>Resume</Action>
      )}
      {run.developers.some(({ stopped }) => stopped) && (
        <Action title="Go on after too many blocked tickets in a row" run={() => change(RearmRun, target)}>
          Rearm
        </Action>
      )}
      {(working || unstarted || lacksMoney) && (
        <Asks
          label="Top up"
          title="Add to the run's budget"
          action="Add and go on"
          disabled={!mayPay}
          submit={(values) => change(TopUpRun, { ...target, amountUsd: values.text("amount") })}
        >
          <MoneyInput label="Amount" name="amount" required />
        </Asks>
      )}
    </fieldset>
  );
}
