"""One running container, with `init.sh` as process 1."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from aiodocker import DockerError
from aiodocker.containers import DockerContainer
from aiodocker.execs import Exec
from aiodocker.stream import Stream

from tallyworks.broker.backend import KILL_GRACE_S, Unresponsive
from tallyworks.broker.docker.engine import unless
from tallyworks.broker.shells.commands import Shell, Shells, request_line
from tallyworks.broker.shells.lanes import ERRORS, Closed, Wire
from tallyworks.v1 import broker_pb2 as pb

# The engine's own keys for leaving a terminal would take Ctrl-P from the shell.
DETACH_KEYS = "ctrl-^,ctrl-],ctrl-^,ctrl-]"


class EngineWire(Wire):
    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self._stream = stream

    async def send(self, data: bytes) -> None:
        try:
            await self._stream.write_in(data)
        # aiodocker asserts that the connection is still there.
        except (OSError, RuntimeError, AssertionError, aiohttp.ClientError) as error:
            raise Closed from error

    async def receive(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            if message := await self._stream.read_out():
                self.unread[message.stream] += message.data
                return
        raise Closed

    async def close(self) -> None:
        with suppress(OSError, RuntimeError, AssertionError):
            await self._stream.close()


class EngineShell(EngineWire, Shell):
    def __init__(self, process: Exec, stream: Stream) -> None:
        super().__init__(stream)
        self._process = process

    async def resize(self, window: pb.Window) -> None:
        with suppress(DockerError):
            await self._process.resize(h=window.rows, w=window.columns)

    async def exit_code(self) -> int:
        with suppress(DockerError):
            return (await self._process.inspect())["ExitCode"] or 0
        raise Closed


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
        return " ".join(self._wire.unread[ERRORS].decode(errors="replace").split())[-400:]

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


class Container(Attached, Shells):
    def __init__(self, container: DockerContainer, processes: int) -> None:
        Attached.__init__(self, container)
        Shells.__init__(self, processes)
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

    async def _open(self, script: str, terminal: Mapping[str, str] | None = None) -> Shell:
        try:
            made = await self.container.exec(
                ["bash", "-c", script],
                stdin=True,
                tty=bool(terminal),
                environment=terminal,
                detach_keys=DETACH_KEYS if terminal else None,
            )
            return EngineShell(made, await made.start().__aenter__())
        except DockerError as error:
            raise Closed from error
