import "./board.css";
import { Plus, SquareKanban } from "lucide-react";
import { useState } from "react";
import { matches } from "@/lib/format";
import { useParameter } from "@/lib/useParameter";
import { Lacks, useMay, useProject } from "@/lib/viewer";
import { useHoldups } from "@/screens/inbox/useInbox";
import { useGates } from "@/screens/pulls/gates";
import { Badge } from "@/ui/Badge";
import { Button } from "@/ui/Button";
import { Page } from "@/ui/Page";
import { Sentence } from "@/ui/Sentence";
import { Empty, Loaded } from "@/ui/States";
import { Search } from "@/ui/Tabs";
import { VirtualList } from "@/ui/VirtualList";
import { ImportFile, NewTicket } from "./NewTickets";
import { OpenRuns } from "./OpenRuns";
import { StartRun } from "./StartRun";
import { TicketDetails } from "./TicketDetails";
import { COLUMNS, canStart, columnOf, type Ticket, useTickets } from "./tickets";

function Card({ ticket, waits, open }: { ticket: Ticket; waits: boolean; open(): void }) {
  const gate = useGates().find((each) => each.gate === ticket.gate);
  return (
    <button type="button" className="card ticket" data-row onClick={open}>
      <small className="clip">{[ticket.key, ticket.module].filter(Boolean).join(" · ")}</small>
      <span className="ticket-title">{ticket.title}</span>
      {ticket.blocked && (
        <small className="ticket-title">
          <Sentence text={ticket.blocked.reason} />
        </small>
      )}
      <span className="row wrap">
        {ticket.blocked && <Badge tone="bad">Blocked</Badge>}
        {waits && <Badge tone="warn">Waits for a person</Badge>}
        {gate && !gate.human && <Badge tone="info">{gate.name}</Badge>}
        {ticket.state === "TO_DO" && !!ticket.dependsOn.length && (
          <Badge>After {ticket.dependsOn.length}</Badge>
        )}
      </span>
    </button>
  );
}

function Columns({ tickets, open }: { tickets: Ticket[]; open(id: string): void }) {
  const waiting = new Set(useHoldups().map(({ ticketId }) => ticketId));
  const grouped = Object.groupBy(tickets, columnOf);
  return (
    <div className="board">
      {COLUMNS.map((name) => {
        const cards = grouped[name] ?? [];
        return (
          <div key={name} className="board-column" data-empty={!cards.length || undefined}>
            <h2>
              {name} <span className="muted">{cards.length}</span>
            </h2>
            <VirtualList label={name} items={name === "Done" ? cards.toReversed() : cards}>
              {(ticket) => (
                <Card
                  key={ticket.id}
                  ticket={ticket}
                  waits={waiting.has(ticket.id)}
                  open={() => open(ticket.id)}
                />
              )}
            </VirtualList>
          </div>
        );
      })}
    </div>
  );
}

export function Board() {
  const tickets = useTickets(useProject().id);
  const mayWork = useMay("DEVELOPER");
  const [search, setSearch] = useState("");
  const [opened, open] = useParameter("ticket");
  const [adding, setAdding] = useParameter("new");
  const shown = tickets.data?.filter(({ key, title, module }) => matches(search, key, title, module));

  return (
    <Page
      title="Board"
      width="fill"
      actions={
        <fieldset className="row" disabled={!mayWork}>
          <ImportFile />
          <Button icon={Plus} onClick={() => setAdding("ticket")}>
            New ticket
          </Button>
        </fieldset>
      }
      bar={
        <>
          <Search label="Search tickets" value={search} set={setSearch} />
          <span className="grow off-phone" />
          <StartRun
            label="Start a run"
            tickets={shown?.filter((ticket) => canStart(ticket) && !ticket.storyId) ?? []}
          />
          <Lacks least="DEVELOPER" to="add or run tickets" />
        </>
      }
    >
      <OpenRuns />
      <Loaded
        from={{ ...tickets, data: shown }}
        what="the tickets"
        empty={
          tickets.data?.length ? (
            <Empty icon={SquareKanban} title="No ticket matches" />
          ) : (
            <Empty icon={SquareKanban} title="No tickets yet">
              Write one in a sentence, or import a file from Jira, Linear, GitLab or a Markdown list.
            </Empty>
          )
        }
      >
        {(found) => <Columns tickets={found} open={open} />}
      </Loaded>
      {opened && <TicketDetails ticket={opened} close={() => open("")} />}
      {adding && mayWork && <NewTicket close={() => setAdding("")} />}
    </Page>
  );
}
