"""A story's tickets, from the drafts that its author gives."""

from collections.abc import Sequence

import sqlalchemy as sa

from tallyworks.backlog import checks, references, story_states
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import current, tickets
from tallyworks.core.names import new_id
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.backlog_pb2 import TICKET_STATE_DONE, TICKET_STATE_TO_DO, Ticket

MAX_TICKETS = 20
MAX_DESCRIPTION = 8000
MAX_DEPENDENCIES = 20


async def replace(change: Change, story: pb.Story, drafts: Sequence[pb.TicketDraft]) -> list[Ticket]:
    """Returns the tickets that the story drops. One that is merged stays, and stays as it is."""
    checks.amount("tickets in a story", drafts, MAX_TICKETS)
    for place, draft in enumerate(drafts, 1):
        draft.title = checks.line(f"The title of ticket {place}", draft.title)
        what = f"The description of {draft.title!r}"
        draft.description = checks.text(what, draft.description, MAX_DESCRIPTION, least=0)
        checks.amount("dependencies of a ticket", draft.depends_on, MAX_DEPENDENCIES)
    checks.distinct("tickets", (draft.title for draft in drafts))

    before = {checks.folded(ticket.title): ticket for ticket in story.tickets}
    keys = iter(await change.ticket_keys(sum(checks.folded(draft.title) not in before for draft in drafts)))
    written = []
    for draft in drafts:
        ticket = before.pop(checks.folded(draft.title), None) or _new_ticket(story, next(keys))
        if ticket.state != TICKET_STATE_DONE:
            ticket.title = draft.title
            ticket.description = draft.description or ticket.description
        written.append(ticket)
    for ticket in before.values():
        story_states.retire(ticket)
    await _link(change, story, written, drafts)

    kept = sorted([*written, *before.values()], key=lambda ticket: ticket.id)
    story.ClearField("tickets")
    story.tickets.extend(ticket for ticket in kept if not ticket.archived)
    return [ticket for ticket in kept if ticket.archived]


def _new_ticket(story: pb.Story, key: str) -> Ticket:
    return Ticket(
        id=new_id(),
        project_id=story.project_id,
        key=key,
        state=TICKET_STATE_TO_DO,
        story_id=story.id,
        module=story.modules[0] if len(story.modules) == 1 else "",
    )


async def _link(
    change: Change, story: pb.Story, written: list[Ticket], drafts: Sequence[pb.TicketDraft]
) -> None:
    tx, project_id = change.tx, change.project.id
    own = references.Index(written)
    outside = [name for draft in drafts for name in draft.depends_on if not own.find(name)]
    others = await references.index(tx, tickets, project_id, outside)
    dropped = {ticket.id for ticket in story.tickets if ticket.archived}
    for ticket, draft in zip(written, drafts, strict=True):
        needed = []
        for name in draft.depends_on:
            dependency = own.find(name) or others.find(name)
            if dependency is None or dependency.archived or dependency.id in dropped:
                valid = await references.choices(tx, project_id, tickets)
                here = "A ticket depends on other tickets: of this story by title, or of the project."
                raise checks.unknown("ticket", name, f"{here} {valid}")
            needed.append(dependency.id)
        # A ticket that has begun has built on its dependencies.
        if ticket.state == TICKET_STATE_TO_DO:
            ticket.depends_on[:] = dict.fromkeys(needed)

    graph: dict[str, Sequence[str]] = {}
    names = {}
    # Nothing outside can wait for a story that is new.
    if outside and story.provenance.version:
        waiting = sa.select(tickets.c.id, tickets.c.key, tickets.c.depends_on).where(
            current(tickets, project_id),
            tickets.c.state == TICKET_STATE_TO_DO,
            tickets.c.story_id != story.id,
        )
        for row in await tx.execute(waiting):
            graph[row.id], names[row.id] = row.depends_on, row.key
    for ticket in written:
        graph[ticket.id], names[ticket.id] = ticket.depends_on, repr(ticket.title)
    checks.refuse_cycle(graph, names, "These tickets would wait for each other")
