"""One ticket can be in several runs of its project. This is what they must know of each other."""

from collections.abc import Collection

import sqlalchemy as sa

from tallyworks.core.database import Queries, Transaction
from tallyworks.core.errors import conflict
from tallyworks.execution import log
from tallyworks.execution.run.state import load
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER

_AWAKE = sa.text("""
    SELECT DISTINCT id FROM sessions JOIN jobs ON session_id = id
    WHERE project_id = :project_id AND purpose IN ('run', 'team_run') AND due_at IS NOT NULL
""")


async def refuse_overlap(tx: Transaction, project_id: str, ticket_ids: Collection[str]) -> None:
    """The same command twice would otherwise split the tickets between two budgets and two reports."""
    await log.take_turn(tx, project_id)
    for session_id in (await tx.execute(_AWAKE, {"project_id": project_id})).scalars().all():
        state = await load(tx, session_id)
        unfinished = state.having(pb.OUTCOME_NOT_STARTED, pb.OUTCOME_WORKING, pb.OUTCOME_WAITING)
        shared = [ticket.title for ticket in unfinished if ticket.ticket_id in ticket_ids]
        if shared and not state.resting:
            more = f" and {len(shared) - 1} more of these tickets" if len(shared) > 1 else ""
            raise conflict(
                f"A run that is still working has {shared[0]!r}{more}, so no other was started. "
                f"`tallyworks follow --run {session_id}` shows it, and `tallyworks stop` ends it.",
            )


async def _events(db: Queries, project_id: str, *where: sa.ColumnElement[bool]) -> list[pb.SessionEvent]:
    """From all of a project's runs, oldest first."""
    columns = log.events.c
    runs = sa.select(log.sessions.c.id).where(log.sessions.c.project_id == project_id, log.IS_RUN)
    statement = sa.select(columns.body).where(columns.session_id.in_(runs), *where)
    bodies = await db.execute(statement.order_by(columns.session_id, columns.number))
    return [pb.SessionEvent.FromString(body) for body in bodies.scalars()]


async def latest_with(db: Queries, project_id: str, ticket_id: str) -> str:
    """The id of the latest run that was given a ticket, or nothing."""
    given = (log.events.c.ticket_id == log.RUN) & log.events.c.type.in_(("run_started", "work_added"))
    for event in reversed(await _events(db, project_id, given)):
        if ticket_id in [each.ticket_id for each in event.run_started.tickets or event.work_added.tickets]:
            return event.session_id
    return ""


async def comments(db: Queries, project_id: str, ticket_ids: Collection[str]) -> list[pb.SessionEvent]:
    """What people have told these tickets' developers, as events for a new run's log."""
    types = log.events.c.type.in_(("message_posted", "message_cancelled"))
    said: dict[tuple[str, int], pb.SessionEvent] = {}
    standing: dict[tuple[str, str], pb.SessionEvent] = {}
    for event in await _events(db, project_id, types, log.events.c.ticket_id.in_(ticket_ids)):
        if event.HasField("message_cancelled"):
            taken_back = said[event.session_id, event.message_cancelled.number]
            standing.pop((event.ticket_id, taken_back.message_posted.text), None)
        elif event.actor.kind == ACTOR_KIND_USER:
            said[event.session_id, event.number] = standing[event.ticket_id, event.message_posted.text] = (
                event
            )
    return [log.event(each.message_posted, each.ticket_id, each.actor) for each in standing.values()]
