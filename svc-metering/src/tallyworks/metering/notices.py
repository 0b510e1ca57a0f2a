"""Turns what the database noticed about budgets into events. None holds an amount."""

import asyncio
from contextlib import suppress

import sqlalchemy as sa
from google.protobuf.message import Message

from tallyworks.core.database import Database
from tallyworks.metering import budgets
from tallyworks.v1 import metering_pb2 as pb

# Another replica's notices, and the turn of a month, wake nobody.
SWEEP_S = 10

_waiting = sa.text("SELECT EXISTS (SELECT FROM notices)")
_take = sa.text("DELETE FROM notices RETURNING position, project_id, subject, what")


def event_of(project_id: str, subject_key: str, what: str) -> Message:
    if what == "over_hold":
        return pb.HoldExceeded(project_id=project_id, row_id=subject_key)
    subject = budgets.subject_of(subject_key)
    if what == "refused":
        return pb.BudgetRefused(project_id=project_id, subject=subject)
    if what in ("raised", "renewed"):
        return pb.BudgetRaised(project_id=project_id, subject=subject, renewed=what == "renewed")
    return pb.BudgetThresholdReached(project_id=project_id, subject=subject, percent=int(what))


async def announce(db: Database, noticed: asyncio.Event) -> None:
    while True:
        noticed.clear()
        await budgets.renew(db)
        if (await db.execute(_waiting)).scalar():
            async with db.transaction() as tx:
                for row in sorted(await tx.execute(_take)):
                    await tx.publish(event_of(row.project_id, row.subject, row.what), row.project_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(SWEEP_S):
                await noticed.wait()
