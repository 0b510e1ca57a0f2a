"""A session for one action that belongs to no chat and no ticket. It is decided like any other."""

import sqlalchemy as sa
from google.protobuf.message import Message

from tallyworks.core.database import Transaction
from tallyworks.core.errors import Refusal, conflict
from tallyworks.execution import log
from tallyworks.execution.actions import project_sandbox
from tallyworks.execution.actions.authority import Authority, Slot, Waiting
from tallyworks.execution.failures import failure_of
from tallyworks.execution.jobs import Job, Rest
from tallyworks.execution.services import Services
from tallyworks.execution.settings import instructions
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.common_pb2 import Actor, Scope
from tallyworks.v1.execution_pb2 import PURPOSE_ERRAND, Session, WorkSettings


async def ask(
    tx: Transaction, scope: Scope, role: int, proposal: Proposal, by: Actor | None = None, cause: str = ""
) -> Session:
    """`by` is the agent that asks, if the scope's person does not. A repeated `cause` asks nothing."""
    await log.take_turn(tx, scope.project_id)
    if cause and (earlier := await log.caused(tx, scope.project_id, cause)):
        return Session(id=earlier.session_id)
    is_errand = (log.sessions.c.project_id == scope.project_id) & (log.sessions.c.purpose == PURPOSE_ERRAND)
    still_open = log.events.c.session_id.in_(sa.select(log.sessions.c.id).where(is_errand, log.IS_OPEN))
    for event in await log.read_where(tx, still_open, log.events.c.number == 1):
        if _same(event.errand_asked.proposal, proposal):
            raise conflict("The same has been proposed, and is not decided yet.")
    session = Session(purpose=PURPOSE_ERRAND, scope=scope, role=role)  # type: ignore[arg-type]
    await log.create(tx, session, pb.ErrandAsked(proposal=proposal, by=by or scope.actor, cause=cause))
    return session


def _same(one: Proposal, other: Proposal) -> bool:
    if (change := one.instructions).added:
        return (change.name, change.added) == (other.instructions.name, other.instructions.added)
    return one == other or (one.HasField("ceiling") and one.ceiling.wanted == other.ceiling.wanted)


class Errand:
    def __init__(self, services: Services, job: Job) -> None:
        self._services = services
        self._job = job
        self._authority = Authority(services, job, Slot())
        self._asked = pb.ErrandAsked()
        self._closed = False

    def apply(self, event: pb.SessionEvent) -> None:
        self._authority.slot.apply(event.number, log.body_of(event))
        self._asked.MergeFrom(event.errand_asked)
        self._closed = self._closed or event.HasField("session_closed")

    async def step(self) -> None:
        if self._closed:
            raise Rest
        try:
            await self._authority.authorize(self._asked.proposal, self._asked.by)
        except Waiting:
            raise Rest from None
        done = await self._carry_out(self._asked.proposal)
        await self._job.record(*done, pb.SessionClosed(reason="It is done."))

    async def _carry_out(self, proposal: Proposal) -> list[Message]:
        services, job = self._services, self._job
        match proposal.WhichOneof("what"):
            case "sandbox":
                return [await project_sandbox.operate(services, job, proposal.sandbox)]
            case "instructions":
                async with job.transaction() as tx:
                    await instructions.apply(tx, job.scope, proposal.instructions, self._asked.by)
                return [pb.InstructionsChanged(change=proposal.instructions)]
        await services.work_settings.update(
            job.scope.project_id, WorkSettings(dev_ceiling=proposal.ceiling.wanted)
        )
        return []

    async def fail(self, refusal: Refusal) -> None:
        await self._job.record(
            pb.Failed(failure=failure_of(refusal)), pb.SessionClosed(reason=refusal.message)
        )
