"""Carries out the effect that an agent's loop names."""

import time
from contextlib import suppress

from tallyworks.core.errors import Refusal
from tallyworks.execution.agent import loop, model
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.team import DEVELOPER
from tallyworks.execution.evidence.running import clean_copy
from tallyworks.execution.jobs import Behind
from tallyworks.execution.sandbox import SandboxLost
from tallyworks.execution.task import briefs, copies
from tallyworks.execution.task.work import Denied, Work
from tallyworks.execution.tools.base import Bench, failed
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_GATE


async def develop(work: Work) -> None:
    state = work.state
    due = time.monotonic() - work.checkpointed_at > work.services.settings.checkpoint_s
    if due and state.unsaved and not state.failure and not state.developer.open_calls:
        await checkpoint(work)
    await _take_step(work, state.developer)


async def review(work: Work) -> None:
    await _take_step(work, work.state.reviewer)


async def checkpoint(work: Work) -> None:
    work.checkpointed_at = time.monotonic()
    try:
        commit = await copies.checkpoint(work)
    except Refusal:
        # A copy may be in any state between two steps. What is still wrong shows when the work is handed in.
        return
    await work.job.record(pb.Checkpointed(commit=commit))


async def _take_step(work: Work, conversation: Conversation) -> None:
    job, metering = work.job, work.services.metering
    actor = conversation.agent.actor
    step_limit = (await work.settings()).step_limit
    match effect := loop.next_effect(conversation, step_limit, work.state.failure):
        case loop.CallModel():
            answer = await model.call(work.services, job, conversation, loop.note(conversation, step_limit))
            await _record(work, conversation, answer)
        case loop.RunTool():
            await _run_tool(work, conversation, effect)
        case pb.TurnEnded() if conversation.asking:
            await model.cancel(metering, job, conversation)
            await job.record(effect, actor=actor)
        case _:
            await job.record(effect, actor=actor)


async def _run_tool(work: Work, conversation: Conversation, effect: loop.RunTool) -> None:
    agent, state = conversation.agent, work.state
    sandbox = work.own_sandbox if agent is DEVELOPER else work.gate_sandbox
    bench = Bench(
        sandbox, f"{work.job.session.id}/{effect.call.place}", work.services.settings.test_timeout_s
    )
    restored = []
    try:
        if proposal := effect.tool.proposal:
            await work.authorize(proposal, agent.actor)
        result = await effect.tool.run(bench)
    except Denied as denial:
        result = failed(f"Not run. {denial.message}")
    except SandboxLost:
        if agent is DEVELOPER:
            result = failed(briefs.lost(state))
            restored.append(await copies.restore(work))
        else:
            result = failed(
                "The sandbox was lost, so this did not happen. You now have a clean copy of the commit."
            )
            restored.append(await _restore_gate(work))
    result.agent = agent.name
    result.call_id = effect.call.call.id
    await _record(work, conversation, result, *restored)


async def _record(
    work: Work,
    conversation: Conversation,
    result: pb.ModelAnswered | pb.ToolReturned,
    *restored: pb.CopyRestored,
) -> None:
    """One commit takes a result and the next intent, unless the log has news that may change that intent."""
    actor = conversation.agent.actor
    if intent := await _next_intent(work, conversation.after(result)):
        with suppress(Behind):
            await work.job.record(result, *restored, intent, actor=actor, if_current=True)
            return
    await work.job.record(result, *restored, actor=actor)


async def _next_intent(work: Work, conversation: Conversation) -> pb.ModelAsked | pb.ActionProposed | None:
    match loop.next_effect(conversation, (await work.settings()).step_limit, work.state.failure):
        case pb.ModelAsked() as asked:
            return asked
        case loop.RunTool(tool=tool) if proposal := tool.proposal:
            return await work.decided(proposal)
    return None


async def _restore_gate(work: Work) -> pb.CopyRestored:
    state = work.state
    sandbox, _ = await work.sandboxes.fresh(SANDBOX_KIND_GATE, keep=state.copy.sandbox)
    commands = state.started.run.commands
    await clean_copy(sandbox, work.mirror, state.copy.tip, commands, work.services.settings.test_timeout_s)
    return pb.CopyRestored(sandbox=sandbox.name, for_gate=True)
