"""A runner as a back end."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from tallyworks.broker.backend import Backend, Input
from tallyworks.broker.locations.runners import not_connected
from tallyworks.broker.streams import InputLost, Sink
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1 import runner_pb2 as runner
from tallyworks.v1.backlog_pb2 import SandboxSpec
from tallyworks.v1.common_pb2 import Empty
from tallyworks.v1.runner_pb2_grpc import RunnerServiceStub

# Each is less than the broker's own callers wait.
CALL_TIMEOUT_S = 25
OBSERVE_TIMEOUT_S = 10
REMOVE_TIMEOUT_S = 540
RESULT_MARGIN_S = 45


class Remote(Backend):
    def __init__(self, reach: Callable[[], Awaitable[RunnerServiceStub]]) -> None:
        self._reach = reach

    async def start(self, sandbox: pb.SandboxRecord, spec: SandboxSpec) -> None:
        request = runner.StartOnRunner(sandbox=sandbox.sandbox, spec=spec)
        await (await self._reach()).Start(request, timeout=CALL_TIMEOUT_S)

    async def stop(self, sandbox_id: str) -> None:
        await (await self._reach()).Stop(runner.SandboxId(id=sandbox_id), timeout=CALL_TIMEOUT_S)

    async def remove(self, sandbox_id: str) -> None:
        await (await self._reach()).Remove(runner.SandboxId(id=sandbox_id), timeout=REMOVE_TIMEOUT_S)

    async def observe(self, sandbox_id: str) -> pb.SandboxState.ValueType:
        request = runner.SandboxId(id=sandbox_id)
        seen: runner.Observation = await (await self._reach()).Observe(request, timeout=OBSERVE_TIMEOUT_S)
        return seen.state

    async def existing(self) -> set[str]:
        return set((await (await self._reach()).List(Empty(), timeout=CALL_TIMEOUT_S)).ids)

    async def execute(
        self, order: pb.Order, input: Input, output: Sink, claimed: Awaitable[bool] | None = None
    ) -> pb.ExecResult:
        if claimed and not await claimed:
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)

        async def frames() -> AsyncIterator[runner.RunFrame]:
            yield runner.RunFrame(order=order)
            if order.start.has_input:
                with suppress(InputLost):
                    async for item in input:
                        yield (
                            runner.RunFrame(input=item)
                            if isinstance(item, bytes)
                            else runner.RunFrame(resize=item)
                        )
                    yield runner.RunFrame(end=Empty())

        call = (await self._reach()).Run(frames(), timeout=order.start.timeout_s + RESULT_MARGIN_S)
        try:
            async for frame in call:
                if frame.HasField("result"):
                    result: pb.ExecResult = frame.result
                    return result
                if frame.output:
                    await output(frame.output)
        finally:
            call.cancel()
        raise not_connected()

    async def recall(self, order: pb.Order) -> pb.ExecResult:
        request = runner.RecallRequest(sandbox_id=order.sandbox_id, exec_id=order.start.exec_id)
        timeout_s = order.start.timeout_s + RESULT_MARGIN_S
        result: pb.ExecResult = await (await self._reach()).Recall(request, timeout=timeout_s)
        return result
