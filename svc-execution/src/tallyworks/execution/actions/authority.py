"""The one way to an outside effect: propose it, have it decided, and only then do it."""

import asyncio
from dataclasses import dataclass
from functools import partial

from tallyworks.core.errors import Refusal
from tallyworks.execution import log, policy
from tallyworks.execution.jobs import Job
from tallyworks.execution.services import Services
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_ASK, RULING_DENY, Decision, Proposal
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN, Actor

# A longer script could hold up every other job while it is parsed.
QUICK_COMMAND_CHARACTERS = 2000
ONLY_TALKS = Decision(ruling=RULING_DENY, reason="This chat is advisory. Work is done from a delivery chat.")


class Waiting(Exception):
    """Only a person can take the work further."""


class Denied(Refusal):
    def __init__(self, proposal: Proposal, decision: Decision) -> None:
        what = (proposal.WhichOneof("what") or "").replace("_", " ")
        super().__init__(
            ERROR_CODE_FORBIDDEN,
            f"The {what} {'were' if what.endswith('s') else 'was'} not allowed. {decision.reason}",
        )


@dataclass
class Action:
    number: int
    proposal: Proposal
    decision: Decision


@dataclass
class Slot:
    """The part of a fold that holds an action until it has a result."""

    action: Action | None = None

    @property
    def pending(self) -> bool:
        return bool(self.action and self.action.decision.ruling == RULING_ASK)

    def apply(self, number: int, body: object) -> None:
        match body:
            case pb.ActionProposed(proposal=proposal) if not proposal.HasField("merge"):
                self.action = Action(number, proposal, body.decision)
            case pb.ActionDecided() if self.action and body.action == self.action.number:
                self.action.decision = body.decision
            case pb.ToolReturned() | pb.SentBack() | pb.Committed() | pb.Pushed() | pb.PullRequestOpened():
                self.action = None


@dataclass(frozen=True)
class Authority:
    services: Services
    job: Job
    slot: Slot
    # Whether commands can reach the network.
    network: bool = False

    async def authorize(self, proposal: Proposal, actor: Actor = log.PLATFORM) -> None:
        """Returns once exactly this has been allowed."""
        slot = self.slot
        if slot.action is None or slot.action.proposal != proposal:
            await self.withdraw()
            await self.job.record(await self.decided(proposal), actor=actor)
        assert slot.action
        if slot.pending:
            raise Waiting
        if slot.action.decision.ruling == RULING_DENY:
            raise Denied(proposal, slot.action.decision)

    async def decided(self, proposal: Proposal) -> pb.ActionProposed:
        session = self.job.session
        if session.advisory:
            return pb.ActionProposed(proposal=proposal, decision=ONLY_TALKS)
        rules = (await self.services.work_settings.get(session.project_id)).policy
        decide = partial(policy.decide, role=await self.services.roles.behind(session), network=self.network)
        if len(proposal.command) < QUICK_COMMAND_CHARACTERS:
            decision = decide(proposal, rules)
        else:
            decision = await asyncio.to_thread(decide, proposal, rules)
        return pb.ActionProposed(proposal=proposal, decision=decision)

    async def withdraw(self) -> None:
        if (action := self.slot.action) and self.slot.pending:
            reason = "It needs a person's approval, and the work has stopped."
            decision = Decision(ruling=RULING_DENY, reason=reason)
            await self.job.record(pb.ActionDecided(action=action.number, decision=decision))
