"""Workers that fold a job's log and carry out its next step, under a lease.

A step commits its intent, acts outside any transaction, and commits the result. It may be cut off anywhere,
by a crash or a stop, and is then run again from the log.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple
from datetime import UTC, datetime, timedelta
from typing import Protocol

import sqlalchemy as sa
from google.protobuf.message import Message

from tallyworks.core import telemetry
from tallyworks.core.database import Database, Queries, Transaction, is_outage
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import as_refusal
from tallyworks.core.runtime import Runtime
from tallyworks.execution import log, observing
from tallyworks.execution.log import Behind, Lease, LeaseLost
from tallyworks.v1.announcements_pb2 import JobWoken
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_RUNNER, Actor, Scope
from tallyworks.v1.execution_pb2 import Session
from tallyworks.v1.log_pb2 import RetryScheduled, SessionEvent

logger = logging.getLogger(__name__)

MAX_JOBS = 500
RETRY_S = 0.5
# A runner may be away for days.
RUNNER_RETRY_S = 3
# Events that wake no other job are only shown to people. They go out together, and not in the step's way.
PROGRESS_DELAY_S = 0.05
# A job that fails even at failing is left alone for a while.
FAILURES_BEFORE_A_PAUSE = 5
PAUSE = timedelta(minutes=10)

_HELD = "session_id = :session_id AND ticket_id = :ticket_id AND epoch = :epoch"
_CONFIRM = sa.text(f"SELECT true FROM jobs WHERE {_HELD} FOR SHARE")
# A write of ours that we lost sight of has either committed when this returns, or will be refused.
_FENCE = sa.text(f"UPDATE jobs SET wakes = wakes + 1 WHERE {_HELD} RETURNING wakes")
_LEFT = sa.text(f"SELECT lease_until - now() FROM jobs WHERE {_HELD}")
_RELEASE = sa.text(f"""
    UPDATE jobs SET epoch = epoch + 1, due_at = :due_at, lease_until = '-infinity', area = ''
    WHERE {_HELD} AND wakes = :wakes
""")
_RENEW = sa.text(f"UPDATE jobs SET lease_until = now() + CAST(:lease AS interval) WHERE {_HELD}")
# A statement that waited for one row while it held others could deadlock with an append.
_RENEW_UNLOCKED = sa.text("""
    UPDATE jobs SET lease_until = now() + CAST(:lease AS interval) WHERE (session_id, ticket_id, epoch) IN (
        SELECT session_id, ticket_id, epoch FROM jobs JOIN unnest(
            CAST(:session_ids AS text[]), CAST(:ticket_ids AS text[]), CAST(:epochs AS bigint[])
        ) AS held (session_id, ticket_id, epoch) USING (session_id, ticket_id, epoch)
        FOR UPDATE OF jobs SKIP LOCKED
    ) RETURNING session_id, ticket_id, epoch
""")
_CLAIM = sa.text("""
    UPDATE jobs SET epoch = epoch + 1, lease_until = now() + CAST(:lease AS interval), area = ''
    WHERE (session_id, ticket_id) IN (
        SELECT session_id, ticket_id FROM jobs WHERE due_at <= now() AND lease_until < now()
        ORDER BY due_at LIMIT :room FOR UPDATE SKIP LOCKED
    ) RETURNING session_id, ticket_id, epoch
""")
_ENTER = sa.text(f"""
    UPDATE jobs SET area = CASE WHEN :ceiling > (
        SELECT count(*) FROM jobs
        WHERE session_id = :session_id AND ticket_id <> :ticket_id AND area = :area AND lease_until > now()
    ) THEN :area ELSE '' END
    WHERE {_HELD} RETURNING area
