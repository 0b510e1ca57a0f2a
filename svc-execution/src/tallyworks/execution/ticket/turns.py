"""The turns of a ticket's agents, whose tools run in its sandboxes."""

import asyncio
import time
from collections.abc import Awaitable

from tallyworks.core.errors import Refusal
from tallyworks.execution.agent import loop
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.driver import Driver, Result
from tallyworks.execution.evidence.running import clean_copy
from tallyworks.execution.sandbox import SandboxLost
from tallyworks.execution.ticket import briefs, copies, guidance
from tallyworks.execution.ticket.work import Work
from tallyworks.execution.tools.base import Bench, Tool, failed
from tallyworks.execution.tools.conclusions import Delegate, SubmitVerdict
from tallyworks.execution.tools.files import ReadFile
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_GATE

DELEGATE_TRIES = 2
GATE_LOST = "The sandbox was lost, so this did not happen. You now have a clean copy of the commit."


async def develop(work: Work) -> None:
    state = work.state
    due = time.monotonic() - work.checkpointed_at > work.services.settings.checkpoint_s
    step = TicketDriver(work, state.developer).step()
    if due and state.unsaved and not state.failure and state.developer.asking:
        await checkpoint(work, meanwhile=step)
    else:
        await step


async def review(work: Work) -> None:
    await TicketDriver(work, work.state.review.speaking(halted=bool(work.state.failure))).step()


async def checkpoint(work: Work, meanwhile: Awaitable[None] | None = None) -> None:
    """The files lie still while the model thinks, so saving them then takes none of the agent's time."""
    work.checkpointed_at = time.monotonic()
    saving = asyncio.create_task(_saved(work))
    try:
        if meanwhile:
            await meanwhile
        if saved := await saving:
            await work.job.record(saved)
    finally:
        saving.cancel()


async def _saved(work: Work) -> pb.Checkpointed | None:
    try:
        return pb.Checkpointed(commit=await copies.checkpoint(work))
    except Refusal:
        # A copy may be in any state between two steps. What is still wrong shows when the work is handed in.
        return None


class TicketDriver(Driver):
    def __init__(self, work: Work, conversation: Conversation) -> None:
        super().__init__(work.authority, conversation, work.state.failure)
        self._work = work

    async def perform(self, effect: loop.RunTool) -> Result | None:
        work, tool = self._work, effect.tool
        if isinstance(tool, Delegate):
            return await self._delegate(tool)
        if isinstance(tool, SubmitVerdict) and (objection := work.state.review.objection(tool)):
            return failed(objection), []
        develops = self.conversation is work.state.developer
        sandbox = work.own_sandbox if develops else work.gate_sandbox
        exec_id = f"{work.job.session.id}/{effect.call.place}"
        try:
            result = await tool.run(Bench(sandbox, exec_id, work.services.settings.test_timeout_s))
        except SandboxLost:
            if develops:
                return failed(briefs.lost(work.state)), [await copies.restore(work)]
            return failed(GATE_LOST), [await _restore_gate(work)]
        if develops:
            await self._guide(tool, result)
        return result, []

    async def _guide(self, tool: Tool, result: pb.ToolReturned) -> None:
        """Adds the AGENTS.md files that a call is the first to reach. Earlier messages stay in the cache."""
        state = self._work.state
        result.guidance.extend(
            guidance.reached(tool, (each for each in state.copy.guidance if each not in state.guided))
        )
        just_read = tool.path if isinstance(tool, ReadFile) else ""
        if unread := [file for file in result.guidance if file != just_read]:
            result.text += f"\n\n{await guidance.quoted(self._work.mirror, state.copy.base, unread)}"

    async def _delegate(self, tool: Delegate) -> Result | None:
        review = self._work.state.review
        if review.delegated is None:
            text = f"{review.brief}\n\n# What the QA lead asks of you\n{tool.focus}"
            posted = pb.MessagePosted(agent=tool.agent, text=text, pinned=True)
            await self.job.record(posted, actor=self.agent.actor)
            return None
        assert review.delegated.conclusion
        result = await tool.run(review.delegated.conclusion)
        if result.failed and review.failures[tool.agent] >= DELEGATE_TRIES:
            result.conclusion.CopyFrom(review.delegated.conclusion)
            result.conclusion.failure.reason = (
                f"{tool.agent} twice gave no verdict. {result.conclusion.failure.reason}"
            )
        return result, []


async def _restore_gate(work: Work) -> pb.CopyRestored:
    state = work.state
    sandbox, _ = await work.sandboxes.fresh(SANDBOX_KIND_GATE, keep=state.copy.sandbox)
    commands = state.started.run.commands
    await clean_copy(sandbox, work.mirror, state.copy.tip, commands, work.services.settings.test_timeout_s)
    return pb.CopyRestored(sandbox=sandbox.name, for_gate=True)
