import { Circle, CircleCheck, CircleDot, CircleX } from "lucide-react";
import type { ReactNode } from "react";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { useProject } from "@/lib/viewer";
import type { Ticket } from "@/screens/board/tickets";
import { useReport } from "@/screens/runs/report";
import { Opens } from "@/ui/Dialog";
import { Output, Prose } from "@/ui/Prose";
import { Loaded } from "@/ui/States";
import { Findings, Tests } from "./Evidence";
import { useGates } from "./gates";
import type { Pull } from "./PullStatus";

const TestLog = graphql(`
  query TestLog($projectId: ID!, $runId: ID!, $ticketId: ID!) {
    events(projectId: $projectId, sessionId: $runId, ticketId: $ticketId, types: ["tests_ran"], latest: true, first: 1) {
      nodes { detail }
    }
  }
`);

export type Progress = Pick<Ticket, "state" | "gate"> & { blocked: { reason: string } | null };

const LOOKS = {
  passed: { icon: CircleCheck, tone: "good", text: "Passed" },
  current: { icon: CircleDot, tone: "info", text: "Under way" },
  stopped: { icon: CircleX, tone: "bad", text: "Stopped here" },
  ahead: { icon: Circle, tone: "neutral", text: "Not reached" },
};

function LatestLog({ pull: { runId, ticketId } }: { pull: Pull }) {
  return (
    <Loaded from={useQuery(TestLog, { projectId: useProject().id, runId, ticketId })} what="the log">
      {({ events }) => <Output text={events.nodes[0]?.detail || "The tests printed nothing."} />}
    </Loaded>
  );
}

/** One step for each gate of the server's registry, with the evidence that the registry names for it. */
export function Pipeline({ pull, ticket }: { pull: Pull; ticket: Progress }) {
  const gates = useGates();
  const report = useReport(pull.runId).data?.run.reports.find(({ ticketId }) => ticketId === pull.ticketId);
  const reached =
    pull.state === "MERGED" ? gates.length : gates.findIndex(({ gate }) => gate === ticket.gate);

  const shown: Record<string, ReactNode> = {
    tests_ran: report?.evidence && (
      <>
        <Tests evidence={report.evidence} label />
        {report.review && <Prose text={`**Review:** ${report.review}`} />}
        {report.delegations
          .filter(({ result }) => result !== "EXCUSED")
          .map(({ agent, result, reason }) => (
            <small key={agent}>
              {agent} {result.toLowerCase()}: {reason}
            </small>
          ))}
      </>
    ),
    scanned: report?.scan && <Findings scan={report.scan} />,
  };

  return (
    <ol className="card divided" aria-label="Gates">
      {gates.map(({ gate, name, human, blocking, evidence }, index) => {
        const here = ticket.blocked ? "stopped" : "current";
        const standing = index < reached ? "passed" : index === reached ? here : "ahead";
        const { icon: Icon, tone, text } = LOOKS[standing];
        return (
          <li key={gate} className="gate">
            <Icon className={`toned ${tone}`} />
            <div className="row">
              <h3>{name}</h3>
              <small className="grow">
                {human && standing === "current" ? "Waits for a maintainer" : text}
                {!blocking && " · advice only"}
              </small>
              {evidence === "tests_ran" && report?.evidence && (
                <Opens look="quiet" label="Log" title="The tests' log" size="wide">
                  {() => <LatestLog pull={pull} />}
                </Opens>
              )}
            </div>
            {shown[evidence] && <div className="stack tight">{shown[evidence]}</div>}
          </li>
        );
      })}
    </ol>
  );
}
