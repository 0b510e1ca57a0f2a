"""Makes room in a conversation without a model call: old steps become a list of what was done."""

from tallyworks.execution.agent.conversation import Conversation
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.log_pb2 import HistoryCompacted

FULL = 0.7
# A compaction costs the prompt cache, so it must free enough to last.
KEPT_SHARE = 0.35
WORTHWHILE_SHARE = 0.15
DIGEST_CHARACTERS = 3000
HEADING = "[Earlier steps were dropped to make room. Your work is unchanged. What you did, oldest first:]"


def compaction(conversation: Conversation) -> HistoryCompacted | None:
    """What to drop now. None if there is no need or, after a provider's refusal, nothing left to drop."""
    if not conversation.too_long and not 0 < conversation.context_tokens * FULL < conversation.tokens:
        return None
    messages = conversation.messages
    fixed = {*conversation.pinned, conversation.digest_at}
    sizes = [0 if at in fixed else message.ByteSize() for at, message in enumerate(messages)]
    # Cutting only before an answer keeps every call with its result.
    cuts = [at for at, message in enumerate(messages) if message.role == chat.ROLE_ASSISTANT]
    if not cuts:
        return None
    small_enough = (at for at in cuts if sum(sizes[at:]) <= KEPT_SHARE * sum(sizes))
    keep_from = next(small_enough, cuts[-1])
    if conversation.too_long and not any(sizes[:keep_from]):
        keep_from = len(messages)
    freed = sum(sizes[:keep_from])
    whole = sum(message.ByteSize() for message in messages)
    if not freed or (not conversation.too_long and freed < WORTHWHILE_SHARE * whole):
        return None
    digest = _digest(conversation, keep_from, min(DIGEST_CHARACTERS, whole // 10))
    return HistoryCompacted(agent=conversation.agent.name, keep_from=keep_from, digest=digest)


def _digest(conversation: Conversation, keep_from: int, limit: int) -> str:
    lines = []
    for at, message in enumerate(conversation.messages[:keep_from]):
        if at == conversation.digest_at:
            lines += message.text.splitlines()[1:]
        elif message.role == chat.ROLE_TOOL and message.failed:
            lines.append(f"  failed: {_short(message.text[-100:])}")
        elif message.role != chat.ROLE_TOOL and at not in conversation.pinned:
            lines += [_short(message.text[:400])] if message.text.strip() else []
            lines += [f"- {call.name} {_short(call.arguments[:150])}" for call in message.calls]
    text = "\n".join(lines)
    if len(text) > limit:
        text = text[len(text) - limit :].partition("\n")[2]
    return f"{HEADING}\n{text}"


def _short(text: str) -> str:
    return " ".join(text.split())
