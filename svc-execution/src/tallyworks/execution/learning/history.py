"""A project's memory of relations. It is a query over the logs, so no agent writes it."""

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.execution import pages
from tallyworks.v1.common_pb2 import Page
from tallyworks.v1.execution_pb2 import ListEventsResponse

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
    return await pages.read(db, _LATEST, page, project_id=project_id)
