"""A project's memory of relations. It is a query over the logs, so no agent writes it."""

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.core.errors import invalid
from tallyworks.core.records import MAX_PAGE
from tallyworks.v1.common_pb2 import Page
from tallyworks.v1.execution_pb2 import ListEventsResponse
from tallyworks.v1.log_pb2 import SessionEvent

# The types are those of the index. Of a profiler's log, others see only that it took place.
_LATEST = sa.text("""
    SELECT events.body FROM events JOIN sessions ON sessions.id = session_id
    WHERE events.project_id = :project_id AND type IN (
        'handoff_offered', 'handoff_settled', 'run_rested', 'session_closed', 'hypothesis',
        'hypothesis_decided', 'profile_updated', 'instructions_changed'
    ) AND (type <> 'session_closed' OR purpose IN ('chat', 'retrospective')) AND (
        :session_id = '' OR (at, session_id, number) < (
            SELECT at, session_id, number FROM events WHERE (session_id, number) = (:session_id, :number)
        )
    ) ORDER BY at DESC, session_id DESC, number DESC LIMIT :limit
""")


async def latest(db: Queries, project_id: str, page: Page) -> ListEventsResponse:
    session_id, _, number = (page.after or "-0").partition("-")
    if not number.isdecimal() or len(number) > 18:
        raise invalid("That is not a cursor of the history.")
    size = page.size or MAX_PAGE
    values = {"project_id": project_id, "session_id": session_id, "number": int(number), "limit": size + 1}
    found = [SessionEvent.FromString(body) for body in (await db.execute(_LATEST, values)).scalars()]
    cursor = f"{found[size - 1].session_id}-{found[size - 1].number}" if len(found) > size else ""
    return ListEventsResponse(events=found[:size], next_cursor=cursor)
