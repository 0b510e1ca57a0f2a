"""Moves committed events from a service's outbox to JetStream."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from tallyworks.core import telemetry
from tallyworks.core.bus import Bus
from tallyworks.core.database import OUTBOX, Database

log = logging.getLogger(__name__)

BATCH = 200
HEADER_BYTES = 256
# Rows that a replica left behind when it died wake nobody.
SWEEP_S = 10
RECONNECTED_S = 0.1

_oldest = sa.select(OUTBOX).order_by(OUTBOX.c.position).limit(BATCH)
_delete = OUTBOX.delete().where(OUTBOX.c.position == sa.any_(sa.bindparam("sent")))


async def relay(db: Database, bus: Bus) -> None:
    """Publishes in order, then deletes. JetStream knows a repeat by its id, and drops it."""
    while True:
        db.outbox_written.clear()
        rows = (await db.execute(_oldest)).all()
        # The client would buffer some of them and refuse others, which changes their order.
        while rows and not bus.nats.is_connected:
            await asyncio.sleep(RECONNECTED_S)
        # They leave in order, on one connection. Waiting for each in turn, a busy service would fall behind.
        await asyncio.gather(*(_publish(bus, row) for row in rows))
        if rows:
            await db.execute(_delete, {"sent": [row.position for row in rows]})
        if len(rows) < BATCH:
            with suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_S):
                    await db.outbox_written.wait()


async def _publish(bus: Bus, row: sa.Row[Any]) -> None:
    headers = {"Nats-Msg-Id": str(row.id), "traceparent": row.traceparent}
    if len(row.payload) + HEADER_BYTES > bus.nats.max_payload:
        # Trying again would hold up every event behind it, for ever.
        log.error("An event is too large for NATS and was dropped", extra={"subject": row.subject})
    else:
        with telemetry.detail(f"publish {row.subject.rpartition('.')[2]}", headers):
            await bus.publish(row.subject, row.payload, headers)
