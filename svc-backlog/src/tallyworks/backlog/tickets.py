"""Tickets become tasks."""

import asyncio
import graphlib
from collections.abc import Mapping, Sequence

from tallyworks.backlog import gates, projects
from tallyworks.backlog.tables import tasks
from tallyworks.backlog.ticket_files import read_tickets, ticket_from_text
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID
from tallyworks.v1.tickets_pb2 import Ticket, TicketFile


def is_free(task: pb.Task) -> bool:
    return task.state == pb.TASK_STATE_TO_DO or task.HasField("blocked")


def typed_again(ticket: Ticket, known: Mapping[str, pb.Task]) -> Ticket:
    """Typing a sentence again continues its unfinished task. If there is none, it asks for new work."""
    for task in known.values():
        if (task.title, task.description) == (ticket.title, ticket.description) and is_free(task):
            return Ticket(key=task.key, title=task.title, description=task.description)
    return Ticket(key=new_id()[-8:], title=ticket.title, description=ticket.description)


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
    _refuse_cycle(list(known.values()))
    return [known[ticket.key] for ticket in tickets], notes


def _refuse_cycle(project_tasks: Sequence[pb.Task]) -> None:
    graph = {task.id: task.depends_on for task in project_tasks if not gates.has_passed(task)}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        titles = {task.id: task.title for task in project_tasks}
        circle = " → ".join(titles[task_id] for task_id in error.args[1])
        raise Refusal(ERROR_CODE_INVALID, f"These tickets wait for each other: {circle}.") from None


async def take_in(db: Database, request: pb.ImportTicketsRequest) -> pb.ImportTicketsResponse:
    if request.HasField("text"):
        found = TicketFile(tickets=[ticket_from_text(request.text)])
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
        existing = tasks.select(tasks.c.project_id == project.id).with_for_update()
        known = {task.key: task for task in await tasks.fetch(tx, existing)}
        before = len(known)
        tickets = [typed_again(found.tickets[0], known)] if request.HasField("text") else found.tickets
        imported, notes = merged(project.id, tickets, known)
        await tasks.save_all(tx, imported)
    return pb.ImportTicketsResponse(
        tasks=imported, created=len(known) - before, finished=found.finished, notes=[*found.notes, *notes]
    )
