import { lazy, memo, type ReactNode, Suspense } from "react";
import { percent, usd } from "@/lib/format";
import { Section } from "@/ui/Page";
import { Loading } from "@/ui/States";
import type { CanvasProps } from "./Canvas";
import { daysSince } from "./period";
import type { Spend } from "./sums";

const Canvas = lazy(() => import("./Canvas"));
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const SLICES = ["accent", "good", "warn", "done", "bad"];

function Chart({ className, ...canvas }: CanvasProps & { className: string }) {
  return (
    <div className={className}>
      <Suspense fallback={<Loading what="the chart" />}>
        <Canvas {...canvas} />
      </Suspense>
    </div>
  );
}

interface Days {
  since: string | null;
  rows: readonly { day: string | null; spend: Spend }[];
}

const Bars = memo(function Bars({ since, rows }: Days) {
  const costs = new Map(rows.map(({ day, spend }) => [day, Number(spend.costUsd)]));
  const days = daysSince(since ?? rows[0]?.day ?? "");
  const told = rows.map(({ day, spend }) => `${day}: ${usd(spend.costUsd)}`).join(", ");
  const draw: CanvasProps["draw"] = (color) => ({
    type: "bar",
    data: {
      labels: days.map((day) => DAY.format(new Date(day))),
      datasets: [{ data: days.map((day) => costs.get(day) ?? 0), backgroundColor: color("accent") }],
    },
    options: {
      interaction: { mode: "index", intersect: false },
      datasets: { bar: { borderRadius: 3, maxBarThickness: 36 } },
      scales: {
        x: {
          grid: { display: false },
          ticks: { color: color("muted"), maxRotation: 0, autoSkipPadding: 24 },
        },
        y: {
          border: { display: false },
          grid: { color: color("line") },
          ticks: {
            color: color("muted"),
            maxTicksLimit: 5,
            callback: (value: string | number) => usd(value),
          },
        },
      },
      plugins: {
        tooltip: {
          callbacks: { label: ({ raw }: { raw: unknown }) => (raw ? usd(Number(raw)) : "No spend") },
        },
      },
    },
  });
  return <Chart className="days" label={`Spend by day. ${told}`} draw={draw} />;
});

export function ByDay({ actions, ...days }: Days & { actions?: ReactNode }) {
  return (
    <Section title="By day, in UTC" actions={actions}>
      <div className="card padded">
        <Bars {...days} />
      </div>
    </Section>
  );
}

/** The theme's colour for a row, by its place from the dearest. Those after the first few share one. */
export const sliceColor = (place: number) => SLICES[place] ?? "line-strong";

interface SharesProps {
  label: string;
  rows: readonly { name: string; spend: Spend }[];
}

/** Each row's part of the cost. The table beside it has the figures. */
export const Shares = memo(function Shares({ label, rows }: SharesProps) {
  const slices = rows.map(({ name, spend }) => ({ name, cost: Number(spend.costUsd) }));
  const sum = (some: typeof slices) => some.reduce((total, { cost }) => total + cost, 0);
  const whole = sum(slices);
  if (!whole) return null;
  const others = slices.splice(SLICES.length);
  if (others.length) slices.push({ name: `${others.length} more`, cost: sum(others) });
  const draw: CanvasProps["draw"] = (color) => ({
    type: "doughnut",
    data: {
      labels: slices.map(({ name }) => name),
      datasets: [
        {
          data: slices.map(({ cost }) => cost),
          backgroundColor: slices.map((_, place) => color(sliceColor(place))),
          borderColor: color("surface"),
          borderWidth: slices.length > 1 ? 2 : 0,
        },
      ],
    },
    options: {
      cutout: "62%",
      plugins: {
        tooltip: { callbacks: { label: ({ raw }: { raw: unknown }) => percent(Number(raw) / whole) } },
      },
    },
  });
  const told = slices.map(({ name, cost }) => `${name}: ${percent(cost / whole)}`).join(", ");
  return <Chart className="shares" label={`${label}. ${told}`} draw={draw} />;
});
