import { ChartColumn, Download } from "lucide-react";
import { graphql, type VariablesOf } from "@/api/graphql";
import { useList, useQuery } from "@/api/reading";
import { compact } from "@/lib/format";
import { Section } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Table } from "@/ui/Table";
import { ByDay, Shares, sliceColor } from "./charts";
import { Cost, cacheShareText, Sums, Totals } from "./sums";

const SpendTotal = graphql(
  `query SpendTotal($projectId: ID, $since: Date) {
    spend(by: PROVIDER, projectId: $projectId, since: $since, first: 1) { total { ...Sums } }
  }`,
  [Sums],
);

const SpendBy = graphql(
  `query SpendBy($by: SpendDimension!, $projectId: ID, $since: Date, $after: String) {
    page: spend(by: $by, projectId: $projectId, since: $since, first: 200, after: $after) {
      nodes { name day spend { ...Sums } }
      pageInfo { endCursor }
    }
  }`,
  [Sums],
);

type Selection = { projectId?: string; since: string | null };
type Dimension = VariablesOf<typeof SpendBy>["by"];

const SHOWN = 12;

export function Export({ by, children, ...selection }: Selection & { by?: Dimension; children?: string }) {
  const given = Object.entries({ by, ...selection }).filter((entry): entry is [string, string] => !!entry[1]);
  return (
    <a
      className={children ? "button plain" : "button quiet"}
      href={`/exports/${by ? "spend" : "calls"}.csv?${new URLSearchParams(given)}`}
      aria-label={by && `CSV of spend by ${by.toLowerCase()}`}
      download
    >
      <Download /> {children ?? "CSV"}
    </a>
  );
}

function Breakdown({ by, none, ...selection }: Selection & { by: Dimension; none?: string }) {
  const title = `By ${by.toLowerCase()}`;
  const report = useList(SpendBy, { by, ...selection }, { follows: "steps" });
  return (
    <Section title={title} actions={<Export by={by} {...selection} />}>
      <Loaded from={report} what="the report" empty={<Empty title={none ?? "No calls"} />}>
        {(rows) => (
          <>
            <div className="breakdown">
              <Shares label={`Spend by ${by.toLowerCase()}`} rows={rows} />
              <Table
                label={title}
                rows={rows.slice(0, SHOWN)}
                columns={[
                  {
                    name: "Name",
                    cell: (row) => (
                      <div className="row">
                        <span
                          className="swatch"
                          style={{ background: `var(--${sliceColor(rows.indexOf(row))})` }}
                        />
                        {row.name}
                      </div>
                    ),
                  },
                  {
                    name: "Calls",
                    look: "number",
                    offPhone: true,
                    cell: ({ spend }) => compact(spend.calls),
                  },
                  {
                    name: "Cached",
                    look: "number",
                    offPhone: true,
                    cell: ({ spend }) => cacheShareText(spend),
                  },
                  { name: "Cost", look: "number", cell: ({ spend }) => <Cost of={spend} /> },
                ]}
              />
            </div>
            {rows.length > SHOWN && <small>The other {rows.length - SHOWN} are in the CSV.</small>}
          </>
        )}
      </Loaded>
    </Section>
  );
}

/** The whole bill, of the workspace or of one project. Only an owner's client renders this, or asks for it. */
export function OwnerSpend(selection: Selection) {
  const total = useQuery(SpendTotal, selection, { follows: "steps" });
  const days = useList(SpendBy, { by: "DAY", ...selection }, { follows: "steps" });
  return (
    <Loaded from={total} what="the spend">
      {({ spend: { total } }) =>
        total.calls ? (
          <>
            <Totals name="Spent" total={total} />
            <Loaded from={days} what="the days">
              {(rows) => (
                <ByDay since={selection.since} rows={rows} actions={<Export by="DAY" {...selection} />} />
              )}
            </Loaded>
            <div className="columns breakdowns">
              <Breakdown by="AGENT" none="No agent has called a model" {...selection} />
              <Breakdown by="MODEL" {...selection} />
              {!selection.projectId && <Breakdown by="PROJECT" {...selection} />}
              <Breakdown by="PROVIDER" {...selection} />
              <Breakdown by="PERSON" none="Nobody has called a model themselves" {...selection} />
            </div>
          </>
        ) : (
          <Empty icon={ChartColumn} title={selection.since ? "No spend in this period" : "No spend yet"}>
            Every model call is booked here as it ends.
          </Empty>
        )
      }
    </Loaded>
  );
}
