"""Ways to hold a command's input and output in bounded memory."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Self, TypeVar

# A client that is still writing when its call ends may see a failure in place of the result.
UNREAD_INPUT_GRACE_S = 5

T = TypeVar("T")
Sink = Callable[[bytes], Awaitable[None]]


class InputLost(Exception):
    """The caller left before the end of a command's input."""


class Excerpt:
    """The start and the end of a stream."""

    def __init__(self, head_bytes: int, tail_bytes: int) -> None:
        self._head_bytes = head_bytes
        self._tail_bytes = tail_bytes
        self._head = bytearray()
        self._tail = bytearray()
        self.total_bytes = 0

    async def write(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        room = self._head_bytes - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: max(0, len(self._tail) - self._tail_bytes)]

    def parts(self) -> tuple[bytes, bytes]:
        """The second is empty unless the middle was lost."""
        if self.total_bytes <= self._head_bytes + self._tail_bytes:
            return bytes(self._head + self._tail), b""
        return bytes(self._head), bytes(self._tail)


class Conduit(Generic[T]):
    """Chunks from one writer to one reader. The writer waits for the reader, unless either has left."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[T | InputLost | None] = asyncio.Queue(2)
        self._abandoned = False

    async def write(self, chunk: T | None) -> None:
        """None is the end."""
        if not self._abandoned:
            await self._queue.put(chunk)

    def abandon(self) -> None:
        """The reader leaves, and what is written from now on is dropped."""
        self._abandoned = True
        while not self._queue.empty():
            self._queue.get_nowait()

    def cut(self) -> None:
        """The writer leaves before the end."""
        self.abandon()
        self._queue.put_nowait(InputLost())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        item = await self._queue.get()
        if item is None or isinstance(item, InputLost):
            raise item or StopAsyncIteration
        return item
