"""The queue of deliveries. It is all in PostgreSQL, so any replica can make the next attempt."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from tallyworks.core.bus import RETENTION_S, Envelope
from tallyworks.core.database import Database
from tallyworks.core.records import Records, now
from tallyworks.gateway.webhooks import messages
from tallyworks.gateway.webhooks.endpoints import webhooks
from tallyworks.v1 import webhooks_pb2 as pb

# A row outlives its event on the bus, so that a repeat of the event is always recognised.
KEPT = timedelta(seconds=RETENTION_S)
# Spreads the retries of deliveries that failed together.
JITTER = 0.1

deliveries = Records(
    pb.Delivery, "deliveries", key="webhook_id id", columns="event_at attempts next_attempt_at"
)


@dataclass(frozen=True)
class Outcome:
    error: str = ""
    http_status: int = 0
    worth_retrying: bool = True
    retry_after_s: float = 0


async def enqueue(db: Database, source: messages.Source, envelope: Envelope) -> None:
    """Adds a delivery for each webhook that asks for the event and was there when it happened."""
    event, payload = messages.compose(source, envelope.at)
    delivery = pb.Delivery(
        id=f"msg_{envelope.id}",
        event=event,
        payload=payload,
        state=pb.DELIVERY_STATE_PENDING,
        next_attempt_at=now(),
    )
    delivery.event_at.FromDatetime(envelope.at)
    there = (webhooks.c.project_id == source.project_id, webhooks.c.created_at <= envelope.at)
    for webhook in await webhooks.all(db, *there):
        if event in webhook.events:
            delivery.webhook_id = webhook.id
            await deliveries.add(db, delivery)


async def claim(db: Database, limit: int, lease_s: float) -> list[pb.Delivery]:
    """Begins an attempt at those that are due. If its replica dies, each is due again after the lease."""
    key = (deliveries.c.webhook_id, deliveries.c.id)
    due = (
        sa.select(*key)
        .where(deliveries.c.next_attempt_at <= sa.func.now())
        .order_by(deliveries.c.next_attempt_at)
    )
    taking = (
        deliveries.table.update()
        .where(sa.tuple_(*key).in_(due.limit(limit).with_for_update(skip_locked=True)))
        .values(
            attempts=deliveries.c.attempts + 1, next_attempt_at=sa.func.now() + timedelta(seconds=lease_s)
        )
    )
    return await deliveries.fetch(db, taking.returning(deliveries.table))


async def settle(db: Database, delivery: pb.Delivery, outcome: Outcome, delays_s: Sequence[float]) -> None:
    """Records how an attempt ended, unless a later one has begun."""
    delivery.error, delivery.http_status = outcome.error, outcome.http_status
    next_attempt_at = None
    if not outcome.error:
        delivery.state = pb.DELIVERY_STATE_DELIVERED
    elif outcome.worth_retrying and delivery.attempts <= len(delays_s):
        delay_s = max(delays_s[delivery.attempts - 1], outcome.retry_after_s) * random.uniform(1, 1 + JITTER)
        next_attempt_at = sa.func.now() + timedelta(seconds=delay_s)
    else:
        delivery.state = pb.DELIVERY_STATE_FAILED
    row = deliveries.values(delivery)
    same = (deliveries.c[name] == row[name] for name in ("webhook_id", "id", "attempts"))
    await db.execute(
        deliveries.table.update().where(*same).values(body=row["body"], next_attempt_at=next_attempt_at)
    )


async def latest(db: Database, webhook_ids: Sequence[str]) -> dict[str, pb.Delivery]:
    """The delivery of each webhook's newest event."""
    own = deliveries.table.select().where(deliveries.c.webhook_id == webhooks.c.id)
    newest = own.order_by(deliveries.c.event_at.desc()).limit(1).lateral()
    statement = sa.select(newest).join_from(webhooks.table, newest, sa.true())
    found = await deliveries.fetch(db, statement.where(webhooks.c.id.in_(webhook_ids)))
    return {delivery.webhook_id: delivery for delivery in found}


async def forget_old(db: Database) -> None:
    await deliveries.delete(db, deliveries.c.event_at < sa.func.now() - KEPT)
