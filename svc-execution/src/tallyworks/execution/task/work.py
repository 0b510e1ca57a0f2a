"""What every stage of a task works with."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial

from tallyworks.core.errors import Refusal
from tallyworks.execution import log, policy
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.jobs import Job
from tallyworks.execution.sandbox import Sandbox, Sandboxes
from tallyworks.execution.services import Services
from tallyworks.execution.task.state import TaskState
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_DENY, Decision, Proposal
from tallyworks.v1.backlog_pb2 import MoveTaskRequest, Task
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_GATE, SANDBOX_KIND_TASK
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN, Actor
from tallyworks.v1.execution_pb2 import WorkSettings

# A longer script could hold up every other job while it is parsed.
QUICK_COMMAND_CHARACTERS = 2000


class Waiting(Exception):
    """Only a person can take the task further."""


class Denied(Refusal):
    def __init__(self, proposal: Proposal, decision: Decision) -> None:
        what = (proposal.WhichOneof("what") or "").replace("_", " ")
        super().__init__(ERROR_CODE_FORBIDDEN, f"The {what} was not allowed. {decision.reason}")


@dataclass
class Work:
    services: Services
    job: Job
    state: TaskState
    mirror: Mirror
    sandboxes: Sandboxes
    checkpointed_at: float = field(default_factory=time.monotonic)

    @property
    def own_sandbox(self) -> Sandbox:
        return self.sandboxes.named(SANDBOX_KIND_TASK, self.state.copy.sandbox)

    @property
    def gate_sandbox(self) -> Sandbox:
        return self.sandboxes.named(SANDBOX_KIND_GATE, self.state.gate_sandbox)

    async def settings(self) -> WorkSettings:
        return await self.services.work_settings.get(self.job.session.project_id)

    async def authorize(self, proposal: Proposal, actor: Actor = log.PLATFORM) -> None:
        """Returns once exactly this has been allowed. Every action of a task comes through here."""
        state = self.state
        if state.action is None or state.action.proposal != proposal:
            await self.withdraw()
            await self.job.record(await self.decided(proposal), actor=actor)
        assert state.action
        if state.action.pending:
            raise Waiting
        if state.action.decision.ruling == RULING_DENY:
            raise Denied(proposal, state.action.decision)

    async def decided(self, proposal: Proposal) -> pb.ActionProposed:
        rules = (await self.settings()).policy
        role = await self.services.roles.behind(self.job.session)
        decide = partial(policy.decide, role=role, network=self.state.started.network)
        if len(proposal.command) < QUICK_COMMAND_CHARACTERS:
            decision = decide(proposal, rules)
        else:
            decision = await asyncio.to_thread(decide, proposal, rules)
        return pb.ActionProposed(proposal=proposal, decision=decision)

    async def withdraw(self) -> None:
        if (action := self.state.action) and action.pending:
            decision = Decision(
                ruling=RULING_DENY, reason="It needs a person's approval, and the task has stopped."
            )
            await self.job.record(pb.ActionDecided(action=action.number, decision=decision))

    async def move(self, request: MoveTaskRequest) -> Task:
        """Tells the backlog. A repeat within the same stage gets the first answer."""
        request.scope.CopyFrom(self.job.scope)
        request.request_id = f"{self.job.session.id}/{self.state.since}/{request.WhichOneof('move')}"
        request.branch = self.state.copy.branch
        return await self.services.backlog.MoveTask(request)
