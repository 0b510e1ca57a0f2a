"""One runner's connection to this broker, from its first frame to its last."""

import asyncio
import logging
import socket
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import protovalidate

from tallyworks.broker import tunnel
from tallyworks.broker.locations.remote import Remote
from tallyworks.broker.locations.runners import Line, Runners
from tallyworks.broker.sandboxes import Sandboxes
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import runner_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT, Empty, Scope
from tallyworks.v1.runner_pb2_grpc import RunnerServiceStub

log = logging.getLogger(__name__)

RECHECK_S = 5
PING_TIMEOUT_S = 60


class Attachment:
    def __init__(self, runners: Runners, sandboxes: Sandboxes, scope: Scope) -> None:
        self._runners = runners
        self._sandboxes = sandboxes
        self._project_id = scope.project_id
        self._account_id = scope.actor.id
        self._id = new_id()
        self._tasks: list[asyncio.Task[None]] = []

    def hang_up(self) -> None:
        self._runners.attached.pop(self._id, None)
        for task in self._tasks:
            task.cancel()

    async def carry(self, frames: AsyncIterator[pb.AttachRequest]) -> AsyncGenerator[pb.Bytes, None]:
        """Joins the frames to a socket, which a gRPC channel takes for the runner itself."""
        loop = asyncio.get_running_loop()
        with tempfile.TemporaryDirectory(prefix="tw-") as folder, socket.socket(socket.AF_UNIX) as listener:
            path = str(Path(folder, "runner"))
            listener.bind(path)
            listener.listen()
            listener.setblocking(False)
            line: Any = Line(tunnel.settings(path))
            serving = asyncio.create_task(self._serve(RunnerServiceStub(line)))
            self._tasks.append(serving)
            try:
                async with asyncio.timeout(PING_TIMEOUT_S):
                    connection, _ = await loop.sock_accept(listener)
                listener.close()
                reader, writer = await asyncio.open_unix_connection(sock=connection)
                self._tasks.append(asyncio.create_task(_write_all(frames, writer)))
                for task in self._tasks:
                    task.add_done_callback(lambda _: writer.transport.abort())
                with suppress(ConnectionError):
                    while data := await reader.read(tunnel.CHUNK_BYTES):
                        yield pb.Bytes(data=data)
                if serving.done() and not serving.cancelled():
                    serving.result()
            finally:
                self.hang_up()
                await asyncio.shield(self._leave(line))

    async def _serve(self, stub: RunnerServiceStub) -> None:
        facts = await stub.Describe(Empty())
        protovalidate.validate(facts)
        known = await self._runners.find(self._project_id)
        self._require_free(known, facts)
        path = (await stub.Confirm(pb.FolderPath(path=known.path))).path

        async def reach() -> RunnerServiceStub:
            return stub

        # Before any replica can reach it, so that this removes nothing that is just being made.
        await self._sandboxes.tidy_runner(self._project_id, Remote(reach))
        self._runners.attached[self._id] = stub
        async with self._runners.changing(self._project_id) as runner:
            self._require_free(runner, facts)
            runner.account_id, runner.machine, runner.notice = self._account_id, facts.machine, facts.notice
            runner.path, runner.connection_id, runner.broker_address = path, self._id, self._runners.address
        log.info("A runner connected", extra={"project": self._project_id, "machine": facts.machine})
        while True:
            # gRPC would close a connection that stays idle.
            await stub.Describe(Empty(), timeout=PING_TIMEOUT_S)
            await asyncio.sleep(RECHECK_S)
            if (await self._runners.find(self._project_id)).connection_id != self._id:
                message = "The project has been released from this runner, or has a newer one."
                raise Refusal(ERROR_CODE_CONFLICT, message)

    def _require_free(self, runner: pb.Runner, facts: pb.RunnerFacts) -> None:
        if runner.account_id and (runner.account_id, runner.machine) != (self._account_id, facts.machine):
            message = (
                f"The project lives on another runner, {runner.machine}. A maintainer can release it with "
                "`tallyworks location release`."
            )
            raise Refusal(ERROR_CODE_CONFLICT, message)

    async def _leave(self, line: Line) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await line.close()
        log.info("A runner left", extra={"project": self._project_id})


async def _write_all(frames: AsyncIterator[pb.AttachRequest], writer: asyncio.StreamWriter) -> None:
    async for frame in frames:
        writer.write(frame.data)
        await writer.drain()
