"""Taking typed and parsed tickets into a project."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from tallyworks.backlog import gates, projects
from tallyworks.backlog.checks import refuse_cycle
from tallyworks.backlog.tables import tickets
from tallyworks.backlog.ticket_files import read_tickets, ticket_from_text
from tallyworks.core.database import Database
from tallyworks.core.names import new_id
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.ticket_files_pb2 import ParsedTicket, ParsedTickets


def is_free(ticket: pb.Ticket) -> bool:
    return ticket.state == pb.TICKET_STATE_TO_DO or ticket.HasField("blocked")


def typed_again(entry: ParsedTicket, known: Mapping[str, pb.Ticket]) -> ParsedTicket:
    """Typing a sentence again continues its unfinished ticket. If there is none, it asks for new work."""
    for ticket in known.values():
        if (ticket.title, ticket.description) == (entry.title, entry.description) and is_free(ticket):
            return ParsedTicket(key=ticket.key, title=ticket.title, description=ticket.description)
    return ParsedTicket(title=entry.title, description=entry.description)


def apart_from(planned: Collection[str], parsed: Sequence[ParsedTicket]) -> None:
    """Renames each entry whose key a planned ticket has, and the references to it."""
    for entry in parsed:
        entry.key = f"{entry.key}-imported" if entry.key in planned else entry.key
        entry.depends_on[:] = [f"{name}-imported" if name in planned else name for name in entry.depends_on]


def merged(
    project_id: str, parsed: Sequence[ParsedTicket], known: dict[str, pb.Ticket]
) -> tuple[list[pb.Ticket], list[str]]:
    """Brings `known`, the project's tickets by key, up to date. Returns those imported, and notes."""
    for entry in parsed:
        fresh = pb.Ticket(id=new_id(), project_id=project_id, state=pb.TICKET_STATE_TO_DO)
        # One that was typed goes by its short id.
        fresh.key = entry.key = entry.key or fresh.id[-8:]
        ticket = known.setdefault(entry.key, fresh)
        if is_free(ticket):
            ticket.title = entry.title
            ticket.description = entry.description

    by_name = {name.casefold(): ticket for ticket in known.values() for name in (ticket.title, ticket.key)}
    notes = []
    for entry in parsed:
        ticket = known[entry.key]
        if not is_free(ticket):
            continue
        del ticket.depends_on[:]
        for name in entry.depends_on:
            if dependency := known.get(name) or by_name.get(name.casefold()):
                ticket.depends_on.append(dependency.id)
            else:
                notes.append(
                    f"{entry.title!r} depends on {name!r}, which is not here. It will not wait for it."
                )
    waiting = {ticket.id: ticket.depends_on for ticket in known.values() if not gates.has_passed(ticket)}
    refuse_cycle(
        waiting, {ticket.id: ticket.title for ticket in known.values()}, "These tickets wait for each other"
    )
    return [known[entry.key] for entry in parsed], notes


async def take_in(db: Database, request: pb.ImportTicketsRequest) -> pb.ImportTicketsResponse:
    if request.HasField("text"):
        found = ParsedTickets(tickets=[ticket_from_text(request.text)])
    else:
        file = request.file
        found = await asyncio.to_thread(
            read_tickets,
            file.content,
            filename=file.filename,
            title_column=file.title_column,
            encoding=file.encoding,
        )
    async with db.transaction() as tx:
        project = await projects.get(tx, request.scope, lock=True)
        in_project = tickets.c.project_id == project.id
        is_imported = (tickets.c.story_id == "") & (tickets.c.kind == pb.TICKET_KIND_UNSPECIFIED)
        known = {ticket.key: ticket for ticket in await tickets.all(tx, in_project, is_imported)}
        planned = await tx.execute(sa.select(tickets.c.key).where(in_project, ~is_imported))
        apart_from(set(planned.scalars()), found.tickets)
        before = len(known)
        parsed = [typed_again(found.tickets[0], known)] if request.HasField("text") else found.tickets
        imported, notes = merged(project.id, parsed, known)
        await tickets.save_all(tx, imported)
    return pb.ImportTicketsResponse(
        tickets=imported, created=len(known) - before, finished=found.finished, notes=[*found.notes, *notes]
    )
