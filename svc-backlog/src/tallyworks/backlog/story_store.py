"""Stories with their tickets, which have a table of their own."""

from collections.abc import Collection, Iterable, Sequence

from tallyworks.backlog import references, story_states, versions
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import among, current, stories, tickets
from tallyworks.core.database import Queries
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.backlog_pb2 import Ticket
from tallyworks.v1.versions_pb2 import Version


async def module_names(db: Queries, project_id: str) -> list[str]:
    return [module.name for module in (await versions.latest(db, project_id, versions.MAP)).map.modules]


async def fill(db: Queries, found: Sequence[pb.Story], modules: Collection[str]) -> None:
    """Gives stories their tickets, and says what each lacks."""
    by_id = {story.id: story for story in found}
    for ticket in await tickets.all(db, among(tickets.c.story_id, by_id)):
        if by_id[ticket.story_id].archived or not ticket.archived:
            by_id[ticket.story_id].tickets.append(ticket)
    for story in found:
        story.missing[:] = story_states.missing(story, modules)


async def save(change: Change, changed: Iterable[pb.Story]) -> None:
    """Leaves their tickets as they are stored."""
    rows = []
    for story in changed:
        row = pb.Story()
        row.CopyFrom(story)
        row.ClearField("tickets")
        row.ClearField("missing")
        rows.append(row)
    await stories.save_all(change.tx, rows)


async def save_versions(change: Change, written: Collection[pb.Story]) -> None:
    """For a change to what stories or their tickets say."""
    for story in written:
        story.provenance.CopyFrom(versions.following(change, story.provenance))
    await save(change, written)
    await tickets.save_all(change.tx, [ticket for story in written for ticket in story.tickets])
    await versions.append(
        change, *(Version(artifact=each.key, provenance=each.provenance, story=each) for each in written)
    )


async def save_retired(change: Change, retired: Sequence[Ticket]) -> list[str]:
    """Nothing may go on waiting for a ticket that will never be done. Returns the keys of those that did."""
    if not retired:
        return []
    await tickets.save_all(change.tx, retired)
    gone = {ticket.id for ticket in retired}
    waiting = await tickets.all(
        change.tx, current(tickets, change.project.id), tickets.c.depends_on.overlap(list(gone))
    )
    for ticket in waiting:
        ticket.depends_on[:] = [each for each in ticket.depends_on if each not in gone]
    await tickets.save_all(change.tx, waiting)
    return [ticket.key for ticket in waiting]


async def get(db: Queries, project_id: str, reference: str) -> pb.Story:
    story = await references.get(db, stories, project_id, reference)
    await fill(db, [story], await module_names(db, project_id))
    return story
