"""Epics. One is the current stories that name it, in any case, accents and spacing."""

from typing import Any

import sqlalchemy as sa

from tallyworks.backlog import checks, story_store
from tallyworks.backlog.changes import Change
from tallyworks.backlog.story_states import DONE, DRAFT, IN_PROGRESS, READY
from tallyworks.backlog.tables import current, stories, tickets
from tallyworks.core.database import Queries
from tallyworks.core.errors import invalid
from tallyworks.core.records import MAX_PAGE, Condition
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.backlog_pb2 import TICKET_STATE_DONE
from tallyworks.v1.common_pb2 import Page

EXAMPLES = 12


def state(of_stories: set[int]) -> pb.StoryState.ValueType:
    if of_stories == {DONE}:
        return DONE
    if of_stories & {IN_PROGRESS, DONE}:
        return IN_PROGRESS
    return READY if READY in of_stories else DRAFT


def titled(title: str) -> Condition:
    return stories.c.folded_epic == checks.folded(title)


def _members(project_id: str, title: str) -> Condition:
    return current(stories, project_id) & titled(title)


def _progress(*where: Condition) -> sa.Select[*tuple[Any, ...]]:
    """A row for each epic. Its `first` story orders it."""
    counted = sa.func.count(stories.c.id.distinct())
    theirs = (tickets.c.story_id == stories.c.id) & ~tickets.c.archived
    return (
        sa.select(
            sa.func.min(stories.c.id).label("first"),
            sa.func.min(stories.c.epic).label("title"),
            sa.func.array_agg(stories.c.state.distinct()).label("states"),
            counted.label("story_count"),
            counted.filter(stories.c.state == DONE).label("done_stories"),
            sa.func.count(tickets.c.id).label("ticket_count"),
            sa.func.count().filter(tickets.c.state == TICKET_STATE_DONE).label("merged_tickets"),
        )
        .outerjoin_from(stories.table, tickets.table, theirs)
        .where(stories.c.folded_epic != "", *where)
        .group_by(stories.c.folded_epic)
        .order_by("first")
    )


def _epic(row: sa.Row[*tuple[Any, ...]]) -> pb.Epic:
    return pb.Epic(
        title=row.title,
        state=state(set(row.states)),
        story_count=row.story_count,
        done_stories=row.done_stories,
        ticket_count=row.ticket_count,
        merged_tickets=row.merged_tickets,
    )


async def search(db: Queries, project_id: str, page: Page) -> pb.ListEpicsResponse:
    size = page.size or MAX_PAGE
    later = _progress(current(stories, project_id)).having(sa.func.min(stories.c.id) > page.after)
    rows = (await db.execute(later.limit(size + 1))).all()
    return pb.ListEpicsResponse(
        epics=map(_epic, rows[:size]), next_cursor=rows[size - 1].first if len(rows) > size else ""
    )


async def require(db: Queries, project_id: str, title: str) -> None:
    if checks.folded(title) and await stories.find(db, _members(project_id, title)):
        return
    first = await search(db, project_id, Page(size=EXAMPLES))
    titles = ", ".join(repr(each.title) for each in first.epics) + (first.next_cursor and " and more")
    raise checks.unknown("epic", title, f"The epics are {titles}." if titles else "No story names one yet.")


async def _spelling(db: Queries, project_id: str, title: str, *among: Condition) -> pb.Story:
    """A story's fields for this epic, spelt as its other stories spell it."""
    title = checks.line("The epic's title", title)
    if not checks.folded(title):
        raise invalid("The epic's title has nothing to read. Write one.")
    other = await stories.find(db, _members(project_id, title), *among)
    return pb.Story(epic=other.epic if other else title, folded_epic=checks.folded(title))


async def join(db: Queries, story: pb.Story, title: str) -> None:
    story.MergeFrom(await _spelling(db, story.project_id, title, stories.c.id != story.id))


async def rename(change: Change, request: pb.RenameEpicRequest) -> pb.Epic:
    """It changes nothing that is to be built, so stories in any state take it."""
    tx, project_id = change.tx, change.project.id
    await require(tx, project_id, request.epic)
    members = _members(project_id, request.epic)
    found = await stories.all(tx, members)
    before, after = found[0].epic, await _spelling(tx, project_id, request.title, ~members)
    if after.epic != before:
        await story_store.fill(tx, found, await story_store.module_names(tx, project_id))
        for story in found:
            story.MergeFrom(after)
        await story_store.save_versions(change, found)
        await change.announce(f"Renamed the epic {before!r} to {after.epic!r}.")
    return _epic((await tx.execute(_progress(_members(project_id, after.epic)))).one())
