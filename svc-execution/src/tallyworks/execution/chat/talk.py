"""What a person does in a chat. Each is an event, which wakes the chat's job."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from google.protobuf.message import Message

from tallyworks.core.database import Transaction
from tallyworks.core.errors import conflict, invalid
from tallyworks.execution import log, repositories
from tallyworks.execution.chat import handoffs, outlines
from tallyworks.execution.chat.state import ChatState
from tallyworks.execution.chat.team import TALKERS
from tallyworks.execution.run.steering import check_room, taken_back
from tallyworks.execution.services import Services
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_MAINTAINER
from tallyworks.v1.catalog_service_pb2 import ResolveRequest
from tallyworks.v1.chats_pb2 import StartChatRequest
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.execution_pb2 import PURPOSE_CHAT, Session
from tallyworks.v1.planning_pb2 import GetOverviewRequest

TITLE_CHARACTERS = 80
FIRST, SECOND = "ideation", "product-owner"


def message(agent: str, text: str, cause: str = "") -> pb.MessagePosted:
    if agent not in TALKERS:
        raise invalid(f"You can talk to: {', '.join(TALKERS)}.")
    if not text.strip():
        raise invalid("The message is empty.")
    # A plain conversation has no records to fall back on, so it may forget its start rather than fail.
    return pb.MessagePosted(agent=agent, text=text, pinned=bool(TALKERS[agent].tools), cause=cause)


@dataclass
class Floor:
    """A chat that nobody else can append to for now."""

    tx: Transaction
    session: Session
    state: ChatState
    scope: Scope

    async def append(self, *bodies: Message) -> pb.SessionEvent:
        """Returns the last."""
        new = [log.event(body, actor=self.scope.actor) for body in bodies]
        await log.append(self.tx, self.session, new)
        return new[-1]

    async def post(self, posted: pb.MessagePosted) -> pb.SessionEvent:
        if self.state.closed:
            raise conflict(
                f"The chat is closed. {self.state.closed.reason} `tallyworks chat` starts another."
            )
        joining = [] if posted.agent in self.state.seats else [pb.AgentJoined(agent=posted.agent)]
        return await self.append(*joining, posted)


@asynccontextmanager
async def floor(services: Services, scope: Scope) -> AsyncIterator[Floor]:
    async with services.db.transaction() as tx:
        await log.take_turn(tx, scope.project_id)
        yield await take(tx, scope)


async def take(tx: Transaction, scope: Scope) -> Floor:
    session = await log.session_of(tx, scope, log.IS_CHAT, lock=True)
    (state,) = await outlines.load(tx, TALKERS, [session])
    return Floor(tx, session, state, scope)


async def create(tx: Transaction, session: Session, first: pb.MessagePosted) -> None:
    session.purpose = PURPOSE_CHAT
    started = pb.ChatStarted(title=" ".join(first.text.split())[:TITLE_CHARACTERS])
    more = (pb.AgentJoined(agent=first.agent, leads=True), first)
    await log.create(tx, session, started, *(log.event(body, actor=session.scope.actor) for body in more))


async def start(services: Services, request: StartChatRequest) -> Session:
    first = message(request.agent or FIRST, request.text)
    agent = TALKERS[first.agent]
    resolving = ResolveRequest(
        scope=agent.scope(request.scope), choice=agent.choice(request.choice), needs_tools=bool(agent.tools)
    )
    await services.catalog.Resolve(resolving)
    advisory = request.advisory or not agent.changes
    if not advisory and request.role >= MEMBER_ROLE_MAINTAINER:
        await repositories.ensure(services, request.scope)
    session = Session(scope=request.scope, role=request.role, choice=request.choice, advisory=advisory)
    async with services.db.transaction() as tx:
        await create(tx, session, first)
    return session


async def send(chat: Floor, agent: str, text: str) -> pb.SessionEvent:
    check_room(chat.state.queued)
    return await chat.post(message(agent or chat.state.leader, text))


async def take_back(chat: Floor, number: int) -> None:
    await chat.append(taken_back(chat.state.queued, number, chat.scope.actor))


async def stop(chat: Floor) -> None:
    if any(seat.busy for seat in chat.state.seats.values()):
        await chat.append(pb.StopAsked())


async def close(chat: Floor) -> None:
    if not chat.state.closed:
        reason = "A person closed the chat."
        withdrawn = (pb.HandoffSettled(offer=offer, reason=reason) for offer in chat.state.offers)
        await chat.append(*withdrawn, pb.SessionClosed(reason=reason))


async def accept(services: Services, chat: Floor, number: int) -> list[str]:
    """With no number, the person says that the idea is ready. Returns warnings."""
    overview = await services.planning.GetOverview(GetOverviewRequest(scope=chat.scope))
    number = number or await _readiness(chat, has_rule=bool(overview.rules))
    offered, settled = await log.settlement(chat.tx, chat.session.id, "offered", "settled", number, "handoff")
    if settled and not settled.handoff_settled.accepted:
        raise conflict(f"That offer no longer stands. {settled.handoff_settled.reason}")
    if not settled:
        offer = offered.handoff_offered
        await handoffs.refuse_if_active(chat.tx, TALKERS, chat.session.scope, offer.target)
        text = f"[The person accepted a handoff to you, and it is your turn.]\n{offer.summary}".strip()
        await chat.append(
            pb.HandoffSettled(offer=number, accepted=True), pb.AgentJoined(agent=offer.target, leads=True)
        )
        await log.append(chat.tx, chat.session, [log.event(message(offer.target, text))])
    count = overview.open_question_count
    return [f"Open questions: {count}. The team goes on without their answers."] if count else []


async def _readiness(chat: Floor, *, has_rule: bool) -> int:
    """The ideation agent's offer, or else one that the person makes in its place."""
    if chat.state.closed or chat.state.leader != FIRST:
        raise conflict("Only an open chat with the ideation agent can be called ready.")
    if not has_rule:
        raise conflict(handoffs.NO_RULE)
    for earlier in await handoffs.open_offers(chat.tx, chat.session.project_id):
        if earlier.handoff_offered.target == SECOND:
            if earlier.session_id == chat.session.id:
                return earlier.number
            await handoffs.withdraw(chat.tx, earlier, "Another idea was called ready.")
    return (await chat.append(pb.HandoffOffered(target=SECOND))).number
