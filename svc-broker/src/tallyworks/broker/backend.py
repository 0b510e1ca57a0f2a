"""What the broker asks of a back end."""

from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from tallyworks.v1.backlog_pb2 import SandboxSpec
from tallyworks.v1.broker_pb2 import Command, ExecResult, SandboxRecord, SandboxState

Sink = Callable[[bytes], Awaitable[None]]


class InputLost(Exception):
    """The caller left before the end of a command's input."""


@dataclass(frozen=True)
class Job:
    command: Command
    timeout_s: float
    output: Sink
    errors: Sink | None = None
    """Without it, errors are merged into the output."""
    input: AsyncIterable[bytes] | None = None
    """If it raises InputLost, the command is killed before it can see an end of input."""
    setup: bool = False
    """Runs with egress, apart from the sandbox's other processes."""
    claimed: Awaitable[bool] | None = None
    """A shell may start meanwhile, but is given the command only once this has come true."""


class Backend(Protocol):
    """It sees one installation's sandboxes. Starts, stops and removals of one sandbox never overlap."""

    notice: str

    async def start(self, sandbox: SandboxRecord, spec: SandboxSpec) -> None:
        """Makes the sandbox run under `spec`, with the files that it has. Refuses with NO_SANDBOX."""

    async def stop(self, sandbox_id: str) -> None: ...

    async def remove(self, sandbox_id: str) -> None: ...

    async def observe(self, sandbox_id: str) -> SandboxState.ValueType: ...

    async def run(self, sandbox_id: str, job: Job) -> ExecResult:
        """Returns the ending and the exit code, once all output has gone to the job's sinks."""

    async def existing(self) -> set[str]:
        """The ids of the sandboxes of which anything is left."""

    async def close(self) -> None:
        """Ends every sandbox's processes, and starts no more."""