""")


class Rest(Exception):
    """There is nothing to do until an event arrives, or until a time. A resting job holds no worker."""

    def __init__(self, until: datetime | None = None) -> None:
        self.until = until


class Outage(Refusal):
    """A passing failure outside the platform, which is retried after minutes and not at once."""


class Program(Protocol):
    def apply(self, event: SessionEvent) -> None: ...

    async def step(self) -> None: ...

    async def fail(self, refusal: Refusal) -> None:
        """Records what a step raised, so that the next step winds the work down."""


class Job:
    def __init__(
        self, db: Database, session: Session, lease: Lease, make: Callable[["Job"], Program]
    ) -> None:
        self.db = db
        self.session = session
        self.lease = lease
        self.scope = Scope()
        self.scope.CopyFrom(session.scope)
        self.scope.MergeFrom(Scope(session_id=session.id, ticket_id=lease.ticket_id))
        self._seen = 0
        self._wakes = 0
        self._stale = True
        self._area = ""
        # If the last event says so, so that a long wait is logged once.
        self._waits_because = ""
        self._step: asyncio.Timeout | None = None
        self._program = make(self)

    async def record(self, *bodies: Message, actor: Actor = log.PLATFORM, if_current: bool = False) -> None:
        """Commits events and folds them. With `if_current`, only if nothing has arrived unread."""
        ticket_id = self.lease.ticket_id
        new = [
            each if isinstance(each, SessionEvent) else log.event(each, ticket_id, actor) for each in bodies
        ]
        while True:
            try:
                await self._write(new)
                break
            except Behind:
                if if_current:
                    raise
                await self._catch_up()
        asyncio.get_running_loop().call_later(PROGRESS_DELAY_S, self.db.outbox_written.set)
        self._fold([each for each in new if ticket_id in log.readers(each)])

    async def _write(self, new: list[SessionEvent]) -> None:
        writer = log.Writer(self.lease.ticket_id, self.lease.epoch, self._wakes)
        if log.concerns_others(new, writer):
            async with self.db.transaction() as tx:
                await log.append(tx, self.session, new, writer)
        else:
            await log.insert(self.db.hot_path, self.session, new, writer)

    async def confirm(self, within: Queries | None = None) -> None:
        """Raises unless the lease still stands."""
        if not (await (within or self.db).execute(_CONFIRM, vars(self.lease))).scalar():
            raise LeaseLost

    async def lease_left_s(self) -> float:
        """The timeout for a call that would do harm if a frozen worker made it after its successor's."""
        asked_at = time.monotonic()
        left: timedelta | None = (await self.db.execute(_LEFT, vars(self.lease))).scalar()
        if left is None:
            raise LeaseLost
        return left.total_seconds() - (time.monotonic() - asked_at)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """For a change beside the log. No other worker can take the job until it has ended."""
        async with self.db.transaction() as tx:
            await self.confirm(tx)
            yield tx

    async def enter(self, area: str, ceiling: int) -> None:
        """Takes one of the session's places in an area. If all are taken, the step begins again shortly."""
        if area != self._area:
            async with self.db.transaction() as tx:
                await log.session_of(tx, self.scope, lock=True)
                entered = await tx.execute(_ENTER, vars(self.lease) | {"area": area, "ceiling": ceiling})
            self._area = entered.scalar() or ""
            if not self._area:
                # To rest would mean folding the whole log again at each try.
                await asyncio.sleep(RETRY_S)
                raise Behind

    def wake(self, urgent: bool) -> None:
        self._stale = True
        if urgent and self._step and not self._step.expired():
            self._step.reschedule(0)

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                try:
                    await self._one_step()
                except Rest as rest:
                    if await self._release(rest.until):
                        return
                except Refusal as refusal:
                    if refusal.code == ERROR_CODE_NO_RUNNER and refusal.message != self._waits_because:
                        await self._catch_up()
                        await self.record(RetryScheduled(reason=refusal.message))
                    if refusal.passing and not isinstance(refusal, Outage):
                        raise
                    failures += not isinstance(refusal, Outage)
                    await self._catch_up()
                    await self._program.fail(refusal)
                    if failures >= FAILURES_BEFORE_A_PAUSE and await self._release(datetime.now(UTC) + PAUSE):
                        return
            except LeaseLost:
                return
            except Exception as error:
                cause = as_refusal(error)
                logger.warning("A step will be tried again: %s", cause, extra=vars(self.lease))
                self._stale = True
                await asyncio.sleep(RUNNER_RETRY_S if cause.code == ERROR_CODE_NO_RUNNER else RETRY_S)

    async def _one_step(self) -> None:
        with telemetry.span("step"), observing.STEP_SECONDS.time():
            try:
                async with asyncio.timeout(None) as self._step:
                    if self._stale:
                        await self._catch_up()
                    await self._program.step()
            except (Rest, LeaseLost):
                raise
            except Exception as error:
                interrupted = self._step is not None and self._step.expired()
                if not interrupted and not isinstance(error, Behind | log.AlreadyLogged):
                    raise as_refusal(error) from None
                self._stale = True
            finally:
                self._step = None

    async def _catch_up(self) -> None:
        self._stale = False
        wakes: int | None = (await self.db.execute(_FENCE, vars(self.lease))).scalar()
        if wakes is None:
            raise LeaseLost
        self._fold(
            await log.read(self.db, self.session.id, log.read_by(self.lease.ticket_id), after=self._seen)
        )
        self._wakes = wakes

    def _fold(self, new: list[SessionEvent]) -> None:
        for each in new:
            self._program.apply(each)
            self._seen = each.number
            self._waits_because = each.retry_scheduled.reason

    async def _release(self, until: datetime | None) -> bool:
        """Fails if an event has arrived unread."""
        self._stale = True
        released = await self.db.execute(_RELEASE, vars(self.lease) | {"due_at": until, "wakes": self._wakes})
        return released.rowcount == 1


