import { Link } from "wouter";
import { graphql } from "@/api/graphql";
import { useQuery } from "@/api/reading";
import { Needs, useProject } from "@/lib/viewer";
import { Decisions } from "@/screens/inbox/Inbox";
import { Dialog } from "@/ui/Dialog";
import { Facts } from "@/ui/Page";
import { Prose } from "@/ui/Prose";
import { Loaded, Notice } from "@/ui/States";
import { Comment } from "./Comment";
import { StartRun } from "./StartRun";
import { canStart, columnOf, useTickets } from "./tickets";
import { Unblock } from "./Unblock";

const Ticket = graphql(`
  query Ticket($projectId: ID!, $ticket: String!) {
    ticket(projectId: $projectId, ticket: $ticket) {
      id key title description state gate branch runId dependsOn blocked { reason code origin }
    }
  }
`);

export function TicketDetails({ ticket: reference, close }: { ticket: string; close(): void }) {
  const { projectId, path } = useProject();
  const found = useQuery(Ticket, { projectId, ticket: reference });
  const others = useTickets(projectId).data;
  const titleOf = (id: string) => others?.find((each) => each.id === id)?.title;
  return (
    <Dialog title={found.data?.ticket.title ?? "Ticket"} look="side" close={close}>
      <Loaded from={found} what="the ticket">
        {({ ticket }) => (
          <>
            {ticket.blocked && (
              <Needs least="DEVELOPER" to="unblock a ticket">
                <Notice tone="bad" action={<Unblock projectId={projectId} ticket={ticket.id} />}>
                  {ticket.blocked.reason}
                </Notice>
              </Needs>
            )}
            <Facts
              of={{
                Key: ticket.key,
                State: columnOf(ticket),
                Branch: ticket.branch && <code>{ticket.branch}</code>,
                "Builds on": ticket.dependsOn.map(titleOf).join(", "),
              }}
            />
            <Decisions about={({ ticketId }) => ticketId === ticket.id} />
            {ticket.description && <Prose text={ticket.description} />}
            <div className="row wrap">
              {canStart(ticket) && <StartRun label="Run this ticket" tickets={[ticket]} />}
              {(ticket.state === "IN_REVIEW" || ticket.state === "DONE") && (
                <Link className="button primary" href={path("pulls", ticket.id)}>
                  Pull request
                </Link>
              )}
              {ticket.runId && (
                <Link
                  className="button plain"
                  href={`${path("runs", ticket.runId, "activity")}?ticket=${ticket.id}`}
                >
                  Activity
                </Link>
              )}
            </div>
            {ticket.runId && ticket.state !== "DONE" && <Comment ticket={ticket.id} />}
          </>
        )}
      </Loaded>
    </Dialog>
  );
}
