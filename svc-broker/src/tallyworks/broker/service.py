"""The broker's gRPC surface."""

import asyncio
from collections.abc import AsyncIterator

from tallyworks.broker import journal
from tallyworks.broker.backend import Backend
from tallyworks.broker.choice import choose
from tallyworks.broker.execs import Execs
from tallyworks.broker.locations.forwarding import forwarder
from tallyworks.broker.locations.runners import Runners
from tallyworks.broker.locations.service import Locations
from tallyworks.broker.sandboxes import Sandboxes
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.broker_pb2_grpc import BrokerServiceServicer
from tallyworks.v1.common_pb2 import Empty

SWEEP_EVERY_S = 15
PRUNE_EVERY_S = 3600


class Broker(BrokerServiceServicer):
    def __init__(self, runtime: Runtime, backend: Backend, runners: Runners) -> None:
        self.sandboxes = Sandboxes(
            runtime.db, runtime.client(BacklogServiceStub, "backlog"), backend, runners
        )
        self.execs = Execs(runtime, self.sandboxes)

    async def StartSandbox(self, request: pb.StartSandboxRequest, context: Context) -> pb.Sandbox:
        return await asyncio.shield(self.sandboxes.start(request.scope, request.sandbox))

    async def StopSandbox(self, request: pb.StopSandboxRequest, context: Context) -> pb.Sandbox:
        return await asyncio.shield(self.sandboxes.stop(request.sandbox))

    async def RemoveSandbox(self, request: pb.RemoveSandboxRequest, context: Context) -> Empty:
        await asyncio.shield(self.sandboxes.remove(request.sandbox))
        return Empty()

    async def InspectSandboxes(
        self, request: pb.InspectSandboxesRequest, context: Context
    ) -> pb.InspectSandboxesResponse:
        return await self.sandboxes.inspect(request)

    def Exec(self, frames: AsyncIterator[pb.ExecRequest], context: Context) -> AsyncIterator[pb.ExecResponse]:
        return self.execs.serve(frames)

    async def Run(self, request: pb.ExecStart, context: Context) -> pb.ExecResult:
        return await self.execs.run(request)


async def start(runtime: Runtime) -> None:
    backend = choose(runtime.settings.data_dir, runtime.settings.installation_id)
    runners = Runners(runtime)
    runtime.cleanup.push_async_callback(runners.close)
    broker = Broker(runtime, backend, runners)
    runtime.every(SWEEP_EVERY_S, broker.sandboxes.sweep)
    runtime.every(PRUNE_EVERY_S, lambda: journal.prune(runtime.db))
    runtime.every(PRUNE_EVERY_S, backend.expire_caches)
    locations = Locations(runtime, runners, broker.sandboxes)
    if backend.outlives_broker:
        runtime.cleanup.push_async_callback(backend.close)
        runtime.cleanup.push_async_callback(broker.execs.drain)
    await runtime.serve(broker, locations, forwarder(runners))
    if not backend.outlives_broker:
        # Runs before the server drains, so that commands in flight end and their callers are told.
        runtime.cleanup.push_async_callback(backend.close)
    runtime.cleanup.callback(locations.hang_up)
