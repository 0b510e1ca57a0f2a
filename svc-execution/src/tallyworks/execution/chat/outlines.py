"""Reads chats without what their agents have said, which is enough to know who is doing what."""

from collections.abc import Mapping, Sequence

from tallyworks.core.database import Queries
from tallyworks.execution import log
from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.chat.state import BULKY, ChatState
from tallyworks.v1.execution_pb2 import Session


async def load(db: Queries, agents: Mapping[str, Agent], chats: Sequence[Session]) -> list[ChatState]:
    states = {chat.id: ChatState(agents) for chat in chats}
    for event in await log.read_where(
        db, log.events.c.session_id.in_(states), log.events.c.type.not_in(BULKY)
    ):
        states[event.session_id].apply(event)
    return list(states.values())


async def open_in(
    db: Queries, agents: Mapping[str, Agent], project_id: str
) -> list[tuple[Session, ChatState]]:
    """Oldest first."""
    chats = await log.sessions.all(db, log.sessions.c.project_id == project_id, log.IS_CHAT, log.IS_OPEN)
    return list(zip(chats, await load(db, agents, chats), strict=True))
