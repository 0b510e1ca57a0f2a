"""Commands and terminals in a sandbox: their start, their timeout and their ending."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallyworks.broker.backend import KILL_GRACE_S, Job, Unresponsive
from tallyworks.broker.shells import lanes
from tallyworks.broker.shells.lanes import OUTPUT, Closed, Turn, Wire
from tallyworks.broker.streams import InputLost
from tallyworks.v1 import broker_pb2 as pb

INIT = Path(__file__).with_name("init.sh").read_text()
IDLE_LANES = 2
# What the engine's runtime and a lane need to start a command.
ROOM_NEEDED = 12
START_TIMEOUT_S = 30
KILLED = 137
FULL = b"[The sandbox was at its process limit, so all its processes were killed.]\n"


def request_line(words: tuple[object, ...]) -> bytes:
    return f"{' '.join(map(str, words))}\n".encode()


class Shell(Wire):
    @abstractmethod
    async def resize(self, window: pb.Window) -> None: ...

    @abstractmethod
    async def exit_code(self) -> int:
        """Once its output has ended."""


class Shells(ABC):
    """Runs commands in whatever can start a shell: a container, or a pod."""

    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._idle: list[Wire] = []

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    async def ask(self, *request: object, timeout_s: float = KILL_GRACE_S) -> bool:
        """Puts a request to `init.sh`."""

    @abstractmethod
    async def stop(self) -> None: ...

    @abstractmethod
    async def _open(self, script: str, terminal: Mapping[str, str] | None = None) -> Shell:
        """Starts bash. With `terminal`, it has one, and those variables."""

    async def close_lanes(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    async def run(self, job: Job) -> pb.ExecResult:
        try:
            return await (self._in_terminal(job, job.window) if job.window else self._on_lane(job))
        except Unresponsive:
            ending = pb.ENDING_TIMED_OUT if self.alive else pb.ENDING_UNKNOWN
            await self.stop()
            return pb.ExecResult(ending=ending, exit_code=KILLED * (ending == pb.ENDING_TIMED_OUT))

    async def _on_lane(self, job: Job) -> pb.ExecResult:
        turn = await self._begin(job)
        if not turn:
            await self.stop()
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        reusable = False
        try:
            if job.claimed and not await job.claimed:
                reusable = await turn.withdraw() and await turn.release()
                return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
            result = await self._watch(job, turn.feed(), turn.finish(), turn.label, turn.pid)
            reusable = result.ending != pb.ENDING_UNKNOWN and await turn.release()
            return result
        finally:
            if reusable and self.alive and len(self._idle) < IDLE_LANES:
                self._idle.append(turn.lane)
            else:
                await turn.lane.close()

    async def _begin(self, job: Job) -> Turn | None:
        crowd = max(self._processes - ROOM_NEEDED, ROOM_NEEDED)
        if await self.ask("make_room", crowd, timeout_s=START_TIMEOUT_S):
            await (job.errors or job.output)(FULL)
        # An earlier command may have killed the idle lanes, and a running one may kill a new lane.
        for _ in range(len(self._idle) + 2):
            lane = None
            try:
                async with asyncio.timeout(START_TIMEOUT_S):
                    lane = self._idle.pop() if self._idle else await self._open(lanes.SCRIPT)
                    turn = Turn(lane, job)
                    await turn.begin()
                    return turn
            except (Closed, TimeoutError):
                if lane:
                    await lane.close()
        return None

    async def _watch(
        self,
        job: Job,
        feed: Coroutine[Any, Any, None],
        end: Awaitable[tuple[int, bool]],
        label: str,
        pid: int,
    ) -> pb.ExecResult:
        """Waits for a command's end, and kills it if it takes too long or loses its input."""
        ending, feeding = asyncio.ensure_future(end), asyncio.create_task(feed)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(job.timeout_s):
                    await asyncio.wait([ending, feeding], return_when=asyncio.FIRST_COMPLETED)
                    if not (feeding.done() and feeding.exception()):
                        await asyncio.wait([ending])
            in_time = ending.done()
            lost = feeding.done() and isinstance(feeding.exception(), InputLost)
            feeding.cancel()
            if not in_time:
                await self.ask("kill_tree", label, pid)
                await asyncio.wait([ending], timeout=KILL_GRACE_S)
                if lost:
                    return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
                return pb.ExecResult(ending=pb.ENDING_TIMED_OUT, exit_code=KILLED)
            code, starved = ending.result()
            return pb.ExecResult(
                ending=pb.ENDING_OUT_OF_MEMORY if code and starved else pb.ENDING_EXITED, exit_code=code
            )
        except Closed:
            # The command killed its lane, unless the whole container is gone, and then this raises.
            await self.ask("kill_tree", label, pid)
            return pb.ExecResult(ending=pb.ENDING_EXITED, exit_code=KILLED)
        finally:
            ending.cancel()
            feeding.cancel()
            await asyncio.gather(ending, feeding, return_exceptions=True)

    async def _in_terminal(self, job: Job, window: pb.Window) -> pb.ExecResult:
        if job.claimed and not await job.claimed:
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        label = lanes.new_label()
        # The shell waits for a line, so that it starts at the right size.
        script = f"echo {label} $$; read -rs; ulimit -x {label}; cd /project; {job.command.script}"
        try:
            shell = await self._open(script, {"SANDBOX_COMMAND": label})
        except Closed:
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)

        async def type_keys() -> None:
            with suppress(Closed):
                await shell.resize(window)
                await shell.send(b"\n")
                assert job.input
                async for keys in job.input:
                    await (shell.send(keys) if isinstance(keys, bytes) else shell.resize(keys))

        async def show() -> tuple[int, bool]:
            with suppress(Closed):
                while True:
                    if screen := shell.unread.pop(OUTPUT, b""):
                        await job.output(screen)
                    await shell.receive()
            return await shell.exit_code(), False

        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                pid = int(await shell.line(label.encode()))
            return await self._watch(job, type_keys(), show(), label, pid)
        except (Closed, TimeoutError, ValueError):
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        finally:
            await shell.close()
