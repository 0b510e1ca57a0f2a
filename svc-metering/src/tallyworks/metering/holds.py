"""Holds: taken before a request leaves, kept alive while it runs, and ended exactly once."""

import asyncio
import logging
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from cachetools import LRUCache

from tallyworks.core.database import is_outage
from tallyworks.core.runtime import Runtime
from tallyworks.metering import budgets, ledger
from tallyworks.metering.batching import Batches
from tallyworks.v1 import metering_pb2 as pb

log = logging.getLogger(__name__)

RETRY_S = 0.25
RECENT_COUNTS = 2000
LIFETIMES = {"answer": timedelta(hours=23), "reasoning": timedelta(hours=23), "count": timedelta(days=14)}

# A locked hold is being settled.
_RENEW = """
    UPDATE holds SET lease_until = now() + $2::interval
    WHERE id IN (SELECT id FROM holds WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED)
"""
# After the database itself was down, the holders get the time of one lease to come back.
_LAPSED = """
    SELECT draft FROM holds
    WHERE lease_until < now() AND id <> ALL ($1) AND pg_postmaster_start_time() < now() - $2::interval
"""
# It waits for no row, so it cannot deadlock with a settlement.
_DISPLACE = """
    DELETE FROM memos WHERE ctid = ANY (ARRAY(
        SELECT earlier.ctid FROM unnest($1::text[], $2::bigint[]) latest (series, place), LATERAL (
            SELECT ctid FROM memos WHERE series = latest.series AND place < latest.place
            FOR UPDATE SKIP LOCKED
        ) earlier
    ))
"""
_IN_SERIES = re.compile(r"(.+)#([0-9]{1,18})")


def position(project_id: str, call_id: str) -> tuple[str | None, int | None]:
    """The series and the place in it that an id names, if it does."""
    named = _IN_SERIES.fullmatch(call_id)
    return (f"{project_id}/{named[1]}", int(named[2])) if named else (None, None)


class Verdict(StrEnum):
    HELD = "held"
    SHORT = "short"
    NO_BUDGET = "no_budget"
    RUNNING = "running"
    ANSWERED = "answered"


class Standing(NamedTuple):
    """The answer to a request for a hold, with the blocking budgets that were tightest at that moment."""

    verdict: str
    unspent_micros: int
    poorest: str
    # Whether the poorest is already marked as stopping calls.
    marked: bool
    unheld_micros: int
    busiest: str


class Settlement(NamedTuple):
    hold_id: str
    row: pb.Call | None
    memos: Mapping[str, bytes]
    call_id: str = ""


class Memo(NamedTuple):
    project_id: str
    key: str
    value: bytes
    expires_at: datetime
    series: str | None
    place: int | None