class Workers:
    """The jobs that this process holds."""

    def __init__(self, runtime: Runtime, lease_s: float, make: Callable[[Job], Program]) -> None:
        self._runtime = runtime
        self._db = runtime.db
        self._lease = timedelta(seconds=lease_s)
        self._make = make
        self._tasks: dict[Lease, asyncio.Task[None]] = {}
        self._jobs: dict[tuple[str, str], Job] = {}
        self._due = asyncio.Event()

    async def start(self) -> None:
        observing.start(self._runtime)
        await self._runtime.bus.listen(JobWoken, self._woken)
        self._runtime.every(RETRY_S, self._claim_forever)
        self._runtime.every(
            self._lease.total_seconds() / 5, lambda: self._renew(list(self._tasks), self._lease)
        )
        self._runtime.cleanup.push_async_callback(self._hand_over)

    def _woken(self, event: JobWoken) -> None:
        if job := self._jobs.get((event.session_id, event.ticket_id)):
            job.wake(event.urgent)
        self._due.set()

    async def _claim_forever(self) -> None:
        while True:
            self._due.clear()
            for row in await self._db.execute(_CLAIM, {"lease": self._lease, "room": self._room}):
                lease = Lease(row.session_id, row.ticket_id, row.epoch)
                self._tasks[lease] = self._runtime.spawn(self._work(lease))
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._due.wait()

    @property
    def _room(self) -> int:
        return max(MAX_JOBS - len(self._tasks), 0) if self._lease else 0

    async def _work(self, lease: Lease) -> None:
        key = (lease.session_id, lease.ticket_id)
        job = None
        try:
            session = await log.sessions.get(self._db, log.sessions.c.id == lease.session_id)
            job = self._jobs[key] = Job(self._db, session, lease, self._make)
            with telemetry.resumed(session.traceparent):
                await job.run()
        finally:
            del self._tasks[lease]
            if job and self._jobs.get(key) is job:
                del self._jobs[key]

    async def _renew(self, leases: list[Lease], duration: timedelta) -> None:
        if not leases:
            return
        names = ("session_ids", "ticket_ids", "epochs")
        columns: dict[str, object] = dict(zip(names, zip(*map(astuple, leases), strict=True), strict=True))
        rows = await self._db.execute(_RENEW_UNLOCKED, columns | {"lease": duration})
        for lease in set(leases) - {Lease(**row) for row in rows.mappings()}:
            renewed = await self._db.execute(_RENEW, vars(lease) | {"lease": duration})
            if not renewed.rowcount and lease in self._tasks:
                self._tasks[lease].cancel()

    async def _hand_over(self) -> None:
        """Lets the next process go on at once, where after a crash it would wait for the leases to lapse."""
        self._lease = timedelta()
        held = dict(self._tasks)
        for task in held.values():
            task.cancel()
        await asyncio.gather(*held.values(), return_exceptions=True)
        try:
            await self._renew(list(held), self._lease)
        except Exception as error:
            if not is_outage(error):
                raise
