"""The chats' gRPC surface."""

from collections.abc import Sequence

from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.execution import log, roster
from tallyworks.execution.chat import handoffs, news, outlines, talk
from tallyworks.execution.chat.state import ChatState
from tallyworks.execution.chat.team import TALKERS
from tallyworks.execution.services import Services
from tallyworks.v1 import chats_pb2 as pb
from tallyworks.v1.chats_pb2_grpc import ChatServiceServicer
from tallyworks.v1.common_pb2 import Empty
from tallyworks.v1.execution_pb2 import CancelMessageRequest, ListEventsResponse, Session
from tallyworks.v1.forms_pb2 import FormAnswered
from tallyworks.v1.log_pb2 import SessionEvent
from tallyworks.v1.stories_pb2 import StoryReturned

AGENTS = [
    pb.AgentInfo(
        name=agent.name,
        area=agent.area,
        lead=agent.lead,
        does=agent.does,
        talks=agent.talks,
        tools=[tool.name for tool in agent.tools],
    )
    for agent in roster.AGENTS
]


def _chat(session: Session, state: ChatState) -> pb.Chat:
    chat = pb.Chat(
        id=session.id,
        project_id=session.project_id,
        title=state.title,
        advisory=session.advisory,
        agent=state.leader,
        agents=state.seats,
        working=[name for name, seat in state.seats.items() if seat.can_go_on],
        queued=state.queued,
        last_number=state.last_number,
        run_id=state.run_id,
        model=session.choice.model,
        created_at=session.created_at,
    )
    chat.state, chat.reason = state.standing()
    return chat


class Chats(ChatServiceServicer):
    def __init__(self, services: Services) -> None:
        self.services = services
        self.db = services.db
        self.outlines = outlines.Outlines(self.db, TALKERS)

    async def _shown(self, sessions: Sequence[Session]) -> list[pb.Chat]:
        return list(map(_chat, sessions, await self.outlines.load(sessions)))

    async def _one(self, session: Session) -> pb.Chat:
        return (await self._shown([session]))[0]

    async def StartChat(self, request: pb.StartChatRequest, context: Context) -> pb.Chat:
        return await self._one(await talk.start(self.services, request))

    async def GetChat(self, request: pb.ChatRequest, context: Context) -> pb.Chat:
        return await self._one(await log.session_of(self.db, request.scope, log.IS_CHAT))

    async def ListChats(self, request: pb.ListChatsRequest, context: Context) -> pb.ListChatsResponse:
        where = [log.sessions.c.project_id == request.scope.project_id, log.IS_CHAT]
        where += [log.IS_OPEN] if request.open_only else []
        found, next_cursor = await log.sessions.page(self.db, request.page, *where)
        return pb.ListChatsResponse(chats=await self._shown(found), next_cursor=next_cursor)

    async def SendMessage(self, request: pb.SendMessageRequest, context: Context) -> SessionEvent:
        async with talk.floor(self.services, request.scope) as chat:
            return await talk.send(chat, request.agent, request.text)

    async def CancelMessage(self, request: CancelMessageRequest, context: Context) -> Empty:
        async with talk.floor(self.services, request.scope) as chat:
            await talk.take_back(chat, request.number)
        return Empty()

    async def StopChat(self, request: pb.ChatRequest, context: Context) -> pb.Chat:
        async with talk.floor(self.services, request.scope) as chat:
            await talk.stop(chat)
        return await self._one(chat.session)

    async def CloseChat(self, request: pb.ChatRequest, context: Context) -> pb.Chat:
        async with talk.floor(self.services, request.scope) as chat:
            await talk.close(chat)
        return await self._one(chat.session)

    async def ListHandoffs(self, request: pb.ChatRequest, context: Context) -> ListEventsResponse:
        return ListEventsResponse(events=await handoffs.open_offers(self.db, request.scope.project_id))

    async def AcceptHandoff(
        self, request: pb.AcceptHandoffRequest, context: Context
    ) -> pb.AcceptHandoffResponse:
        async with talk.floor(self.services, request.scope) as chat:
            warnings = await talk.accept(self.services, chat, request.offer)
        return pb.AcceptHandoffResponse(chat=await self._one(chat.session), warnings=warnings)

    async def ListAgents(self, request: Empty, context: Context) -> pb.ListAgentsResponse:
        return pb.ListAgentsResponse(agents=AGENTS)


def listen(runtime: Runtime, services: Services) -> None:
    consume = runtime.bus.consume
    runtime.every(
        1, lambda: consume("execution", FormAnswered, lambda each, _: news.form_answered(services, each))
    )
    runtime.every(
        1, lambda: consume("execution", StoryReturned, lambda each, _: news.story_returned(services, each))
    )
