"""A sandbox, as execution sees it: a place to run scripts through the broker."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.execution import output
from tallyworks.execution.jobs import Job
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.broker_pb2_grpc import BrokerServiceStub

OWN_SCRIPT_TIMEOUT_S = 600
# The broker ends a command at its timeout, so its caller waits longer.
MARGIN_S = 60
TIDYING_S = 10
CHUNK_BYTES = 256 * 1024
# The project's own tools come first on the PATH. The command is passed as data, so that errors quote only it.
IN_PROJECT = 'PATH=/project/.venv/bin:/project/node_modules/.bin:$PATH; _command=$1; shift; eval "$_command"'


class SandboxLost(Refusal):
    """Its files are gone. A step that makes its own sandbox is simply run again."""

    def __init__(self) -> None:
        super().__init__(common.ERROR_CODE_UNAVAILABLE, "A sandbox was lost.")


def succeeded(result: pb.ExecResult) -> bool:
    return result.ending == pb.ENDING_EXITED and result.exit_code == 0


def seen_to_end(result: pb.ExecResult) -> pb.ExecResult:
    """For the platform's own commands, whose whole step can be done again."""
    if result.ending == pb.ENDING_UNKNOWN:
        raise Refusal(common.ERROR_CODE_UNAVAILABLE, "The sandbox restarted during a command.")
    return result


@dataclass(frozen=True)
class Sandbox:
    broker: BrokerServiceStub
    scope: common.Scope
    kind: pb.SandboxKind.ValueType
    name: str

    @property
    def _ref(self) -> pb.SandboxRef:
        return pb.SandboxRef(project_id=self.scope.project_id, kind=self.kind, name=self.name)

    async def start(self) -> pb.Sandbox:
        # A pod may have to wait for a node, a volume and an image.
        request = pb.StartSandboxRequest(scope=self.scope, sandbox=self._ref)
        return await self.broker.StartSandbox(request, timeout=OWN_SCRIPT_TIMEOUT_S)

    async def end_processes(self) -> None:
        await self.broker.StopSandbox(pb.StopSandboxRequest(sandbox=self._ref))

    async def remove(self) -> None:
        await self.broker.RemoveSandbox(
            pb.RemoveSandboxRequest(sandbox=self._ref), timeout=OWN_SCRIPT_TIMEOUT_S
        )

    async def setup(self, timeout_s: int, exec_id: str = "") -> pb.ExecResult:
        start = pb.ExecStart(setup=common.Empty(), timeout_s=timeout_s, keep_bytes=output.LIMIT_BYTES)
        return await self._exec(start, exec_id)

    async def run(
        self,
        script: str,
        *arguments: str,
        exec_id: str = "",
        timeout_s: int = OWN_SCRIPT_TIMEOUT_S,
        keep_bytes: int = output.LIMIT_BYTES,
        feed: Iterable[bytes] | None = None,
        sink: Callable[[bytes], object] | None = None,
    ) -> pb.ExecResult:
        """With an `exec_id`, it runs at most once. With a `sink`, its output is streamed there."""
        start = pb.ExecStart(
            command=pb.Command(script=script, arguments=arguments),
            timeout_s=timeout_s,
            keep_bytes=0 if sink else keep_bytes,
            has_input=feed is not None,
        )
        return await self._exec(start, exec_id, feed or (), sink)

    async def _exec(
        self,
        start: pb.ExecStart,
        exec_id: str,
        feed: Iterable[bytes] = (),
        sink: Callable[[bytes], object] | None = None,
    ) -> pb.ExecResult:
        start.MergeFrom(pb.ExecStart(sandbox=self._ref, exec_id=exec_id or new_id()))
        if start.has_input or sink:
            result = await self._stream(start, feed, sink)
        else:
            result = await self.broker.Run(start, timeout=start.timeout_s + MARGIN_S)
        if result.ending == pb.ENDING_SANDBOX_MISSING:
            raise SandboxLost
        return result

    async def _stream(
        self, start: pb.ExecStart, feed: Iterable[bytes], sink: Callable[[bytes], object] | None
    ) -> pb.ExecResult:
        async def frames() -> AsyncIterator[pb.ExecRequest]:
            yield pb.ExecRequest(start=start)
            for chunk in feed:
                yield pb.ExecRequest(input=chunk)

        result = pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        call = self.broker.Exec(frames(), timeout=start.timeout_s + MARGIN_S)
        try:
            async for frame in call:
                if frame.HasField("result"):
                    result = frame.result
                elif sink:
                    sink(frame.output)
        finally:
            call.cancel()
        return result


class Sandboxes:
    """One job's sandboxes. Each gets a new name, so no try meets the leftovers of another."""

    def __init__(self, broker: BrokerServiceStub, job: Job) -> None:
        self._broker = broker
        self._job = job
        self._prefix = f"{job.scope.session_id[-12:]}-{job.scope.ticket_id[-12:] or 'base'}-"

    def named(self, kind: pb.SandboxKind.ValueType, name: str) -> Sandbox:
        return Sandbox(self._broker, self._job.scope, kind, name)

    async def fresh(self, kind: pb.SandboxKind.ValueType, keep: str = "") -> tuple[Sandbox, str]:
        """Starts one in place of all but `keep`. Also returns the back end's notice."""
        await self.remove_all(keep)
        sandbox = self.named(kind, self._prefix + new_id()[-6:])
        try:
            started = await sandbox.start()
            await self._job.confirm()
        except BaseException:
            # The broker finishes a start that its caller left, perhaps after the job's last cleaning up.
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(TIDYING_S):
                    await sandbox.remove()
            raise
        return sandbox, started.notice

    async def remove_all(self, keep: str = "") -> None:
        found = await self._broker.InspectSandboxes(
            pb.InspectSandboxesRequest(project_id=self._job.scope.project_id)
        )
        # After the listing, so that a worker which has lost its lease cannot remove its successor's.
        await self._job.confirm()
        for each in found.sandboxes:
            if each.name.startswith(self._prefix) and each.name != keep:
                await self.named(each.kind, each.name).remove()
