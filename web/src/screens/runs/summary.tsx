import { graphql, type ResultOf } from "@/api/graphql";
import { useList } from "@/api/reading";
import { words } from "@/lib/format";
import { useMay, useProject } from "@/lib/viewer";
import { Badge, Status } from "@/ui/Badge";

export const RunSummary = graphql(`
  fragment RunSummary on Run {
    id state resting reason createdAt
    failure { reason }
    developers { name stopped ticketIds }
    tickets { ticketId title outcome failure { code origin } }
    budgetUsd @include(if: $totals)
    spentUsd @include(if: $totals)
  }
`);

export type Run = ResultOf<typeof RunSummary>;

const Runs = graphql(
  `query Runs($projectId: ID!, $totals: Boolean!, $after: String) {
    page: runs(projectId: $projectId, first: 100, after: $after) {
      nodes { ...RunSummary }
      pageInfo { endCursor }
    }
  }`,
  [RunSummary],
);

export const useRuns = () => useList(Runs, { projectId: useProject().id, totals: useMay("MAINTAINER") });

export const isOpen = ({ state }: Run) => !state.startsWith("CLOSED");

export function runTitle({ tickets: [first, ...others] }: Run) {
  return `${first?.title ?? "No tickets"}${others.length ? ` and ${others.length} more` : ""}`;
}

export function RunStatus({ run }: { run: Run }) {
  if (run.failure) return <Status of="FAILED" />;
  if (isOpen(run)) return <Status of={run.resting ? "WAITING" : "WORKING"} />;
  const hasMore = run.tickets.some(({ outcome }) => outcome === "NOT_STARTED");
  return hasMore ? <Status of="UNFINISHED" /> : <Badge>Finished</Badge>;
}

/** Like "3 ready, 1 blocked". */
export function tally({ tickets }: Run) {
  return Object.entries(Object.groupBy(tickets, ({ outcome }) => outcome))
    .map(([outcome, all]) => `${all.length} ${words(outcome).toLowerCase()}`)
    .join(", ");
}
