import { graphql } from "@/api/graphql";
import { useList, useQuery } from "@/api/reading";
import { Empty, Loaded } from "@/ui/States";
import { ByDay } from "./charts";
import { Sums, Totals } from "./sums";

const OwnTotal = graphql(
  `query OwnTotal($projectId: ID!, $since: Date) {
    mySpend(projectId: $projectId, by: DAY, since: $since, first: 1) { total { ...Sums } }
  }`,
  [Sums],
);

const OwnDays = graphql(
  `query OwnDays($projectId: ID!, $since: Date, $after: String) {
    page: mySpend(projectId: $projectId, by: DAY, since: $since, first: 200, after: $after) {
      nodes { day spend { ...Sums } }
      pageInfo { endCursor }
    }
  }`,
  [Sums],
);

/** What a participant has used in one project. */
export function MySpend({
  chart,
  ...selection
}: {
  projectId: string;
  since: string | null;
  chart?: boolean;
}) {
  const total = useQuery(OwnTotal, selection, { follows: "steps" });
  const days = useList(OwnDays, chart ? selection : null, { follows: "steps" }).data;
  return (
    <Loaded from={total} what="your spend">
      {({ mySpend: { total } }) =>
        total.calls ? (
          <>
            <Totals name="You have spent" total={total} />
            {days && <ByDay since={selection.since} rows={days} />}
          </>
        ) : (
          <Empty title={selection.since ? "You have no spend in this period" : "You have no spend yet"} />
        )
      }
    </Loaded>
  );
}