class Holds:
    def __init__(self, runtime: Runtime, lease_s: float) -> None:
        self.noticed = asyncio.Event()
        self._runtime = runtime
        self._fetch = runtime.db.hot_path.fetch
        self._lease = timedelta(seconds=lease_s)
        self._mine: set[str] = set()
        self._holding = Batches(runtime, self._hold_all)
        self._settling = Batches(runtime, self._settle_all)
        self._recent_counts: LRUCache[tuple[str, str], bytes] = LRUCache(RECENT_COUNTS)
        self._watchers: dict[str, set[asyncio.Event]] = {}
        # The series and place of each answer that has yet to displace those before it.
        self._answered: list[tuple[str, int | None]] = []

    def start_upkeep(self) -> None:
        lease_s = self._lease.total_seconds()
        self._runtime.every(lease_s / 4, self._renew)
        self._runtime.every(lease_s / 5, self.sweep)
        self._runtime.every(600, lambda: self._fetch("DELETE FROM memos WHERE expires_at < now()"))
        self._runtime.every(lease_s / 2, self._displace)

    async def hold(self, draft: pb.Call) -> Standing:
        """Asks to hold what the draft says. It becomes the ledger's row if this process is lost."""
        self._mine.add(draft.id)
        try:
            standing = await self._holding.submit(draft.project_id, draft)
        except Exception as error:
            if is_outage(error):
                # It may have committed, and no request will follow it.
                self._runtime.spawn(self.settle(draft.project_id, Settlement(draft.id, None, {})))
            else:
                self._mine.discard(draft.id)
            raise
        if standing.verdict != Verdict.HELD:
            self._mine.discard(draft.id)
        return standing

    async def _hold_all(self, project_id: str, drafts: list[pb.Call]) -> list[Standing]:
        requests = [
            {
                "id": draft.id,
                "workspace_id": draft.workspace_id,
                "project_id": project_id,
                "call_id": draft.call_id,
                "subjects": budgets.covering(draft),
                "held_micros": None if draft.cost_source == pb.COST_SOURCE_UNKNOWN else draft.held_micros,
                "draft": draft.SerializeToString(),
                "series": series,
                "place": place,
            }
            for draft in drafts
            for series, place in [position(project_id, draft.call_id)]
        ]
        rows = await self._fetch("SELECT * FROM hold($1, $2, $3)", project_id, requests, self._lease)
        return [Standing(*row) for row in rows]

    async def settle(self, project_id: str, settlement: Settlement) -> None:
        """Returns once the row is committed, however long the database is away."""
        try:
            while True:
                try:
                    await self._settling.submit(project_id, settlement)
                    return
                except Exception as error:
                    if not is_outage(error):
                        raise
                await asyncio.sleep(RETRY_S)
        finally:
            self._mine.discard(settlement.hold_id)

    async def _settle_all(self, project_id: str, settlements: list[Settlement]) -> list[None]:
        now = datetime.now(UTC)
        ids = [each.hold_id for each in settlements]
        rows = [ledger.values(each.row) | {"settled_at": now} for each in settlements if each.row]
        memos = [
            Memo(project_id, key, value, now + LIFETIMES[key.partition(":")[0]], *place)
            for each in settlements
            for place in [position(project_id, each.call_id)]
            for key, value in each.memos.items()
        ]
        ((noticed,),) = await self._fetch("SELECT settle($1, $2, $3, $4)", project_id, ids, rows, memos)
        for memo in memos:
            if memo.key.startswith("count:"):
                self._recent_counts[project_id, memo.key] = memo.value
            elif memo.series and memo.key.startswith("answer:"):
                self._answered.append((memo.series, memo.place))
        if noticed:
            self.noticed.set()
        for watcher in self._watchers.pop(project_id, ()):
            watcher.set()
        return [None] * len(settlements)

    async def next_settlement(self, project_id: str, timeout_s: float) -> None:
        """Waits for one in this process. Those of other replicas are found by asking again."""
        watcher = asyncio.Event()
        timer = asyncio.get_running_loop().call_later(timeout_s, watcher.set)
        watchers = self._watchers.setdefault(project_id, set())
        watchers.add(watcher)
        try:
            await watcher.wait()
        finally:
            timer.cancel()
            watchers.discard(watcher)

    async def recall(self, project_id: str, keys: list[str]) -> dict[str, bytes]:
        statement = "SELECT key, value FROM memos WHERE project_id = $1 AND key = ANY ($2)"
        return {row[0]: row[1] for row in await self._fetch(statement, project_id, keys)} if keys else {}

    async def counts(self, project_id: str, keys: list[str]) -> dict[str, int]:
        """Any one of them gives a sound bound, so one that this process has stored saves the look-up."""
        recent = {key: value for key in keys if (value := self._recent_counts.get((project_id, key)))}
        return {key: int(value) for key, value in (recent or await self.recall(project_id, keys)).items()}

    async def is_held(self, project_id: str, call_id: str) -> bool:
        statement = "SELECT FROM holds WHERE project_id = $1 AND call_id = $2"
        return bool(await self._fetch(statement, project_id, call_id))

    async def _displace(self) -> None:
        """Deletes what the earlier calls of each series left. After a crash, its next answer does."""
        answered, self._answered = self._answered, []
        if answered:
            await self._fetch(_DISPLACE, *zip(*answered, strict=True))

    async def _renew(self) -> None:
        if self._mine:
            await self._fetch(_RENEW, list(self._mine), self._lease)

    async def sweep(self) -> None:
        """Settles the holds of lost processes at their full amount."""
        drafts = [
            pb.Call.FromString(row[0]) for row in await self._fetch(_LAPSED, [*self._mine], self._lease)
        ]
        if drafts:
            log.warning("Settling lapsed holds as unconfirmed", extra={"holds": len(drafts)})
        await asyncio.gather(*(self.settle(row.project_id, Settlement(row.id, row, {})) for row in drafts))
