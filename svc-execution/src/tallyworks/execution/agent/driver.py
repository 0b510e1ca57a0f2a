"""Carries out the effect that an agent's loop names."""

from abc import ABC, abstractmethod
from contextlib import suppress

from google.protobuf.message import Message

from tallyworks.execution.actions.authority import Authority, Denied
from tallyworks.execution.agent import loop, model, router
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.log import Behind
from tallyworks.execution.tools.base import failed
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import Failure

# A tool's result, and the events that share its commit.
Result = tuple[pb.ToolReturned, list[Message]]


class Driver(ABC):
    """A ticket and a chat differ only in where tools run and in what the note says."""

    def __init__(self, authority: Authority, conversation: Conversation, halt: Failure | None) -> None:
        self.authority = authority
        self.services = authority.services
        self.job = authority.job
        self.conversation = conversation
        self.agent = conversation.agent
        self._halt = halt

    @abstractmethod
    async def perform(self, effect: loop.RunTool) -> Result | None:
        """Runs a tool that has been allowed. Nothing means that its result comes in a later step."""

    async def note(self) -> str:
        return ""

    async def step(self) -> None:
        job, conversation, actor = self.job, self.conversation, self.agent.actor
        settings = await self.services.work_settings.get(job.session.project_id)
        step_limit = self.agent.steps or settings.step_limit
        match effect := loop.next_effect(conversation, step_limit, self._halt):
            case loop.CallModel() if small_model := await self._router():
                await job.record(
                    await router.route(self.services.metering, job.scope, conversation, small_model),
                    actor=router.ROUTER,
                )
            case loop.CallModel():
                note = "\n".join(filter(None, (loop.note(conversation, step_limit), await self.note())))
                await self._record(await model.call(self.services, job, conversation, note), [], step_limit)
            case loop.RunTool():
                if result := await self._run_tool(effect):
                    result[0].MergeFrom(pb.ToolReturned(agent=self.agent.name, call_id=effect.call.call.id))
                    await self._record(*result, step_limit)
            case pb.TurnEnded() if conversation.asking:
                await model.cancel(self.services.metering, job, conversation)
                await job.record(effect, actor=actor)
            case pb.ModelAsked() if effect.reads:
                # One of those messages may just have been taken back.
                await job.record(effect, actor=actor, if_current=True)
            case _:
                await job.record(effect, actor=actor)

    async def _router(self) -> str:
        """Its model, if it is on and has yet to guess. A small menu is not worth a call."""
        if self.conversation.routed is not None or sum(not tool.ends_turn for tool in self.agent.tools) <= 2:
            return ""
        return await self.services.routers.model_of(self.job.scope.workspace_id)

    async def _run_tool(self, effect: loop.RunTool) -> Result | None:
        try:
            if proposal := effect.tool.proposal:
                await self.authority.authorize(proposal, self.agent.actor)
            return await self.perform(effect)
        except Denied as denial:
            return failed(f"Not run. {denial.message}"), []

    async def _record(
        self, result: pb.ModelAnswered | pb.ToolReturned, beside: list[Message], step_limit: int
    ) -> None:
        """One commit takes a result and the next intent, unless the log has news that may change that."""
        intent: Message | None = None
        match loop.next_effect(self.conversation.after(result), step_limit, self._halt):
            case pb.ModelAsked() as asked:
                intent = asked
            case loop.RunTool(tool=tool) if proposal := tool.proposal:
                intent = await self.authority.decided(proposal)
        if intent:
            with suppress(Behind):
                await self.job.record(result, *beside, intent, actor=self.agent.actor, if_current=True)
                return
        await self.job.record(result, *beside, actor=self.agent.actor)
