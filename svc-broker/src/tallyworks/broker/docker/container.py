"""One running container, with `init.sh` as process 1."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Protocol

from aiodocker import DockerError
from aiodocker.containers import DockerContainer
from aiodocker.execs import Exec

from tallyworks.broker import environment
from tallyworks.broker.backend import KILL_GRACE_S, Job, Unresponsive
from tallyworks.broker.docker import lanes
from tallyworks.broker.docker.engine import Engine, unless
from tallyworks.broker.docker.lanes import OUTPUT, Closed, EngineWire, Turn, Wire
from tallyworks.broker.streams import InputLost
from tallyworks.v1 import broker_pb2 as pb

INIT = Path(__file__).with_name("init.sh").read_text()
FOLDERS = {"/project": "project", "/home/sandbox": "home", "/tmp": "tmp", "/cache": "cache"}
NEEDS = "It needs bash 4.4 or later, GNU coreutils, awk, sed and git."
# Its arguments are pairs of a path and a text.
FURNISH = 'while (($#)); do [[ -e $1 ]] || { mkdir -p "${1%/*}" && printf %s "$2" >"$1"; }; shift 2; done; :'
IDLE_LANES = 2
# What the engine's runtime and a lane need to start a command.
ROOM_NEEDED = 12
START_TIMEOUT_S = 30
KILLED = 137
FULL = b"[The sandbox was at its process limit, so all its processes were killed.]\n"
# The engine's own keys for leaving a terminal would take Ctrl-P from the shell.
DETACH_KEYS = "ctrl-^,ctrl-],ctrl-^,ctrl-]"


def furnishing(more: Mapping[str, str]) -> pb.Command:
    """Writes the home folder's files, and more by their paths, where there are none yet."""
    files = environment.HOME_FILES | {".config/git/config": environment.GIT_IDENTITY}
    texts = {**{f"/home/sandbox/{name}": text for name, text in files.items()}, **more}
    return pb.Command(script=FURNISH, arguments=[word for pair in texts.items() for word in pair])


def request_line(words: tuple[object, ...]) -> bytes:
    return f"{' '.join(map(str, words))}\n".encode()


class Attached:
    """A container that ends when its standard input does, so also when the broker dies."""

    def __init__(self, container: DockerContainer) -> None:
        self.container = container
        self._stream = container.attach(stdin=True, stdout=True, stderr=True)
        self._wire = EngineWire(self._stream)
        self._answers: asyncio.Queue[bytes | None] = asyncio.Queue(16)
        self._listening: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        return bool(self._listening and not self._listening.done())

    @property
    def complaint(self) -> str:
        return " ".join(self._wire.unread[lanes.ERRORS].decode(errors="replace").split())[-400:]

    async def start(self) -> None:
        await self._stream.__aenter__()
        await self.container.start()
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        with suppress(Closed):
            while True:
                self._hear(await self._wire.line())
        self._hear(None)

    def _hear(self, line: bytes | None) -> None:
        if self._answers.full():
            self._answers.get_nowait()
        self._answers.put_nowait(line)

    async def answer(self, timeout_s: float) -> bytes:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                if (line := await self._answers.get()) is not None:
                    return line
                self._hear(None)
        raise Unresponsive

    async def stop(self) -> None:
        if self._listening:
            self._listening.cancel()
            self._listening = None
            self._hear(None)
        try:
            await discard(self.container)
        finally:
            await self._wire.close()


async def discard(container: DockerContainer) -> None:
    # Podman's forced removal asks politely first, and process 1 does not listen.
    with unless(404, 409, 500):
        await container.kill()
    with unless(404, 409):
        await container.delete(force=True, v=True)


class Process(Protocol):
    async def resize(self, *, h: int, w: int) -> None: ...

    async def inspect(self) -> Mapping[str, Any]: ...


class Shells(ABC):
    """Runs commands in whatever can start a shell: a container, or a pod."""

    def __init__(self, refusing: Callable[[str], AbstractContextManager[None]], processes: int) -> None:
        self._refusing = refusing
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
    async def _exec(self, script: str, **options: Any) -> tuple[Process, Wire]: ...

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
                    lane = self._idle.pop() if self._idle else (await self._exec(lanes.SCRIPT))[1]
                    turn = Turn(lane, job)
                    await turn.begin()
                    return turn
            except (Closed, DockerError, TimeoutError):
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
        with self._refusing("The terminal cannot be opened"):
            shell, wire = await self._exec(
                script, tty=True, environment={"SANDBOX_COMMAND": label}, detach_keys=DETACH_KEYS
            )

        async def resize(size: pb.Window) -> None:
            with suppress(DockerError):
                await shell.resize(h=size.rows, w=size.columns)

        async def type_keys() -> None:
            with suppress(Closed):
                await resize(window)
                await wire.send(b"\n")
                assert job.input
                async for keys in job.input:
                    await (wire.send(keys) if isinstance(keys, bytes) else resize(keys))

        async def show() -> tuple[int, bool]:
            with suppress(Closed):
                while True:
                    if screen := wire.unread.pop(OUTPUT, b""):
                        await job.output(screen)
                    await wire.receive()
            with suppress(DockerError):
                return (await shell.inspect())["ExitCode"] or 0, False
            raise Closed

        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                pid = int(await wire.line(label.encode()))
            return await self._watch(job, type_keys(), show(), label, pid)
        except (Closed, TimeoutError, ValueError):
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        finally:
            await wire.close()


class Container(Attached, Shells):
    def __init__(self, container: DockerContainer, engine: Engine, processes: int) -> None:
        Attached.__init__(self, container)
        Shells.__init__(self, engine.refusing, processes)
        self.guard: Attached | None = None
        self._asking = asyncio.Lock()

    async def ask(self, *request: object, timeout_s: float = KILL_GRACE_S) -> bool:
        async with self._asking:
            with suppress(Closed):
                await self._wire.send(request_line(request))
            return await self.answer(timeout_s) == b"0"

    async def stop(self) -> None:
        try:
            await super().stop()
        finally:
            await self.close_lanes()
            if self.guard:
                await self.guard.stop()

    async def _exec(self, script: str, **options: Any) -> tuple[Exec, Wire]:
        made = await self.container.exec(["bash", "-c", script], stdin=True, **options)
        return made, EngineWire(await made.start().__aenter__())
