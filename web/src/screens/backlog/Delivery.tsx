import { Gauge } from "lucide-react";
import { Fragment } from "react";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { plural, usd } from "@/lib/format";
import { useMay, useProject } from "@/lib/viewer";
import { Meter } from "@/ui/Meter";
import { Figure, Section } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { Empty, Loaded } from "@/ui/States";

const DeliveryMetrics = graphql(`
  query DeliveryMetrics($projectId: ID!, $totals: Boolean!) {
    metrics: deliveryMetrics(projectId: $projectId) {
      runs started committed pullRequests merged mergesPerDay leadTimeSeconds notMeasured
      costPerMergedUsd @include(if: $totals)
    }
  }
`);

const FUNNEL = [
  ["started", "Taken up"],
  ["committed", "With a commit"],
  ["pullRequests", "With a pull request"],
  ["merged", "Merged"],
] as const;

function duration(seconds: number) {
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function Delivery() {
  const found = useQuery(DeliveryMetrics, { projectId: useProject().id, totals: useMay("MAINTAINER") });
  return (
    <Loaded from={found} what="the metrics">
      {({ metrics }) =>
        metrics.started ? (
          <>
            <div className="figures">
              <Figure name="Lead time" note="The median, from claim to merge">
                {metrics.leadTimeSeconds === null ? "No merge yet" : duration(metrics.leadTimeSeconds)}
              </Figure>
              <Figure name="Merges a day">{metrics.mergesPerDay.toFixed(1)}</Figure>
              {metrics.costPerMergedUsd && (
                <Figure name="Cost of a merged ticket">{usd(metrics.costPerMergedUsd)}</Figure>
              )}
            </div>
            <Section title="Tickets" about={`In ${plural(metrics.runs, "run")}.`}>
              <div className="card padded funnel">
                {FUNNEL.map(([name, label]) => (
                  <Fragment key={name}>
                    {label}
                    <Meter parts={[[metrics[name]]]} whole={metrics.started} />
                    <strong>{metrics[name]}</strong>
                  </Fragment>
                ))}
              </div>
            </Section>
            <Section title="Not measured">
              <Prose text={metrics.notMeasured.map((each) => `- ${each}`).join("\n")} />
            </Section>
          </>
        ) : (
          <Empty icon={Gauge} title="No ticket has been taken up yet" />
        )
      }
    </Loaded>
  );
}
