import { graphql, type ResultOf } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { useMay, useProject } from "@/lib/viewer";
import { RunSummary } from "./summary";

const RunReport = graphql(
  `query RunReport($projectId: ID!, $runId: ID!, $totals: Boolean!) {
    run(projectId: $projectId, runId: $runId) {
      ...RunSummary
      model base baseBranch
      reports: tickets {
        ticketId title outcome reason branch commit review developer
        delegations { agent result reason }
        change { files insertions deletions }
        evidence { result summary newFailures flags run { commit command exitCode } }
        scan { notScanned findings { scanner path line message blocking waived } }
        costUsd @include(if: $totals)
      }
    }
  }`,
  [RunSummary],
);

export type Report = ResultOf<typeof RunReport>["run"];
export type TicketReport = Report["reports"][number];

export function useReport(runId: string | null | undefined) {
  const { projectId } = useProject();
  const totals = useMay("MAINTAINER");
  return useQuery(RunReport, runId ? { projectId, runId, totals } : null, { follows: "steps" });
}
