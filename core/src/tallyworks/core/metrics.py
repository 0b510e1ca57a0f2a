"""A process's Prometheus metrics. What the database knows is read at each scrape, and costs work nothing."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from tallyworks.core.bus import Bus
from tallyworks.core.database import Database, is_outage

log = logging.getLogger(__name__)

READ_TIMEOUT_S = 4
_WAITING = sa.text("SELECT count(*) AS events, min(position) AS oldest FROM outbox")

Reader = Callable[[], AsyncIterator[Metric]]


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tallyworks_{name}", meaning, value)


class Reading(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


class Metrics:
    def __init__(self, db: Database, bus: Bus) -> None:
        self.registry = CollectorRegistry()
        self.readers: list[Reader] = [self._outbox]
        self._db = db
        self._bus = bus
        self._oldest: tuple[int | None, float] = (None, 0)
        ProcessCollector(registry=self.registry)

    async def scrape(self) -> bytes:
        reading, answered = Reading(self.registry.collect()), True
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                for read in self.readers:
                    reading += [metric async for metric in read()]
        except Exception as error:
            answered = False
            log.warning("Metrics could not be read: %r", error, exc_info=not is_outage(error))
        reading.append(gauge("postgres_up", "Whether the database answered this scrape.", answered))
        reading.append(gauge("nats_up", "Whether the bus is connected.", self._bus.nats.is_connected))
        return generate_latest(reading)

    async def _outbox(self) -> AsyncIterator[Metric]:
        waiting = (await self._db.execute(_WAITING)).one()
        oldest, now = waiting.oldest, time.monotonic()
        if oldest is None or oldest != self._oldest[0]:
            self._oldest = (oldest, now)
        yield gauge("outbox_events", "Committed events that are not published yet.", waiting.events)
        yield gauge("outbox_lag_seconds", "Since a scrape first saw the oldest.", now - self._oldest[1])
