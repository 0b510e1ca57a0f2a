"""Names an agent's next effect. It is pure: the same log always gives the same answer."""

from dataclasses import dataclass

from tallyworks.execution.agent.compaction import compaction
from tallyworks.execution.agent.conversation import Conversation, OpenCall
from tallyworks.execution.tools.base import Tool
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_CONTEXT_TOO_LONG, ORIGIN_MODEL, Failure

BAD_ANSWERS_TO_STOP = 3
REPEATS_TO_STOP = 5


@dataclass(frozen=True)
class CallModel:
    asked: int


@dataclass(frozen=True)
class RunTool:
    call: OpenCall
    tool: Tool


# The events among these need no work: they are recorded as they are.
Effect = CallModel | RunTool | pb.ModelAsked | pb.ToolReturned | pb.HistoryCompacted | pb.TurnEnded


def next_effect(conversation: Conversation, step_limit: int, halt: Failure | None) -> Effect:
    """For an agent that is in a turn, or has a message waiting. `halt` ends the turn from outside."""
    agent = conversation.agent.name
    if conversation.open_calls:
        return _answer_call(conversation, halt)
    if conversation.in_turn and (conclusion := _conclusion(conversation, step_limit, halt)):
        return pb.TurnEnded(agent=agent, conclusion=conclusion)
    if conversation.asking:
        return CallModel(conversation.asking)
    if compacted := compaction(conversation):
        return compacted
    if conversation.too_long and conversation.in_turn:
        what = "What the agent must keep" if conversation.agent.talks else "The ticket alone"
        reason = f"{what} does not fit the model's window. Shorten it, or use a larger model."
        failure = Failure(origin=ORIGIN_MODEL, reason=reason, code=ERROR_CODE_CONTEXT_TOO_LONG)
        return pb.TurnEnded(agent=agent, conclusion=pb.Conclusion(failure=failure))
    return pb.ModelAsked(agent=agent, reads=conversation.queued)


def _answer_call(conversation: Conversation, halt: Failure | None) -> Effect:
    call = conversation.open_calls[0]
    if halt:
        refusal = "Your turn was ended from outside. This call may or may not have run."
    elif conversation.conclusion:
        refusal = "Not run: your turn had ended."
    elif isinstance(call.tool, str):
        refusal = f"Not run. {call.tool}"
    elif call.tool.ends_turn and conversation.stumbled:
        refusal = "Not run: an earlier call in the same answer failed. See to that, then call this again."
    else:
        return RunTool(call, call.tool)
    return pb.ToolReturned(agent=conversation.agent.name, call_id=call.call.id, text=refusal, failed=True)


def _conclusion(conversation: Conversation, step_limit: int, halt: Failure | None) -> pb.Conclusion | None:
    if conversation.conclusion:
        return conversation.conclusion
    if halt:
        return pb.Conclusion(failure=halt)
    if conversation.asking:
        return None
    if conversation.bad_answers >= BAD_ANSWERS_TO_STOP:
        reason = f"{BAD_ANSWERS_TO_STOP} answers in a row were cut off or had no usable tool call."
    elif max(conversation.failures.values(), default=0) >= REPEATS_TO_STOP:
        (name, _, text), _ = conversation.failures.most_common(1)[0]
        reason = f"The model kept repeating a {name} call that fails, also after a warning: {text[:300]}"
    elif conversation.steps >= step_limit:
        reason = f"The model used its {step_limit} steps without finishing."
    else:
        return None
    return pb.Conclusion(failure=Failure(origin=ORIGIN_MODEL, reason=reason))


def note(conversation: Conversation, step_limit: int) -> str:
    """What varies from call to call. It comes last and is never stored, so the prompt stays cached."""
    left = step_limit - conversation.steps
    if left > min(10, step_limit // 4):
        return ""
    ending = conversation.agent.endings
    if conversation.agent.talks:
        ending = "an answer that has no call and says what remains"
    return f"[Answers left, with this one: {left}. End with {ending} before they run out.]"
