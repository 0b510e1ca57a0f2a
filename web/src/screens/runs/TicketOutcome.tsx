import { Link } from "wouter";
import { usd } from "@/lib/format";
import { Needs, useProject } from "@/lib/viewer";
import { Unblock } from "@/screens/board/Unblock";
import { ChangeSize, Findings, Tests } from "@/screens/pulls/Evidence";
import { Status } from "@/ui/Badge";
import { Facts } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { Sentence } from "@/ui/Sentence";
import type { TicketReport } from "./report";
import { Waive } from "./Waive";

export function TicketOutcome({ runId, ticket }: { runId: string; ticket: TicketReport }) {
  const { projectId, path } = useProject();
  const { ticketId, title, outcome, reason, branch, change, evidence, review, scan, costUsd } = ticket;
  const started = outcome !== "NOT_STARTED";
  return (
    <article className="card padded stack outcome">
      <div className="row">
        <h2 className="grow">{title}</h2>
        {started && !!Number(costUsd) && <small>{usd(costUsd ?? 0)}</small>}
        <Status of={outcome} />
      </div>
      {reason && reason !== evidence?.summary && (
        <p className="verbatim">
          <Sentence text={reason} />
        </p>
      )}
      {branch && (
        <Facts
          of={{
            Developer: ticket.developer,
            Branch: (
              <>
                <code>{branch}</code> {change && <ChangeSize {...change} />}
              </>
            ),
            Tests: evidence && <Tests evidence={evidence} />,
            Review: review && <Prose text={review} />,
            Scan: scan && <Findings scan={scan} />,
          }}
        />
      )}
      {started && (
        <div className="row wrap">
          {evidence && (
            <Link
              className={`button ${outcome === "READY" ? "primary" : "plain"}`}
              href={path("pulls", ticketId)}
            >
              Pull request
            </Link>
          )}
          <Link
            className="button plain"
            href={`${path("runs", runId, "activity")}?ticket=${ticketId}`}
            data-row
          >
            Activity
          </Link>
          {outcome === "BLOCKED" && (
            <Needs least="DEVELOPER" to="unblock a ticket">
              <Unblock projectId={projectId} ticket={ticketId} />
            </Needs>
          )}
          {outcome === "BLOCKED" && scan?.findings.some((each) => each.blocking) && (
            <Needs least="MAINTAINER" to="waive a finding">
              <Waive projectId={projectId} ticket={ticketId} commit={ticket.commit ?? ""} />
            </Needs>
          )}
        </div>
      )}
    </article>
  );
}
