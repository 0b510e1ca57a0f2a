"""A small model guesses the next tool, so that the agent's model is sent fewer definitions."""

import re
import time

from tallyworks.core.errors import Refusal
from tallyworks.execution.agent.agent import packaged
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import ACTOR_KIND_SYSTEM, Actor, Scope
from tallyworks.v1.log_pb2 import ToolRouted
from tallyworks.v1.metering_pb2 import CompleteRequest
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

TIMEOUT_S = 10
MAX_OUTPUT_TOKENS = 200
RECENT_MESSAGES = 3
EXCERPT_CHARACTERS = 500
ROUTER = Actor(kind=ACTOR_KIND_SYSTEM, id="router")


def _question(conversation: Conversation) -> list[chat.Message]:
    tools = "\n".join(f"{each.name}: {each.description}" for each in conversation.agent.definitions)
    recent = (
        " ".join([each.text[:EXCERPT_CHARACTERS], *(f"[called {call.name}]" for call in each.calls)])
        for each in conversation.messages[-RECENT_MESSAGES:]
    )
    return [
        chat.Message(role=chat.ROLE_SYSTEM, text=f"{packaged('router')}\n\n{tools}"),
        chat.Message(role=chat.ROLE_USER, text="\n---\n".join(recent)),
    ]


async def route(
    metering: MeteringServiceStub, within: Scope, conversation: Conversation, model: str
) -> ToolRouted:
    """It never fails: with no tool in its answer, the menu stays whole."""
    request = CompleteRequest(
        call_id=f"{within.session_id}/{conversation.first_asked}/router#{conversation.asking}",
        scope=conversation.agent.scope(within),
        choice=ModelChoice(model=model),
        messages=_question(conversation),
        max_output_tokens=MAX_OUTPUT_TOKENS,
    )
    request.scope.actor.CopyFrom(ROUTER)
    routed, started = ToolRouted(agent=conversation.agent.name), time.monotonic()
    try:
        async for frame in metering.Complete(request, timeout=TIMEOUT_S):
            names = {tool.name for tool in conversation.agent.tools}
            words = re.findall(r"\w+", frame.completion.message.text)
            routed.tool = next((word for word in words if word in names), "")
            routed.error = frame.completion.error.message
    except Refusal as refusal:
        routed.error = refusal.message
    routed.latency_ms = round((time.monotonic() - started) * 1000)
    return routed
