"""Tickets that belong to no story: documents, decision records, and the container and CI files."""

import re

from tallyworks.backlog import checks
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import current, newest, tickets
from tallyworks.core.database import Queries
from tallyworks.core.errors import invalid
from tallyworks.core.names import new_id, path_name
from tallyworks.v1.backlog_pb2 import TICKET_KIND_DOCUMENT, TICKET_STATE_TO_DO, Ticket
from tallyworks.v1.planning_pb2 import AddChoreRequest

DECISIONS = "docs/decisions"
DECISIONS_LISTED = 200
IS_DECISION = (tickets.c.story_id == "") & tickets.c.path.regexp_match(r"/\d{4,}-[^/]*$")
MAX_TEXT = 30_000

# No part begins with a dot, so none is `..`, git's own folder, or a file that a tool would run.
_PATH = re.compile(r"(?=.{1,200}$)\w[\w.-]*(/\w[\w.-]*)*")


async def add(change: Change, request: AddChoreRequest) -> Ticket:
    is_document = request.kind == TICKET_KIND_DOCUMENT
    ticket = Ticket(
        id=new_id(),
        project_id=change.project.id,
        key=(await change.ticket_keys(1))[0],
        kind=request.kind,
        state=TICKET_STATE_TO_DO,
        title=checks.line("The title", request.title),
        description=checks.text("The text", request.description, MAX_TEXT, least=int(is_document)),
    )
    if is_document:
        ticket.description += "\n"
        ticket.path = request.path or await _decision_path(change, request, ticket.title)
        if not _PATH.fullmatch(ticket.path):
            raise invalid(
                f"{checks.cut(ticket.path, 200)!r} cannot be a document's path. Give a relative one such as "
                "docs/guide.md, of letters, digits, dashes and dots, in which no name begins with a dot."
            )
    await tickets.save(change.tx, ticket)
    await change.announce(f"Added ticket {ticket.key}: {ticket.title}")
    return ticket


async def _decision_path(change: Change, request: AddChoreRequest, title: str) -> str:
    (number,) = await change.numbers("decisions", above=request.last_decision)
    folder = request.decisions_folder or DECISIONS
    return f"{folder}/{number:04}-{path_name(title, '').rstrip('-') or 'decision'}.md"


async def decisions(db: Queries, project_id: str) -> list[Ticket]:
    """The latest records, oldest first."""
    return (await newest(db, tickets, DECISIONS_LISTED, current(tickets, project_id), IS_DECISION))[::-1]
