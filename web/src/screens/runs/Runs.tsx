import { Play } from "lucide-react";
import { Link } from "wouter";
import { spentOf } from "@/lib/format";
import { useProject } from "@/lib/viewer";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/States";
import { Time } from "@/ui/Time";
import { VirtualList } from "@/ui/VirtualList";
import { RunStatus, runTitle, tally, useRuns } from "./summary";

export default function Runs() {
  const { path } = useProject();
  return (
    <Page title="Runs" width="fill">
      <Loaded
        from={useRuns()}
        what="the runs"
        empty={
          <Empty icon={Play} title="Nothing has run yet">
            A run works through tickets under one budget. Start one from{" "}
            <Link href={path("board")}>the board</Link>.
          </Empty>
        }
      >
        {(runs) => (
          <VirtualList label="Runs, newest first" className="rows" items={runs.toReversed()}>
            {(run) => (
              <Link key={run.id} className="line" href={path("runs", run.id)} data-row>
                <span className="grow">
                  <div className="clip">{runTitle(run)}</div>
                  <small>
                    {tally(run)} · <Time of={run.createdAt} />
                  </small>
                </span>
                {run.spentUsd && run.budgetUsd && (
                  <small className="off-phone">{spentOf(run.spentUsd, run.budgetUsd)}</small>
                )}
                <RunStatus run={run} />
              </Link>
            )}
          </VirtualList>
        )}
      </Loaded>
    </Page>
  );
}
