"""Times the back end that the environment chooses: `TALLYWORKS_SANDBOX=docker python bench/sandboxes.py`."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from tallyworks.broker.backend import Job
from tallyworks.broker.choice import choose
from tallyworks.broker.doctor import TRIAL
from tallyworks.broker.spec import DEFAULTS
from tallyworks.core.names import new_id
from tallyworks.v1.broker_pb2 import ENDING_EXITED, Command


async def median_ms(times: int, work: Callable[[], Awaitable[object]]) -> float:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        await work()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken) * 1000


async def main(folder: Path) -> None:
    backend = choose(folder, new_id())

    async def drop(chunk: bytes) -> None:
        pass

    async def run(script: str, feed: AsyncIterator[bytes] | None = None, *, setup: bool = False) -> None:
        result = await backend.run(TRIAL.id, Job(Command(script=script), 120, drop, input=feed, setup=setup))
        assert (result.ending, result.exit_code) == (ENDING_EXITED, 0)

    async def large() -> AsyncIterator[bytes]:
        for _ in range(200):
            yield bytes(256 * 1024)

    async def life() -> None:
        await backend.start(TRIAL, DEFAULTS)
        await backend.remove(TRIAL.id)

    try:
        print(f"start and remove  {await median_ms(7, life):8.1f} ms")
        await backend.start(TRIAL, DEFAULTS)
        print(f"a command         {await median_ms(200, lambda: run('true')):8.1f} ms")
        print(f"a setup phase     {await median_ms(5, lambda: run('true', setup=True)):8.1f} ms")
        print(f"50 MiB in         {await median_ms(3, lambda: run('cat >file', large())):8.1f} ms")
        print(f"50 MiB out        {await median_ms(3, lambda: run('cat file')):8.1f} ms")
        print(f"load average      {os.getloadavg()[0]:8.1f}")
    finally:
        await backend.remove(TRIAL.id)
        await backend.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tallyworks-bench-") as scratch:
        asyncio.run(main(Path(scratch)))
