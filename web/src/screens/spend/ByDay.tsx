import { type ComponentProps, lazy, type ReactNode, Suspense } from "react";
import { useDark } from "@/lib/theme";
import { Section } from "@/ui/Page";
import { Loading } from "@/ui/States";

const DayChart = lazy(() => import("./DayChart"));

export function ByDay({ actions, ...chart }: ComponentProps<typeof DayChart> & { actions?: ReactNode }) {
  // A canvas does not follow the styles, so another theme needs another chart.
  const dark = useDark();
  return (
    <Section title="By day, in UTC" actions={actions}>
      <div className="card padded">
        <div className="chart">
          <Suspense fallback={<Loading what="the chart" />}>
            <DayChart key={String(dark)} {...chart} />
          </Suspense>
        </div>
      </div>
    </Section>
  );
}
