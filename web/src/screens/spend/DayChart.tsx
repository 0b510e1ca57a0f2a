import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from "chart.js";
import { useEffect, useRef } from "react";
import { usd } from "@/lib/format";
import { daysSince } from "./period";
import type { Spend } from "./sums";

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip);
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;

const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

interface DayChartProps {
  since: string | null;
  rows: readonly { day: string | null; spend: Spend }[];
}

export default function DayChart({ since, rows }: DayChartProps) {
  const canvas = useRef<HTMLCanvasElement>(null);

  useEffect(() => {
    if (!canvas.current) return;
    const { color, borderColor, accentColor } = getComputedStyle(canvas.current);
    const costs = new Map(rows.map(({ day, spend }) => [day, Number(spend.costUsd)]));
    const days = daysSince(since ?? rows[0]?.day ?? "");
    const chart = new Chart(canvas.current, {
      type: "bar",
      data: {
        labels: days.map((day) => DAY.format(new Date(day))),
        datasets: [{ data: days.map((day) => costs.get(day) ?? 0), backgroundColor: accentColor }],
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        datasets: { bar: { borderRadius: 3, maxBarThickness: 36 } },
        scales: {
          x: { grid: { display: false }, ticks: { color, maxRotation: 0, autoSkipPadding: 24 } },
          y: {
            border: { display: false },
            grid: { color: borderColor },
            ticks: { color, maxTicksLimit: 5, callback: (value) => usd(value) },
          },
        },
        plugins: {
          tooltip: {
            displayColors: false,
            callbacks: { label: ({ parsed }) => (parsed.y ? usd(parsed.y) : "No spend") },
          },
        },
      },
    });
    return () => chart.destroy();
  }, [since, rows]);

  const told = rows.map(({ day, spend }) => `${day}: ${usd(spend.costUsd)}`).join(", ");
  return <canvas ref={canvas} role="img" aria-label={`Spend by day. ${told}`} />;
}
