"""Lets a request that is repeated after a crash get its first answer."""

from datetime import timedelta
from typing import TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message

from tallyworks.core.database import Database, Queries, Transaction

M = TypeVar("M", bound=Message)

RETENTION = timedelta(days=90)
_replies = sa.table("replies", sa.column("request_id"), sa.column("reply"), sa.column("created_at"))


async def earlier(tx: Transaction, request_id: str, kind: type[M]) -> M | None:
    """Waits for a twin that is still under way."""
    await tx.take_turn(f"reply {request_id}")
    return await stored(tx, request_id, kind)


async def stored(db: Queries, request_id: str, kind: type[M]) -> M | None:
    found = await db.execute(sa.select(_replies.c.reply).where(_replies.c.request_id == request_id))
    reply = found.scalar()
    return None if reply is None else kind.FromString(reply)


async def remember(tx: Transaction, request_id: str, reply: M) -> M:
    await tx.execute(_replies.insert(), {"request_id": request_id, "reply": reply.SerializeToString()})
    return reply


async def forget_old(db: Database) -> None:
    await db.execute(_replies.delete().where(_replies.c.created_at < sa.func.now() - RETENTION))
