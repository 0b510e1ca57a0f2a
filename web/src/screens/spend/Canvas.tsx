import {
  ArcElement,
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  type ChartConfiguration,
  DoughnutController,
  LinearScale,
  Tooltip,
} from "chart.js";
import { useEffect, useRef } from "react";
import { useDark } from "@/lib/theme";

Chart.register(
  ArcElement,
  BarController,
  BarElement,
  CategoryScale,
  DoughnutController,
  LinearScale,
  Tooltip,
);
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.tooltip.displayColors = false;

export interface CanvasProps {
  label: string;
  /** `color` gives the present value of one of the theme's variables. */
  draw(color: (name: string) => string): ChartConfiguration<"bar"> | ChartConfiguration<"doughnut">;
}

export default function Canvas({ label, draw }: CanvasProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const dark = useDark();

  useEffect(() => {
    const element = canvas.current;
    if (!element) return;
    const color = (name: string) => {
      element.style.color = `var(--${name})`;
      return getComputedStyle(element).color;
    };
    const chart = new Chart(element, draw(color) as ChartConfiguration);
    return () => chart.destroy();
  });

  // A canvas does not follow the styles, so another theme needs another one.
  return <canvas key={String(dark)} ref={canvas} role="img" aria-label={label} />;
}
