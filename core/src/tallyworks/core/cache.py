"""A per-process cache for answers that events invalidate."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    """Concurrent misses share one load, and failures are not kept.

    The lifetime bounds how stale an entry can be when an invalidating event is missed.
    """

    def __init__(self, lifetime_s: float = 30, max_entries: int = 10_000) -> None:
        self._lifetime_s = lifetime_s
        self._max_entries = max_entries
        self._entries: dict[Hashable, tuple[float, asyncio.Future[V]]] = {}

    async def get(self, key: Hashable, load: Callable[[], Awaitable[V]]) -> V:
        entry = self._entries.get(key)
        if entry is None or entry[0] < time.monotonic() or _failed(entry[1]):
            entry = self._keep(key, asyncio.ensure_future(load()))
        return await asyncio.shield(entry[1])

    def put(self, key: Hashable, value: V) -> None:
        self._keep(key, asyncio.Future())[1].set_result(value)

    def _keep(self, key: Hashable, load: asyncio.Future[V]) -> tuple[float, asyncio.Future[V]]:
        if len(self._entries) >= self._max_entries:
            del self._entries[next(iter(self._entries))]
        entry = self._entries[key] = (time.monotonic() + self._lifetime_s, load)
        return entry

    def clear(self) -> None:
        self._entries.clear()


def _failed(load: asyncio.Future[V]) -> bool:
    return load.done() and (load.cancelled() or load.exception() is not None)
