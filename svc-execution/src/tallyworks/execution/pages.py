"""Pages of events that come from many of a project's sessions. A cursor is the last one's place."""

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.core.errors import invalid
from tallyworks.core.records import MAX_PAGE
from tallyworks.v1.common_pb2 import Page
from tallyworks.v1.execution_pb2 import ListEventsResponse
from tallyworks.v1.log_pb2 import SessionEvent

_UNSETTLED = sa.text("""
    SELECT body FROM events opened
    WHERE project_id = :project_id AND once > :opened || '/' AND once < :opened || '0' AND NOT EXISTS (
        SELECT FROM events WHERE session_id = opened.session_id AND once = :settled || '/' || opened.number
    ) AND (session_id, number) > (:session_id, :number) ORDER BY session_id, number LIMIT :limit
""")


async def read(db: Queries, statement: sa.Executable, page: Page, **given: str) -> ListEventsResponse:
    """The statement selects bodies past `:session_id` and `:number`, up to `:limit`."""
    session_id, _, number = (page.after or "-0").rpartition("-")
    if not number.isdecimal() or len(number) > 18:
        raise invalid("That is not a cursor of this list.")
    size = page.size or MAX_PAGE
    values = {**given, "session_id": session_id, "number": int(number), "limit": size + 1}
    found = [SessionEvent.FromString(body) for body in (await db.execute(statement, values)).scalars()]
    cursor = f"{found[size - 1].session_id}-{found[size - 1].number}" if len(found) > size else ""
    return ListEventsResponse(events=found[:size], next_cursor=cursor)


async def unsettled(
    db: Queries, project_id: str, opened: str, settled: str, page: Page
) -> ListEventsResponse:
    """A project's events that are marked once as `opened/N`, and have no `settled/N`."""
    return await read(db, _UNSETTLED, page, project_id=project_id, opened=opened, settled=settled)
