"""Where a planning agent's call runs."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from google.protobuf.message import Message

from tallyworks.core.errors import Refusal
from tallyworks.execution.actions.authority import Authority
from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.chat.state import ChatState
from tallyworks.execution.failures import is_passing
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.jobs import Job
from tallyworks.execution.services import Services
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.log_pb2 import ToolReturned
from tallyworks.v1.planning_pb2 import GetOverviewRequest, Overview

T = TypeVar("T")


@dataclass
class Desk:
    authority: Authority
    chat: ChatState
    agent: Agent
    # Derived from the call's place in the log, so that a repeat after a crash gets the first answer.
    request_id: str = ""
    # Events that share the commit of the call's result.
    beside: list[Message] = field(default_factory=list)

    @property
    def services(self) -> Services:
        return self.authority.services

    @property
    def job(self) -> Job:
        return self.authority.job

    @cached_property
    def scope(self) -> Scope:
        return self.agent.scope(self.job.scope)

    async def overview(self) -> Overview:
        return await self.services.planning.GetOverview(GetOverviewRequest(scope=self.scope))

    async def repository(self) -> tuple[Mirror, str]:
        """With the commit that work starts from."""
        mirror = await self.services.project_mirror(self.job.scope)
        return mirror, await mirror.fetch(await mirror.default_branch())

    async def allowed(self, propose: Callable[[], Awaitable[Proposal]]) -> Proposal:
        """A proposal is made once, so that what runs is what the person was shown."""
        action = self.authority.slot.action
        proposal = action.proposal if action else await propose()
        await self.authority.authorize(proposal, self.agent.actor)
        return proposal

    async def each(self, items: Iterable[T], save: Callable[[T, str], Awaitable[str]]) -> ToolReturned:
        """Each item succeeds or fails alone. `save` also gets its request's id, and says what happened."""
        said, refused = [], False
        for position, item in enumerate(items, 1):
            try:
                said.append(await save(item, f"{self.request_id}/{position}"))
            except Refusal as refusal:
                if is_passing(refusal):
                    raise
                refused = True
                said.append(f"Number {position} was not saved. {refusal.message}")
        return ToolReturned(text=_joined(said), failed=refused)


def _joined(said: list[str]) -> str:
    """A line that holds for every item, such as a check that was skipped, is said once, at the end."""
    items = [each.split("\n") for each in said]
    shared = [line for line in items[0] if all(line in lines for lines in items)]
    return "\n".join([*(line for lines in items for line in lines if line not in shared), *shared])
