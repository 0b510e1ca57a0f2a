"""Group commit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from tallyworks.core.database import is_outage
from tallyworks.core.runtime import Runtime

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 200


class Batches(Generic[Item, Result]):
    """One statement at a time for each project. What queues while it runs goes into the next: no timer."""

    def __init__(
        self, runtime: Runtime, run: Callable[[str, list[Item]], Awaitable[Sequence[Result]]]
    ) -> None:
        self._spawn = runtime.spawn
        self._run = run
        self._queues: dict[str, list[tuple[Item, asyncio.Future[Result]]]] = {}

    def submit(self, project_id: str, item: Item) -> asyncio.Future[Result]:
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        if project_id not in self._queues:
            self._queues[project_id] = []
            self._spawn(self._drain(project_id))
        self._queues[project_id].append((item, result))
        return result

    async def _drain(self, project_id: str) -> None:
        queue = self._queues[project_id]
        while batch := queue[:MAX_BATCH]:
            del queue[:MAX_BATCH]
            await self._commit(project_id, batch)
        del self._queues[project_id]

    async def _commit(self, project_id: str, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._run(project_id, [item for item, _ in batch])
        except Exception as error:
            for entry in batch:
                # One bad item must not fail its neighbours.
                if len(batch) > 1 and not is_outage(error):
                    await self._commit(project_id, [entry])
                elif not entry[1].done():
                    entry[1].set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
