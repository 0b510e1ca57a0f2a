import { Bot } from "lucide-react";
import { Link } from "wouter";
import { useProject } from "@/lib/viewer";
import { RunControls } from "@/screens/runs/RunControls";
import { isOpen, RunStatus, runTitle, useRuns } from "@/screens/runs/summary";
import { Badge } from "@/ui/Badge";
import { Sentence } from "@/ui/Sentence";

/** The runs that are at work or that wait for a person, each with its developers. */
export function OpenRuns() {
  const { path } = useProject();
  const runs = useRuns().data?.filter(isOpen);
  return (
    <div className="open-runs">
      {runs?.map((run) => (
        <div key={run.id} className="bar">
          <RunStatus run={run} />
          <Link className="grow clip" href={path("runs", run.id)}>
            {runTitle(run)}{" "}
            <span className="muted">
              · <Sentence text={run.reason} />
            </span>
          </Link>
          <span className="row wrap off-phone">
            {run.developers.map(({ name, stopped, ticketIds }) => (
              <Badge key={name} tone={stopped ? "bad" : ticketIds.length ? "info" : "neutral"}>
                <Bot /> {name}{" "}
                {stopped ? (
                  "has stopped"
                ) : ticketIds.length ? (
                  "is working"
                ) : (
                  <span className="unseen">is idle</span>
                )}
              </Badge>
            ))}
          </span>
          <RunControls run={run} />
        </div>
      ))}
    </div>
  );
}
