"""The broker's side of `lane.sh`."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from tallyworks.broker.backend import KILL_GRACE_S, Job, preamble
from tallyworks.broker.streams import Sink

SCRIPT = Path(__file__).with_name("lane.sh").read_text()
OUTPUT, ERRORS = 1, 2
PIECE_BYTES = 1024 * 1024
MAX_LINE_BYTES = 4096
REUSE_WAIT_S = 1


class Closed(Exception):
    """What was at the other end has died."""


class Wire(ABC):
    """The standard streams of a process in a container."""

    def __init__(self) -> None:
        self.unread: defaultdict[int, bytes] = defaultdict(bytes)

    @abstractmethod
    async def send(self, data: bytes) -> None: ...

    @abstractmethod
    async def receive(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def line(self, after: bytes = b"") -> bytes:
        """The rest of the next line of output that holds `after`. What comes before is dropped."""
        while True:
            output = self.unread[OUTPUT]
            if (start := output.find(after)) >= 0 and b"\n" in output[start:]:
                line, _, self.unread[OUTPUT] = output[start + len(after) :].partition(b"\n")
                return line
            for number, unread in self.unread.items():
                self.unread[number] = unread[-MAX_LINE_BYTES:]
            await self.receive()


def before_mark(data: bytes, mark: bytes) -> int:
    """How much of the data cannot be part of the mark, whose first byte occurs in it only once."""
    if (found := data.find(mark)) >= 0:
        return found
    last = data.rfind(mark[:1], -len(mark))
    return last if last >= 0 and mark.startswith(data[last:]) else len(data)


def new_label() -> str:
    """Marks a command's processes for `init.sh`. It is a number, larger than any real limit."""
    return str(2**60 + secrets.randbits(60))


class Turn:
    """One command on a lane."""

    def __init__(self, lane: Wire, job: Job) -> None:
        self.lane = lane
        self.mark = f"~{secrets.token_hex(12)}"
        # Unlike the mark, it is in the command's environment, and so may be in its output.
        self.label = new_label()
        self.pid = 0
        self._job = job
        self._script = b"cd /project; " + preamble(job.command) + (b"" if job.input else b"; exec </dev/null")
        self._fed = False

    async def begin(self) -> None:
        """Starts a shell, which waits for its script."""
        header = f"{self.mark} {self.label} {len(self._script)} {int(bool(self._job.errors))}\n"
        await self.lane.send(header.encode())
        self.lane.unread.clear()
        self.pid = (_numbers(await self.lane.line(self.mark.encode()), 1))[0]

    async def feed(self) -> None:
        with suppress(Closed):
            await self._send(self._script)
            if self._job.input:
                async for chunk in self._job.input:
                    if isinstance(chunk, bytes):
                        await self._send(chunk)
            await self.lane.send(b"0\n")
            self._fed = True

    async def withdraw(self) -> bool:
        """Lets the shell end without a script. Returns whether it did."""
        with suppress(Closed, TimeoutError):
            async with asyncio.timeout(KILL_GRACE_S):
                await self.lane.send(b"0\n")
                await self.lane.line(self.mark.encode())
                self._fed = True
        return self._fed

    async def _send(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            await self.lane.send(b"%d\n%b" % (len(piece), piece))

    async def finish(self) -> tuple[int, bool]:
        """Passes the output on. Returns the exit code, and whether anything was killed for memory."""
        mark, unread = self.mark.encode(), self.lane.unread
        sinks: dict[int, Sink] = {OUTPUT: self._job.output}
        if self._job.errors:
            sinks[ERRORS] = self._job.errors
        while True:
            for number, sink in list(sinks.items()):
                if safe := before_mark(unread[number], mark):
                    chunk, unread[number] = unread[number][:safe], unread[number][safe:]
                    await sink(chunk)
                if unread[number].startswith(mark):
                    del sinks[number]
            if not sinks:
                code, memory_kills = _numbers(await self.lane.line(mark), 2)
                return code % 256, memory_kills > 0
            for number in unread.keys() - sinks.keys():
                unread[number] = unread[number][:MAX_LINE_BYTES]
            await self.lane.receive()

    async def release(self) -> bool:
        """Whether the lane can take another command."""
        if self._fed:
            with suppress(Closed, TimeoutError):
                async with asyncio.timeout(REUSE_WAIT_S):
                    await self.lane.send(b"\n")
                    await self.lane.line(self.mark.encode())
                    return True
        return False


def _numbers(line: bytes, count: int) -> list[int]:
    words = line.split()
    if len(words) != count or not all(word.isdigit() and len(word) < 10 for word in words):
        raise Closed
    return [int(word) for word in words]
