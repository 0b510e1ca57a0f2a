"""Passes other replicas' calls on to the runners that are attached to this one."""

from collections.abc import AsyncIterator
from typing import Any

from tallyworks.broker.locations.runners import CONNECTION_HEADER, Runners, not_connected
from tallyworks.core.rpc.server import Context
from tallyworks.v1.runner_pb2 import DESCRIPTOR
from tallyworks.v1.runner_pb2_grpc import RunnerServiceServicer


def forwarder(runners: Runners) -> object:
    def target(name: str, context: Context) -> Any:
        connection_id = dict(context.invocation_metadata() or ()).get(CONNECTION_HEADER)
        if stub := runners.attached.get(str(connection_id)):
            return getattr(stub, name)
        raise not_connected()

    def unary(name: str) -> Any:
        async def forward(_: object, request: Any, context: Context) -> Any:
            return await target(name, context)(request, timeout=context.time_remaining())

        return forward

    def streaming(name: str) -> Any:
        async def forward(_: object, frames: AsyncIterator[Any], context: Context) -> AsyncIterator[Any]:
            call = target(name, context)(frames)
            try:
                async for frame in call:
                    yield frame
            finally:
                call.cancel()

        return forward

    methods = {
        method.name: (streaming if method.server_streaming else unary)(method.name)
        for method in DESCRIPTOR.services_by_name["RunnerService"].methods
    }
    return type("Forwarder", (RunnerServiceServicer,), methods)()
