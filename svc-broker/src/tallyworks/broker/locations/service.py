"""The gRPC surface of locations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path
from weakref import WeakSet

from tallyworks.broker import folders
from tallyworks.broker.locations.attachment import Attachment
from tallyworks.broker.locations.remote import OBSERVE_TIMEOUT_S
from tallyworks.broker.locations.runners import Runners
from tallyworks.broker.sandboxes import Sandboxes
from tallyworks.core.errors import Refusal
from tallyworks.core.names import RUNNER
from tallyworks.core.records import now
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import runner_pb2 as pb
from tallyworks.v1.runner_pb2_grpc import LocationServiceServicer, RunnerServiceStub

COPY_TIMEOUT_S = 1800


class Locations(LocationServiceServicer):
    def __init__(self, runtime: Runtime, runners: Runners, sandboxes: Sandboxes) -> None:
        self._runtime = runtime
        self._runners = runners
        self._sandboxes = sandboxes
        self._attachments: WeakSet[Attachment] = WeakSet()

    def hang_up(self) -> None:
        """Runners then dial another replica at once, and the server need not wait for them to leave."""
        for attachment in self._attachments:
            attachment.hang_up()

    async def Attach(
        self, frames: AsyncIterator[pb.AttachRequest], context: Context
    ) -> AsyncIterator[pb.Bytes]:
        scope = (await anext(frames, pb.AttachRequest())).scope
        if (await self._sandboxes.project(scope)).repository != RUNNER:
            message = (
                "The project does not live on a runner. A maintainer can move it there with "
                "`tallyworks location set runner`."
            )
            raise Refusal(common.ERROR_CODE_CONFLICT, message)
        attachment = Attachment(self._runners, self._sandboxes, scope)
        self._attachments.add(attachment)
        async with aclosing(attachment.carry(frames)) as carried:
            async for frame in carried:
                yield frame

    async def GetRunner(self, request: pb.RunnerRequest, context: Context) -> pb.Runner:
        runner = await self._runners.find(request.scope.project_id)
        with suppress(Refusal):
            await self._runners.reach(runner).Describe(common.Empty(), timeout=OBSERVE_TIMEOUT_S)
            runner.connected = True
        runner.last_round.state = runner.last_round.state or pb.MIRROR_STATE_NEVER
        return runner

    async def ReleaseRunner(self, request: pb.RunnerRequest, context: Context) -> common.Empty:
        async with self._runners.changing(request.scope.project_id) as runner:
            runner.CopyFrom(pb.Runner(project_id=request.scope.project_id))
        return common.Empty()

    async def ChooseFolder(self, request: pb.FolderRequest, context: Context) -> pb.Runner:
        stub = await self._own(request.scope)
        # Browsing says why a folder cannot be had, where confirming only answers with none.
        if not (await stub.Browse(pb.FolderPath(path=request.path))).is_repository:
            raise Refusal(
                common.ERROR_CODE_INVALID, f"{request.path} is not a git repository. Pick one that is."
            )
        confirmed = await stub.Confirm(pb.FolderPath(path=request.path))
        if not confirmed.path:
            message = f"The runner does not work in {request.path}. Pick a folder of the project's own."
            raise Refusal(common.ERROR_CODE_INVALID, message)
        async with self._runners.changing(request.scope.project_id) as runner:
            runner.path = confirmed.path
        return await self.GetRunner(pb.RunnerRequest(scope=request.scope), context)

    async def SetMirror(self, request: pb.FolderRequest, context: Context) -> pb.Runner:
        async with self._runners.changing(request.scope.project_id) as runner:
            if runner.mirror != request.path:
                runner.mirror = request.path
                runner.ClearField("last_round")
        return await self.GetRunner(pb.RunnerRequest(scope=request.scope), context)

    async def ListFolders(self, request: pb.FolderRequest, context: Context) -> pb.Folder:
        if request.scope.project_id:
            found: pb.Folder = await (await self._own(request.scope)).Browse(pb.FolderPath(path=request.path))
            return found
        settings = self._runtime.settings
        if settings.mount_base:
            return await asyncio.to_thread(folders.listing, request.path, settings.mount_base)
        if settings.local:
            return await asyncio.to_thread(folders.listing, request.path or str(Path.home()), Path("/"))
        message = "This installation has no mounted folders. Its operator can set TALLYWORKS_MOUNT_BASE."
        raise Refusal(common.ERROR_CODE_FORBIDDEN, message)

    async def Git(self, frames: AsyncIterator[pb.GitRequest], context: Context) -> AsyncIterator[pb.Bytes]:
        first = await anext(frames, pb.GitRequest())

        async def again() -> AsyncIterator[pb.GitRequest]:
            yield first
            async for frame in frames:
                yield frame

        call = (await self._runners.for_work(first.start.project_id)).Git(again())
        try:
            async for frame in call:
                yield frame
        finally:
            call.cancel()
        if first.start.push:
            self._runtime.spawn(self._mirror(first.start.project_id, first.start.push))

    async def _own(self, scope: common.Scope) -> RunnerServiceStub:
        runner = await self._runners.find(scope.project_id)
        stub = self._runners.reach(runner)
        if runner.account_id != scope.actor.id:
            message = "Only the person whose runner it is may look at its folders, or pick one."
            raise Refusal(common.ERROR_CODE_FORBIDDEN, message)
        return stub

    async def _mirror(self, project_id: str, branch: str) -> None:
        """Runs apart from the push, which therefore cannot fail of it."""
        known = await self._runners.find(project_id)
        if not known.mirror:
            return
        request = pb.CopyFilesRequest(branch=branch, target=known.mirror)
        try:
            ended = await self._runners.reach(known).CopyFiles(request, timeout=COPY_TIMEOUT_S)
        except Refusal as refusal:
            ended = pb.MirrorRound(state=pb.MIRROR_STATE_FAILED, reason=refusal.message)
        ended.ended_at.CopyFrom(now())
        async with self._runners.changing(project_id) as runner:
            if runner.mirror == known.mirror:
                runner.last_round.CopyFrom(ended)
