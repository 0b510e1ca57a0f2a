"""What the broker asks of a back end."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Awaitable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tallyworks.broker.streams import Excerpt, Sink
from tallyworks.core.errors import Refusal
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_UNAVAILABLE

ERRORS_KEPT_BYTES = 4096
KILL_GRACE_S = 5
CACHES_KEPT = timedelta(days=30)
# Undoes what keeps an agent's commands from waiting for a person.
INTERACTIVE = pb.Command(
    script="unset CI NO_COLOR PAGER GIT_PAGER MANPAGER EDITOR VISUAL GIT_EDITOR GIT_TERMINAL_PROMPT; "
    r"export TERM=xterm-256color PS1='sandbox:\w\$ ' PATH=/project/.venv/bin:$PATH; exec bash --norc -i"
)

Input = AsyncIterable[bytes | pb.Window]
"""If it raises InputLost, the command is killed before it can see an end of input."""


class StillPulling(Refusal):
    def __init__(self, image: str) -> None:
        super().__init__(ERROR_CODE_UNAVAILABLE, f"The image {image} is still being pulled. Wait for it.")


class Unresponsive(Exception):
    """A sandbox did not kill a command when asked."""


@dataclass(frozen=True)
class Job:
    command: pb.Command
    timeout_s: float
    output: Sink
    errors: Sink | None = None
    """Without it, errors are merged into the output."""
    input: Input | None = None
    setup: bool = False
    """Runs with egress, apart from the sandbox's other processes."""
    claimed: Awaitable[bool] | None = None
    """A shell may start meanwhile, but is given the command only once this has come true."""
    window: pb.Window | None = None
    """Runs it in a terminal of this size. The input may then hold new sizes."""


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


class Backend(ABC):
    """It sees one installation's sandboxes. Starts, stops and removals of one sandbox never overlap."""

    notice = ""

    @abstractmethod
    async def start(self, sandbox: pb.SandboxRecord, spec: SandboxSpec) -> None:
        """Makes the sandbox run under `spec`, with the files that it has. Refuses with NO_SANDBOX."""

    @abstractmethod
    async def stop(self, sandbox_id: str) -> None: ...

    @abstractmethod
    async def remove(self, sandbox_id: str) -> None: ...

    @abstractmethod
    async def observe(self, sandbox_id: str) -> pb.SandboxState.ValueType: ...

    @abstractmethod
    async def existing(self) -> set[str]:
        """The ids of the sandboxes of which anything is left."""

    @abstractmethod
    async def execute(
        self, order: pb.Order, input: Input, output: Sink, claimed: Awaitable[bool] | None = None
    ) -> pb.ExecResult:
        """Runs the command, once `claimed` has come true. The order says which of the streams it uses."""

    async def recall(self, order: pb.Order) -> pb.ExecResult:
        """The result of an earlier command, if it went on after the broker lost sight of it."""
        return pb.ExecResult(ending=pb.ENDING_UNKNOWN)


class LocalBackend(Backend):
    """One whose commands this process runs itself."""

    outlives_broker = False
    """Its sandboxes stay when the broker stops, so commands under way are given time to end."""

    @abstractmethod
    async def run(self, sandbox_id: str, job: Job) -> pb.ExecResult:
        """Returns the ending and the exit code, once all output has gone to the job's sinks."""

    @abstractmethod
    async def checks(self) -> list[Check]:
        """How sandboxes and their egress are made, and which limits hold. Refuses if none can be."""

    @abstractmethod
    async def drop_caches(self, before: datetime) -> None:
        """Deletes the package caches that are older, of projects with no sandbox that could depend on one."""

    async def expire_caches(self) -> None:
        await self.drop_caches(datetime.now(UTC) - CACHES_KEPT)

    @abstractmethod
    async def close(self) -> None:
        """Ends every sandbox's processes, and starts no more."""

    async def execute(
        self, order: pb.Order, input: Input, output: Sink, claimed: Awaitable[bool] | None = None
    ) -> pb.ExecResult:
        start, keep = order.start, order.start.keep_bytes
        kept = Excerpt(keep - keep // 2, keep // 2) if keep else Excerpt(0, ERRORS_KEPT_BYTES)
        streamed_bytes = 0

        async def stream(chunk: bytes) -> None:
            nonlocal streamed_bytes
            streamed_bytes += len(chunk)
            await output(chunk)

        terminal = start.HasField("terminal")
        job = Job(
            INTERACTIVE if terminal else start.command,
            start.timeout_s,
            output=kept.write if keep else stream,
            errors=None if keep else kept.write,
            input=input if start.has_input else None,
            setup=order.setup,
            claimed=claimed,
            window=start.terminal if terminal else None,
        )
        result = await self.run(order.sandbox_id, job)
        head, tail = kept.parts()
        result.head, result.tail = (head, tail) if keep else (head + tail, b"")
        result.total_bytes = kept.total_bytes if keep else streamed_bytes
        return result


def project_of(sandbox_id: str) -> str:
    return sandbox_id.partition("-")[0]


def preamble(command: pb.Command) -> bytes:
    """Bash that sets the arguments and `__script`. The kernel would limit each to 128 KiB."""
    return f"set -- {' '.join(map(_quoted, command.arguments))}; __script={_quoted(command.script)}".encode()


def _quoted(text: str) -> str:
    """Not `shlex.quote`: on its form, bash takes time quadratic in the number of apostrophes."""
    return '"' + re.sub(r'([\\$"`])', r"\\\1", text) + '"'
