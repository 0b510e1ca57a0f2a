"""What every stage of a ticket works with."""

import time
from dataclasses import dataclass, field

from tallyworks.execution.actions.authority import Authority
from tallyworks.execution.evidence.running import run_tests
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.jobs import Job
from tallyworks.execution.sandbox import Sandbox, Sandboxes
from tallyworks.execution.services import Services
from tallyworks.execution.ticket.state import TicketState
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.backlog_pb2 import MoveTicketRequest, Ticket
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_GATE, SANDBOX_KIND_TICKET
from tallyworks.v1.evidence_pb2 import TestRun
from tallyworks.v1.execution_pb2 import WorkSettings


@dataclass
class Work:
    services: Services
    job: Job
    state: TicketState
    mirror: Mirror
    sandboxes: Sandboxes
    checkpointed_at: float = field(default_factory=time.monotonic)

    @property
    def own_sandbox(self) -> Sandbox:
        return self.sandboxes.named(SANDBOX_KIND_TICKET, self.state.copy.sandbox)

    @property
    def gate_sandbox(self) -> Sandbox:
        return self.sandboxes.named(SANDBOX_KIND_GATE, self.state.gate_sandbox)

    async def settings(self) -> WorkSettings:
        return await self.services.work_settings.get(self.job.session.project_id)

    @property
    def authority(self) -> Authority:
        return Authority(self.services, self.job, self.state.slot, self.state.started.network)

    async def authorize(self, proposal: Proposal) -> None:
        await self.authority.authorize(proposal)

    async def run_tests(self, commit: str) -> tuple[TestRun, Sandbox]:
        """In a new sandbox, which takes the place of all but the developer's."""
        sandbox, _ = await self.sandboxes.fresh(SANDBOX_KIND_GATE, keep=self.state.copy.sandbox)
        commands, timeout_s = self.state.started.run.commands, self.services.settings.test_timeout_s
        return await run_tests(sandbox, self.mirror, commit, commands, timeout_s), sandbox

    async def move(self, request: MoveTicketRequest) -> Ticket:
        """Tells the backlog. A repeat within the same stage gets the first answer."""
        request.scope.CopyFrom(self.job.scope)
        request.request_id = f"{self.job.session.id}/{self.state.since}/{request.WhichOneof('move')}"
        request.branch = self.state.copy.branch
        return await self.services.backlog.MoveTicket(request)
