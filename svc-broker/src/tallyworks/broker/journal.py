"""Which commands were started, and how they ended."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from tallyworks.core.database import Database
from tallyworks.v1.broker_pb2 import ENDING_UNKNOWN, ExecResult

RESULTS_KEPT = timedelta(days=7)
IDS_KEPT = timedelta(days=90)

Key = tuple[str, str]
"""A sandbox's id and an exec id."""

execs = sa.table("execs", *map(sa.column, ("sandbox_id", "exec_id", "started_at", "result")))
_SANDBOX = sa.bindparam("sandbox", type_=sa.Text)
_EXEC = sa.bindparam("exec", type_=sa.Text)
_THIS = sa.and_(execs.c.sandbox_id == _SANDBOX, execs.c.exec_id == _EXEC)
_CLAIM = insert(execs).values(sandbox_id=_SANDBOX, exec_id=_EXEC).on_conflict_do_nothing()
# Only the claim waits for the disk. A result lost in a crash of the database makes a repeat UNKNOWN.
_NO_FLUSH = sa.func.set_config("synchronous_commit", "off", True)
_STORE = execs.update().where(_THIS).values(result=sa.bindparam("stored")).returning(_NO_FLUSH)


def _named(key: Key) -> dict[str, str]:
    return {"sandbox": key[0], "exec": key[1]}


async def claim(db: Database, key: Key) -> bool:
    """True for the one caller that may run the command."""
    return (await db.execute(_CLAIM, _named(key))).rowcount == 1


async def store(db: Database, key: Key, result: ExecResult) -> None:
    await db.execute(_STORE, {**_named(key), "stored": result.SerializeToString()})


async def recall(db: Database, key: Key) -> ExecResult | None:
    """None if the command was never started."""
    row = (await db.execute(sa.select(execs.c.result).where(_THIS), _named(key))).first()
    if row is None:
        return None
    return ExecResult.FromString(row.result) if row.result else ExecResult(ending=ENDING_UNKNOWN)


async def forget(db: Database, sandbox_id: str) -> None:
    await db.execute(execs.delete().where(execs.c.sandbox_id == sandbox_id))


async def prune(db: Database) -> None:
    await db.execute(execs.delete().where(execs.c.started_at < sa.func.now() - IDS_KEPT))
    stale = sa.and_(execs.c.started_at < sa.func.now() - RESULTS_KEPT, execs.c.result.is_not(None))
    await db.execute(execs.update().where(stale).values(result=None))
