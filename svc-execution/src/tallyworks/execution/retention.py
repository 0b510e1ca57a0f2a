"""Deletes what mirrors no longer need, and long idle logs if the operator has set a limit."""

import asyncio
import logging
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Retention
from tallyworks.execution import log
from tallyworks.execution.git.mirror import kept_on
from tallyworks.execution.git.process import git
from tallyworks.execution.pull_requests import store
from tallyworks.execution.run.state import load
from tallyworks.v1.execution_pb2 import PULL_REQUEST_STATE_OPEN
from tallyworks.v1.log_pb2 import OUTCOME_WAITING

logger = logging.getLogger(__name__)

EVERY_S = 3600
FIRST_AFTER_S = 300
PACK_EVERY_S = 120
# Each checkpoint brings one.
PACKS_TOLERATED = 8
COLLECT_EVERY = timedelta(days=7)
COMMITS_KEPT = timedelta(days=90)
SCRATCH_KEPT = timedelta(days=1)
_SCRATCH = ("tmp*", "packed-refs.*", "objects/pack/.tmp-*")
_IDLE = sa.text("""
    SELECT id, last_number FROM sessions JOIN events ON session_id = id AND number = last_number
    WHERE at < :before
""")
_STILL_IDLE = sa.text("""
    SELECT id FROM sessions WHERE id = :id AND last_number = :number
        AND NOT EXISTS (SELECT FROM jobs WHERE session_id = :id AND due_at IS NOT NULL) FOR UPDATE
""")


def start(runtime: Runtime) -> None:
    turn = asyncio.Lock()

    async def in_mirrors(wait_s: float, work: Callable[[Path], Awaitable[None]]) -> None:
        await asyncio.sleep(wait_s)
        for mirror in sorted(runtime.settings.mirrors_dir.glob("*.git")):
            try:
                async with turn:
                    await work(mirror)
            except Refusal as refusal:
                logger.warning(refusal.message, extra={"mirror": mirror.name})

    runtime.every(0, lambda: in_mirrors(PACK_EVERY_S, pack))
    runtime.every(EVERY_S, lambda: in_mirrors(FIRST_AFTER_S, lambda mirror: tidy(mirror, datetime.now(UTC))))
    if days := Retention().keep_logs_days:
        runtime.every(EVERY_S, lambda: forget_idle(runtime.db, datetime.now(UTC) - timedelta(days)))


async def pack(mirror: Path) -> None:
    """Joins small files, which each take a block of the disk. No object goes, and large packs stay put."""
    if len([*mirror.glob("objects/pack/pack-*.pack")]) > PACKS_TOLERATED:
        await git(mirror, "repack", "-d", "-n", "--quiet", "--geometric=4")
        await git(mirror, "pack-refs", "--all")


async def tidy(mirror: Path, now: datetime) -> None:
    """The origin's branches, what was pushed, and each ticket's last checkpoint have refs that stay."""
    # What a crash left, such as a bundle of the whole repository.
    for scratch in (each for pattern in _SCRATCH for each in mirror.glob(pattern)):
        with suppress(FileNotFoundError):
            if scratch.stat().st_mtime < (now - SCRATCH_KEPT).timestamp():
                await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
                scratch.unlink()
    refs = (await git(mirror, "for-each-ref", "--format=%(refname)", "refs/kept")).decode().split()
    old = [ref for ref in refs if ref < kept_on(now - COMMITS_KEPT)]
    collected = mirror / "collected"
    if old or not collected.exists() or collected.stat().st_mtime < (now - COLLECT_EVERY).timestamp():
        # The objects go a round later than their refs, since a backup may have read those a moment ago.
        # Garbage waits in a pack of its own, where `pack` does not make it young again.
        await git(mirror, "gc", "--quiet", "--cruft")
        collected.touch()
    if old:
        await git(mirror, "update-ref", "--stdin", feed="".join(f"delete {ref}\n" for ref in old).encode())


async def forget_idle(db: Database, before: datetime) -> None:
    table = store.table
    needed = {each.run_id for each in await table.all(db, table.c.state == PULL_REQUEST_STATE_OPEN)}
    for session in await db.execute(_IDLE, {"before": before}):
        if session.id not in needed:
            await _forget(db, session.id, session.last_number)


async def _forget(db: Database, session_id: str, last_number: int) -> None:
    async with db.transaction() as tx:
        if not (await tx.execute(_STILL_IDLE, {"id": session_id, "number": last_number})).all():
            return
        runs = await log.sessions.all(tx, log.sessions.c.id == session_id, log.IS_RUN)
        if not (runs and (await load(tx, session_id)).having(OUTCOME_WAITING)):
            await log.erase(tx, [session_id])
