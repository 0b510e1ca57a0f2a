"""The setup command's phase, which alone always has egress."""

from collections.abc import Awaitable
from typing import Protocol, TypeVar

from tallyworks.broker.backend import Job
from tallyworks.core.errors import Refusal
from tallyworks.v1.broker_pb2 import ExecResult
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX


class NoEgress(Refusal):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(ERROR_CODE_NO_SANDBOX, f"The sandbox cannot have a network ({cause}). {remedy}")


class Phase(Protocol):
    """Namespaces over a sandbox's files."""

    async def run(self, job: Job) -> ExecResult: ...

    async def stop(self) -> None: ...


P = TypeVar("P", bound=Phase)
P_co = TypeVar("P_co", bound=Phase, covariant=True)


class Launch(Protocol[P_co]):
    def __call__(self, *, egress: bool) -> Awaitable[P_co]: ...


async def set_up(job: Job, launch: Launch[P], launched: set[P]) -> ExecResult:
    """Runs it in a phase of its own, so that no other process ever has its network."""
    note = ""
    try:
        phase = await launch(egress=True)
    except NoEgress as refusal:
        note = f"\n[Setup ran offline. {refusal.message}]\n"
        phase = await launch(egress=False)
    try:
        result = await phase.run(job)
    finally:
        await phase.stop()
        launched.discard(phase)
    if note:
        await (job.errors or job.output)(note.encode())
    return result
