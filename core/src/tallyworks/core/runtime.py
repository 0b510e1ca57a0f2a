"""The life of one service process."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import pydantic
import uvloop

from tallyworks.core import outbox, telemetry
from tallyworks.core.bus import Bus
from tallyworks.core.database import Database, is_outage
from tallyworks.core.metrics import Metrics
from tallyworks.core.migrations import NewerDatabase, migrate
from tallyworks.core.rpc.client import Channel
from tallyworks.core.rpc.server import serving
from tallyworks.core.settings import Settings

log = logging.getLogger(__name__)

CANCEL_AGAIN_S = 3

T = TypeVar("T")
Start = Callable[["Runtime"], Awaitable[None]]


class Runtime:
    """What a service's `start` function builds on. Whatever is put on `cleanup` ends in reverse order."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.db = Database(settings.database_url.get_secret_value(), name)
        self.bus = Bus()
        self.metrics = Metrics(self.db, self.bus)
        # From the end of its start until it is told to stop.
        self.serving = False
        self.cleanup = AsyncExitStack()
        self._tasks: set[asyncio.Task[Any]] = set()

    def client(self, stub: Callable[[Any], T], service: str) -> T:
        channel = Channel(self.settings, service)
        self.cleanup.push_async_callback(channel.close)
        return stub(channel)

    async def serve(self, *servicers: object) -> None:
        address = self.settings.listen_address or self.settings.address_of(self.name)
        await self.cleanup.enter_async_context(serving(self.settings, address, *servicers))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs in the background until it ends or the service stops. A failure is logged."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def every(self, pause_s: float, work: Callable[[], Awaitable[object]]) -> None:
        """Runs now, and again after each pause, whether it ended well or not."""

        async def repeat() -> None:
            while True:
                try:
                    await work()
                except Exception as error:
                    log.warning("Background work failed: %r", error, exc_info=not is_outage(error))
                await asyncio.sleep(pause_s)

        self.spawn(repeat())

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("Background work failed", exc_info=task.exception())

    async def stop_tasks(self) -> None:
        # Python 3.11's `wait_for`, which nats-py uses, drops a cancellation that arrives with its result.
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=CANCEL_AGAIN_S)


@asynccontextmanager
async def running(name: str, settings: Settings, start: Start) -> AsyncIterator[Runtime]:
    """Waits for the database and the bus, migrates, and starts the service."""
    runtime = Runtime(name, settings)
    async with runtime.cleanup as cleanup:
        cleanup.push_async_callback(runtime.db.close)
        if settings.probe_address:
            # Imported late: a local installation has no use for a second HTTP server.
            from tallyworks.core import probes

            await cleanup.enter_async_context(probes.answering(runtime, settings.probe_address))
        await _migrate_when_reachable(runtime.db)
        await runtime.bus.connect(settings.nats_url.get_secret_value())
        cleanup.push_async_callback(runtime.bus.close)
        cleanup.push_async_callback(runtime.stop_tasks)
        runtime.every(0.5, lambda: outbox.relay(runtime.db, runtime.bus))
        await start(runtime)
        runtime.serving = True
        try:
            yield runtime
        finally:
            runtime.serving = False
            # A load balancer takes a moment to notice, and sends new requests until then.
            await asyncio.sleep(settings.drain_delay_s)


async def _migrate_when_reachable(db: Database) -> None:
    while True:
        try:
            return await migrate(db)
        except Exception as error:
            if not is_outage(error):
                raise
            log.info("Waiting for PostgreSQL")
            await asyncio.sleep(0.3)


def run(name: str, start: Start) -> None:
    """Runs a service until SIGTERM or SIGINT."""

    async def main(settings: Settings) -> None:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        async with running(name, settings, start):
            # What start-up made lives for good, so the collector need not walk it again.
            gc.freeze()
            log.info("Started", extra={"service": name})
            await asyncio.Future()

    traces = telemetry.configure(name)
    try:
        uvloop.run(main(Settings()))
    except asyncio.CancelledError:
        log.info("Stopped", extra={"service": name})
    except NewerDatabase as error:
        sys.exit(str(error))
    except pydantic.ValidationError as error:
        problems = (f"TALLYWORKS_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        sys.exit("\n".join(problems))
    finally:
        traces.shutdown()
