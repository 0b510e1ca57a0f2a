"""Which commands were started, and how they ended."""

from datetime import timedelta

import sqlalchemy as sa

from tallyworks.core.database import Database
from tallyworks.v1.broker_pb2 import ENDING_UNKNOWN, ExecResult

RESULTS_KEPT = timedelta(days=7)
IDS_KEPT = timedelta(days=90)

Key = tuple[str, str]
"""A sandbox's id and an exec id."""

execs = sa.table("execs", *map(sa.column, ("sandbox_id", "exec_id", "started_at", "result")))
_CLAIM = "INSERT INTO execs (sandbox_id, exec_id) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true"
# Only the claim waits for the disk. A result lost in a crash of the database makes a repeat UNKNOWN.
_STORE = """
    UPDATE execs SET result = $3 WHERE sandbox_id = $1 AND exec_id = $2
    RETURNING set_config('synchronous_commit', 'off', true)
"""
_RECALL = "SELECT result FROM execs WHERE sandbox_id = $1 AND exec_id = $2"


async def claim(db: Database, key: Key) -> bool:
    """True for the one caller that may run the command."""
    return bool(await db.hot_path.fetch(_CLAIM, *key))


async def store(db: Database, key: Key, result: ExecResult) -> None:
    await db.hot_path.fetch(_STORE, *key, result.SerializeToString())


async def recall(db: Database, key: Key) -> ExecResult | None:
    """None if the command was never started."""
    for (result,) in await db.hot_path.fetch(_RECALL, *key):
        return ExecResult.FromString(result) if result else ExecResult(ending=ENDING_UNKNOWN)
    return None


async def forget(db: Database, sandbox_id: str) -> None:
    await db.execute(execs.delete().where(execs.c.sandbox_id == sandbox_id))


async def prune(db: Database) -> None:
    await db.execute(execs.delete().where(execs.c.started_at < sa.func.now() - IDS_KEPT))
    stale = sa.and_(execs.c.started_at < sa.func.now() - RESULTS_KEPT, execs.c.result.is_not(None))
    await db.execute(execs.update().where(stale).values(result=None))
