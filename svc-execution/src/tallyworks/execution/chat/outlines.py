"""Reads chats without what their agents have said, which is enough to know who is doing what."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import sqlalchemy as sa

from tallyworks.core.database import Database, Queries
from tallyworks.execution import log
from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.chat.state import BULKY, ChatState
from tallyworks.v1.execution_pb2 import Session

KEPT = 1000


async def _catch_up(db: Queries, states: Mapping[str, ChatState]) -> None:
    unread = [
        (log.events.c.session_id == chat_id) & (log.events.c.number > state.last_number)
        for chat_id, state in states.items()
    ]
    for event in await log.read_where(db, sa.or_(sa.false(), *unread), log.events.c.type.not_in(BULKY)):
        # Another reader of the same state may have applied it meanwhile.
        if event.number > states[event.session_id].last_number:
            states[event.session_id].apply(event)


async def load(db: Queries, agents: Mapping[str, Agent], chats: Sequence[Session]) -> list[ChatState]:
    states = {chat.id: ChatState(agents) for chat in chats}
    await _catch_up(db, states)
    return list(states.values())


class Outlines:
    """Keeps those that were last shown, and reads only what is new. It must never see an open transaction."""

    def __init__(self, db: Database, agents: Mapping[str, Agent]) -> None:
        self._db = db
        self._state = lru_cache(KEPT)(lambda chat_id: ChatState(agents))

    async def load(self, chats: Sequence[Session]) -> list[ChatState]:
        states = {chat.id: self._state(chat.id) for chat in chats}
        await _catch_up(self._db, states)
        return list(states.values())


async def open_in(
    db: Queries, agents: Mapping[str, Agent], project_id: str
) -> list[tuple[Session, ChatState]]:
    """Oldest first."""
    chats = await log.sessions.all(db, log.sessions.c.project_id == project_id, log.IS_CHAT, log.IS_OPEN)
    return list(zip(chats, await load(db, agents, chats), strict=True))
