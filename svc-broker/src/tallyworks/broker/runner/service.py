"""What the broker may ask of a runner. Each request is checked again, on the machine that it concerns."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from tallyworks.broker import folders, spec
from tallyworks.broker.backend import LocalBackend
from tallyworks.broker.runner import mirror, repository
from tallyworks.broker.runner.options import Options
from tallyworks.broker.sandboxes import id_of
from tallyworks.broker.streams import UNREAD_INPUT_GRACE_S, Conduit
from tallyworks.core.errors import Refusal
from tallyworks.core.folders import below, real
from tallyworks.core.rpc.server import Context
from tallyworks.v1 import broker_pb2 as broker
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import runner_pb2 as pb
from tallyworks.v1.runner_pb2_grpc import RunnerServiceServicer

RESULTS_KEPT = 100


class Machine(RunnerServiceServicer):
    def __init__(self, options: Options, backend: LocalBackend, tell: Callable[[str], None]) -> None:
        self._options = options
        self._backend = backend
        self._tell = tell
        # How often the broker has had its folder confirmed, which it does on each connection.
        self.greetings = 0
        self._stopping: asyncio.Task[None] | None = None
        self._path: Path | None = None
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._copying = asyncio.Lock()
        self._commands: dict[tuple[str, str], asyncio.Task[broker.ExecResult]] = {}

    async def Describe(self, request: common.Empty, context: Context) -> pb.RunnerFacts:
        return pb.RunnerFacts(machine=self._options.machine, notice=self._backend.notice)

    async def Confirm(self, request: pb.FolderPath, context: Context) -> pb.FolderPath:
        options = self._options
        self.greetings += 1
        if self._stopping:
            self._stopping.cancel()
        if options.path:
            self._path = repository.usable_repository(options.path, options.home)
        else:
            try:
                self._path = repository.usable_repository(below(request.path, self._base), options.home)
            except Refusal:
                self._tell(f"Connected. Pick the project's folder below {self._base}.")
                return pb.FolderPath()
        self._tell(f"Connected, and working on {self._path}.")
        return pb.FolderPath(path=str(self._path))

    async def Browse(self, request: pb.FolderPath, context: Context) -> pb.Folder:
        return await asyncio.to_thread(folders.listing, request.path, self._base)

    async def Git(self, frames: AsyncIterator[pb.GitRequest], context: Context) -> AsyncIterator[pb.Bytes]:
        start = (await anext(frames, pb.GitRequest())).start
        async with aclosing(repository.serve(self._repository, start, frames)) as answers:
            async for data in answers:
                yield pb.Bytes(data=data)

    async def CopyFiles(self, request: pb.CopyFilesRequest, context: Context) -> pb.MirrorRound:
        granted = self._options.mirror
        if not granted or real(request.target) != granted:
            message = f"The runner may not write there. Start it with --mirror {request.target}"
            raise Refusal(common.ERROR_CODE_FORBIDDEN, message)
        target = repository.usable_folder(granted, self._options.home)
        async with self._copying:
            count = await asyncio.to_thread(mirror.copy, self._repository, request.branch, target)
        self._tell(f"Copied {request.branch} to {target}: {count} changed.")
        return pb.MirrorRound(state=pb.MIRROR_STATE_SYNCED, files=count)

    async def Start(self, request: pb.StartOnRunner, context: Context) -> common.Empty:
        ref = request.sandbox
        record = broker.SandboxRecord(id=id_of(ref), project_id=ref.project_id, sandbox=ref)
        return await self._in_turn(
            record.id, lambda _: self._backend.start(record, spec.effective(request.spec))
        )

    async def Stop(self, request: pb.SandboxId, context: Context) -> common.Empty:
        return await self._in_turn(request.id, self._backend.stop)

    async def Remove(self, request: pb.SandboxId, context: Context) -> common.Empty:
        return await self._in_turn(request.id, self._backend.remove)

    async def Observe(self, request: pb.SandboxId, context: Context) -> pb.Observation:
        return pb.Observation(state=await self._backend.observe(request.id))

    async def List(self, request: common.Empty, context: Context) -> pb.SandboxIds:
        return pb.SandboxIds(ids=await self._backend.existing())

    async def Run(
        self, frames: AsyncIterator[pb.RunFrame], context: Context
    ) -> AsyncIterator[broker.ExecResponse]:
        order = (await anext(frames, pb.RunFrame())).order
        input: Conduit[bytes | broker.Window] = Conduit()
        output: Conduit[bytes] = Conduit()

        async def run() -> broker.ExecResult:
            try:
                return await self._backend.execute(order, input, output.write)
            finally:
                input.abandon()
                await output.write(None)

        command = self._remember(order, asyncio.create_task(run()))
        receiving = asyncio.create_task(_receive(frames, input))
        try:
            async for chunk in output:
                yield broker.ExecResponse(output=chunk)
            yield broker.ExecResponse(result=await asyncio.shield(command))
            await asyncio.wait([receiving], timeout=UNREAD_INPUT_GRACE_S)
        finally:
            output.abandon()
            receiving.cancel()

    async def Recall(self, request: pb.RecallRequest, context: Context) -> broker.ExecResult:
        if command := self._commands.get((request.sandbox_id, request.exec_id)):
            with suppress(Refusal):
                return await asyncio.shield(command)
        return broker.ExecResult(ending=broker.ENDING_UNKNOWN)

    def stop_all_unless_greeted(self, within_s: float) -> None:
        async def stop_all() -> None:
            await asyncio.sleep(within_s)
            for sandbox_id in await self._backend.existing():
                await self._in_turn(sandbox_id, self._backend.stop)

        self._stopping = asyncio.create_task(stop_all())

    @property
    def _base(self) -> Path:
        if not self._options.browse:
            message = "The runner shows no folders. Start it with --browse FOLDER."
            raise Refusal(common.ERROR_CODE_FORBIDDEN, message)
        return self._options.browse

    @property
    def _repository(self) -> Path:
        if not self._path:
            raise Refusal(common.ERROR_CODE_NO_RUNNER, "The project's runner has no folder yet. Pick one.")
        return repository.usable_repository(self._path, self._options.home)

    async def _in_turn(self, sandbox_id: str, change: Callable[[str], Awaitable[None]]) -> common.Empty:
        """To its end, even if the connection is lost."""

        async def locked() -> None:
            async with self._locks.setdefault(sandbox_id, asyncio.Lock()):
                await change(sandbox_id)

        await asyncio.shield(locked())
        return common.Empty()

    def _remember(
        self, order: broker.Order, command: asyncio.Task[broker.ExecResult]
    ) -> asyncio.Task[broker.ExecResult]:
        ended = [key for key, each in self._commands.items() if each.done()]
        for key in ended[:-RESULTS_KEPT]:
            del self._commands[key]
        self._commands[order.sandbox_id, order.start.exec_id] = command
        return command


async def _receive(frames: AsyncIterator[pb.RunFrame], input: Conduit[bytes | broker.Window]) -> None:
    ended = False
    try:
        async for frame in frames:
            if frame.HasField("end"):
                await input.write(None)
                ended = True
            else:
                await input.write(frame.resize if frame.HasField("resize") else frame.input)
    finally:
        if not ended:
            input.cut()
