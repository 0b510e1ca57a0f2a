"""Which runner each project has, and the way to it from any broker replica."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import grpc

from tallyworks.core.errors import Refusal
from tallyworks.core.records import Records
from tallyworks.core.rpc import ERROR_TRAILER
from tallyworks.core.rpc.client import Channel
from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Environment, Settings
from tallyworks.v1 import runner_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_RUNNER
from tallyworks.v1.runner_pb2_grpc import RunnerServiceStub

CONNECTION_HEADER = "tallyworks-runner"
CLOSE_GRACE_S = 5

table = Records(pb.Runner, "runners", key="project_id")


class Replica(Environment):
    # Where other brokers reach this one, if there are several.
    replica_address: str = ""


def not_connected() -> Refusal:
    message = "The project's runner is not connected. Start `tallyworks runner` on its machine."
    return Refusal(ERROR_CODE_NO_RUNNER, message)


class Line(Channel):
    """To one runner, or to the broker that has it. A call does not wait for a line that is down."""

    def __init__(self, settings: Settings, connection_id: str = "") -> None:
        super().__init__(settings, "broker")
        self._service = "runner"
        self._connection_id = connection_id

    async def close(self) -> None:
        """Calls in flight get time to fail by themselves, since a cancellation would reach their tasks."""
        await self._channel.close(CLOSE_GRACE_S)

    def _options(self, timeout: float | None) -> dict[str, Any]:
        options = super()._options(timeout)
        metadata = (*options["metadata"], (CONNECTION_HEADER, self._connection_id))
        return options | {"metadata": metadata, "wait_for_ready": False}

    def refusal(self, error: grpc.aio.AioRpcError, method: str, timeout: float | None) -> Refusal:
        answered = (error.trailing_metadata() or grpc.aio.Metadata()).get(ERROR_TRAILER)
        if answered or error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            return super().refusal(error, method, timeout)
        return not_connected()


@dataclass
class Forwarded:
    connection_id: str
    line: Line
    stub: RunnerServiceStub


class Runners:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        self.address = Replica().replica_address or settings.listen_address or settings.broker_address
        # This replica's own, by connection id.
        self.attached: dict[str, RunnerServiceStub] = {}
        self._runtime = runtime
        self._forwarded: dict[str, Forwarded] = {}

    async def find(self, project_id: str) -> pb.Runner:
        found = await table.find(self._runtime.db, table.c.project_id == project_id)
        return found or pb.Runner(project_id=project_id)

    @asynccontextmanager
    async def changing(self, project_id: str) -> AsyncIterator[pb.Runner]:
        async with self._runtime.db.transaction() as tx:
            await table.add(tx, pb.Runner(project_id=project_id))
            runner = await table.get(tx, table.c.project_id == project_id, lock=True)
            yield runner
            await table.save(tx, runner)

    def reach(self, runner: pb.Runner) -> RunnerServiceStub:
        if stub := self.attached.get(runner.connection_id):
            return stub
        if not runner.connection_id or runner.broker_address == self.address:
            raise not_connected()
        known = self._forwarded.get(runner.project_id)
        if not known or known.connection_id != runner.connection_id:
            if known:
                self._runtime.spawn(known.line.close())
            settings = self._runtime.settings.model_copy(update={"broker_address": runner.broker_address})
            line: Any = Line(settings, runner.connection_id)
            known = Forwarded(runner.connection_id, line, RunnerServiceStub(line))
            self._forwarded[runner.project_id] = known
        return known.stub

    async def for_work(self, project_id: str) -> RunnerServiceStub:
        """Refuses unless it is connected and has confirmed a folder."""
        runner = await self.find(project_id)
        stub = self.reach(runner)
        if not runner.path:
            message = "The project's runner has no folder yet. Pick one, or start it with --path."
            raise Refusal(ERROR_CODE_NO_RUNNER, message)
        return stub

    async def close(self) -> None:
        for known in self._forwarded.values():
            await known.line.close()
