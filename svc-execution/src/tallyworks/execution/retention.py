"""Deletes the logs of runs and chats that have long been idle, if the operator has set a limit."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from pydantic import PositiveFloat

from tallyworks.core.database import Database
from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Environment
from tallyworks.execution import log
from tallyworks.execution.pull_requests import store
from tallyworks.execution.run.state import load
from tallyworks.v1.execution_pb2 import PULL_REQUEST_STATE_OPEN
from tallyworks.v1.log_pb2 import OUTCOME_WAITING, SessionEvent

EVERY_S = 3600
_LAST_EVENTS = sa.text(
    "SELECT events.body FROM sessions JOIN events ON session_id = id AND number = last_number"
)
_STILL_IDLE = sa.text("""
    SELECT id FROM sessions WHERE id = :id AND last_number = :number
        AND NOT EXISTS (SELECT FROM jobs WHERE session_id = :id AND due_at IS NOT NULL) FOR UPDATE
""")


class Retention(Environment):
    # How long the log of a run or a chat is kept after its last event. Without it, for good.
    keep_logs_days: PositiveFloat | None = None


def start(runtime: Runtime) -> None:
    if days := Retention().keep_logs_days:
        runtime.every(EVERY_S, lambda: forget_idle(runtime.db, datetime.now(UTC) - timedelta(days)))


async def forget_idle(db: Database, before: datetime) -> None:
    table = store.table
    needed = {each.session_id for each in await table.all(db, table.c.state == PULL_REQUEST_STATE_OPEN)}
    for body in (await db.execute(_LAST_EVENTS)).scalars():
        last = SessionEvent.FromString(body)
        if last.at.ToDatetime(UTC) < before and last.session_id not in needed:
            await _forget(db, last)


async def _forget(db: Database, last: SessionEvent) -> None:
    """A whole log or nothing, so that none ever has a gap."""
    async with db.transaction() as tx:
        if not (await tx.execute(_STILL_IDLE, {"id": last.session_id, "number": last.number})).all():
            return
        runs = await log.sessions.all(tx, log.sessions.c.id == last.session_id, log.IS_RUN)
        if runs and (await load(tx, last.session_id)).having(OUTCOME_WAITING):
            return
        # No other transaction sees the trigger off. Appends wait until this one ends.
        await tx.execute(sa.text("ALTER TABLE events DISABLE TRIGGER append_only"))
        for rows in ("events WHERE session_id", "jobs WHERE session_id", "sessions WHERE id"):
            await tx.execute(sa.text(f"DELETE FROM {rows} = :id"), {"id": last.session_id})
        await tx.execute(sa.text("ALTER TABLE events ENABLE TRIGGER append_only"))
