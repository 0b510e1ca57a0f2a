import "./runs.css";
import { useParams } from "wouter";
import { exactUsd, shortCommit, usd } from "@/lib/format";
import { useParameter } from "@/lib/useParameter";
import { Lacks, useProject } from "@/lib/viewer";
import { Decisions } from "@/screens/inbox/Inbox";
import { Log } from "@/screens/log/Log";
import { toneOf } from "@/ui/Badge";
import { Meter } from "@/ui/Meter";
import { Figure, Page } from "@/ui/Page";
import { Sentence } from "@/ui/Sentence";
import { Loaded, Notice } from "@/ui/States";
import { Filter, Tabs } from "@/ui/Tabs";
import { Time } from "@/ui/Time";
import { VirtualList } from "@/ui/VirtualList";
import { RunControls } from "./RunControls";
import { type Report, useReport } from "./report";
import { RunStatus, runTitle, tally } from "./summary";
import { TicketOutcome } from "./TicketOutcome";

const TABS = [
  ["report", "Report"],
  ["activity", "Activity"],
] as const;

function Summary({ run }: { run: Report }) {
  const outcomes = Object.entries(Object.groupBy(run.tickets, ({ outcome }) => outcome));
  return (
    <div className="stack run-summary">
      {run.failure && <Notice tone="bad">{run.failure.reason}</Notice>}
      <div className="figures">
        <Figure name="Tickets" note={tally(run)}>
          {run.tickets.length}
          <Meter
            parts={outcomes.map(([name, all]) => [all.length, toneOf(name)])}
            whole={run.tickets.length}
          />
        </Figure>
        {run.spentUsd && run.budgetUsd && (
          <Figure name="Spent" note={`of at most ${exactUsd(run.budgetUsd)}`}>
            {Number(run.spentUsd) ? usd(run.spentUsd) : "Nothing yet"}
            <Meter parts={[[Number(run.spentUsd)]]} whole={Number(run.budgetUsd)} />
          </Figure>
        )}
        <Figure
          name="Started"
          note={run.base && `from ${run.baseBranch ?? "HEAD"} at ${shortCommit(run.base)}`}
        >
          <Time of={run.createdAt} />
        </Figure>
      </div>
    </div>
  );
}

export default function Run() {
  const { runId = "", tab = "report" } = useParams();
  const { path } = useProject();
  const report = useReport(runId);
  const [ticketId, setTicketId] = useParameter("ticket");
  const run = report.data?.run;
  const titles = new Map(run?.tickets.map((each) => [each.ticketId, each.title]));

  return (
    <Page
      title={run ? runTitle(run) : "Run"}
      parent={{ title: "Runs", href: path("runs") }}
      width="fill"
      actions={run && <RunControls run={run} />}
      bar={
        <>
          <Tabs label="Run" choices={TABS} current={tab} href={(each) => path("runs", runId, each)} />
          {tab === "activity" && titles.size > 1 && (
            <Filter
              label="Ticket"
              value={ticketId}
              set={setTicketId}
              choices={[["", "All tickets"], ...titles]}
            />
          )}
          <span className="grow" />
          <small className="off-phone">{run && <Sentence text={run.reason} />}</small>
          {run && <RunStatus run={run} />}
          <Lacks least="MAINTAINER" to="see or add to its budget" />
        </>
      }
    >
      <Loaded from={report} what="the run">
        {({ run }) => (
          <>
            {tab === "activity" ? (
              <Log
                key={ticketId}
                sessionId={runId}
                ticketId={ticketId}
                titles={titles.size > 1 && !ticketId ? titles : undefined}
              />
            ) : (
              <VirtualList label="Report" className="reading" items={[null, ...run.reports]}>
                {(ticket) =>
                  ticket ? (
                    <TicketOutcome key={ticket.ticketId} runId={runId} ticket={ticket} />
                  ) : (
                    <Summary key="summary" run={run} />
                  )
                }
              </VirtualList>
            )}
            <Decisions about={(item) => item.sessionId === runId || titles.has(item.ticketId ?? "")} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
