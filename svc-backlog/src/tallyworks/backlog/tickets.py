"""Tickets become tasks."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from tallyworks.backlog import gates, projects
from tallyworks.backlog.checks import refuse_cycle
from tallyworks.backlog.tables import tasks
from tallyworks.backlog.ticket_files import read_tickets, ticket_from_text
from tallyworks.core.database import Database
from tallyworks.core.names import new_id
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.tickets_pb2 import ReadTickets, Ticket


def is_free(task: pb.Task) -> bool:
    return task.state == pb.TASK_STATE_TO_DO or task.HasField("blocked")


def typed_again(ticket: Ticket, known: Mapping[str, pb.Task]) -> Ticket:
    """Typing a sentence again continues its unfinished task. If there is none, it asks for new work."""
    for task in known.values():
        if (task.title, task.description) == (ticket.title, ticket.description) and is_free(task):
            return Ticket(key=task.key, title=task.title, description=task.description)
    return Ticket(key=new_id()[-8:], title=ticket.title, description=ticket.description)


def apart_from(planned: Collection[str], tickets: Sequence[Ticket]) -> None:
    """Renames each ticket whose key a planned task has, and the references to it."""
    for ticket in tickets:
        ticket.key = f"{ticket.key}-ticket" if ticket.key in planned else ticket.key
        ticket.depends_on[:] = [f"{name}-ticket" if name in planned else name for name in ticket.depends_on]


def merged(
    project_id: str, tickets: Sequence[Ticket], known: dict[str, pb.Task]
) -> tuple[list[pb.Task], list[str]]:
    """Brings `known`, the project's tasks by key, up to date. Returns the tickets' tasks, and notes."""
    for ticket in tickets:
        fresh = pb.Task(id=new_id(), project_id=project_id, key=ticket.key, state=pb.TASK_STATE_TO_DO)
        task = known.setdefault(ticket.key, fresh)
        if is_free(task):
            task.title = ticket.title
            task.description = ticket.description

    by_name = {name.casefold(): task for task in known.values() for name in (task.title, task.key)}
    notes = []
    for ticket in tickets:
        task = known[ticket.key]
        if not is_free(task):
            continue
        del task.depends_on[:]
        for name in ticket.depends_on:
            if dependency := known.get(name) or by_name.get(name.casefold()):
                task.depends_on.append(dependency.id)
            else:
                notes.append(
                    f"{ticket.title!r} depends on {name!r}, which is not here. It will not wait for it."
                )
    waiting = {task.id: task.depends_on for task in known.values() if not gates.has_passed(task)}
    refuse_cycle(
        waiting, {task.id: task.title for task in known.values()}, "These tickets wait for each other"
    )
    return [known[ticket.key] for ticket in tickets], notes


async def take_in(db: Database, request: pb.ImportTicketsRequest) -> pb.ImportTicketsResponse:
    if request.HasField("text"):
        found = ReadTickets(tickets=[ticket_from_text(request.text)])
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
        in_project = tasks.c.project_id == project.id
        is_ticket = (tasks.c.story_id == "") & (tasks.c.kind == pb.TASK_KIND_UNSPECIFIED)
        known = {task.key: task for task in await tasks.all(tx, in_project, is_ticket)}
        planned = await tx.execute(sa.select(tasks.c.key).where(in_project, ~is_ticket))
        apart_from(set(planned.scalars()), found.tickets)
        before = len(known)
        tickets = [typed_again(found.tickets[0], known)] if request.HasField("text") else found.tickets
        imported, notes = merged(project.id, tickets, known)
        await tasks.save_all(tx, imported)
    return pb.ImportTicketsResponse(
        tasks=imported, created=len(known) - before, finished=found.finished, notes=[*found.notes, *notes]
    )
