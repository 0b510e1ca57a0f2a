"""Chats with the planning agents, and the handoffs between them."""

from typing import Annotated

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject, SignedIn
from tallyworks.gateway.api.events import Event, event_id, logged, place_of
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.runs import SessionState
from tallyworks.gateway.api.scopes import ChatScope, ProjectRole, ProjectScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import chats_pb2 as pb
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import Empty
from tallyworks.v1.execution_pb2 import CancelMessageRequest


@strawberry.type(description="A conversation with the planning agents. `events` has what was said.")
class Chat:
    id: strawberry.ID
    title: str = about("The start of its first message.")
    advisory: bool = about("Whether it only talks, so that every action is denied.")
    state: SessionState = about("Whether it is open.")
    reason: str = about("What keeps it open, or what closed it.")
    agent: str = about("Where the team is in the flow: whom a message goes to, unless it names another.")
    agents: list[str] = about("The agents that have taken part, in the order in which they joined.")
    working: list[str] = about("The agents that are at work, and not waiting for a person.")
    run_id: strawberry.ID | None = about("The run that it last gave work to.")
    model: str = about("The model given to `startChat`, or empty.")
    created_at: Timestamp = about("When it was started.")
    last_number: int = about("The number of the latest event that these fields reflect.")
    queued = strawberry.field(
        lambda root: [logged(each) for each in root.queued],
        graphql_type=list[Event],
        description="People's messages that no agent has read yet.",
    )


@strawberry.type(description="An agent's offer to hand over to the next.")
class Handoff:
    id: strawberry.ID
    chat_id: strawberry.ID = about("The chat in which the next agent would start.")
    agent: str = about("The agent that offers.")
    target: str = about("The agent that would take over.")
    summary: str = about("What has been done, and what is open.")


@strawberry.type(description="The result of accepting a handoff.")
class Acceptance:
    chat: Chat = about("The chat, with the next agent in it.")
    warnings: list[str] = about("Questions that are still open. They do not block.")


@strawberry.type(description="One of the team.")
class Agent:
    name: str = about("Its name in logs, spend reports and bindings.")
    does: str = about("Its job, in a line.")
    area: str | None = about("`dev`, `qa` or `infra`.")
    lead: str | None = about("The lead of its area, if it is a member.")
    talks: bool = about("Whether a person can chat with it.")
    tools: list[str] = about("The names of its tools.")


@query(list[Agent], SignedIn())
async def agents(gateway: Gateway) -> list[pb.AgentInfo]:
    """The team, of at most 30, with the planning agents first and in the order of the flow."""
    return list((await gateway.chats.ListAgents(Empty())).agents)


@query(Chat, InProject(VIEWER))
async def chat(gateway: Gateway, scope: ChatScope) -> pb.Chat:
    """One chat."""
    return await gateway.chats.GetChat(pb.ChatRequest(scope=scope))


@query(Connection[Chat], InProject(VIEWER))
async def chats(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    open_only: Annotated[bool, argument("Leaves out those that are closed.")] = False,
) -> Connection[Chat]:
    """A project's chats, oldest first."""
    found = await gateway.chats.ListChats(pb.ListChatsRequest(scope=scope, page=page, open_only=open_only))
    return connection(found.chats, found.next_cursor)


@query(list[Handoff], InProject(VIEWER))
async def handoffs(gateway: Gateway, scope: ProjectScope) -> list[Handoff]:
    """The offers that wait for a person: at most one for each agent."""
    return [
        Handoff(
            id=event_id(event),
            chat_id=strawberry.ID(event.session_id),
            agent=event.actor.id,
            target=event.handoff_offered.target,
            summary=event.handoff_offered.summary,
        )
        for event in (await gateway.chats.ListHandoffs(pb.ChatRequest(scope=scope))).events
    ]


@mutation(Chat, InProject(DEVELOPER))
async def start_chat(
    gateway: Gateway,
    scope: ProjectScope,
    role: ProjectRole,
    text: Annotated[str, argument("The first message, such as an idea.")],
    agent: Annotated[
        str, argument("One that `talks`. `assistant` is only a model, at your expense.")
    ] = "ideation",
    advisory: Annotated[bool, argument("Only talk and keep records: deny every action.")] = False,
    model: Annotated[
        str, argument("For every agent, and for the work. Empty lets the bindings decide.")
    ] = "",
    bindings_first: Annotated[bool, argument("Use `model` only where no binding gives one.")] = False,
) -> pb.Chat:
    """Starts a chat under the project's budget. A maintainer's gives a project with no repository one."""
    request = pb.StartChatRequest(
        scope=scope,
        role=role,
        agent=agent,
        text=text,
        advisory=advisory,
        choice=ModelChoice(model=model, fallback=bindings_first),
    )
    return await gateway.chats.StartChat(request)


@mutation(int, InProject(DEVELOPER))
async def send_message(
    gateway: Gateway,
    scope: ChatScope,
    text: Annotated[str, argument("At most 20,000 characters.")],
    agent: Annotated[str, argument("Whom it is for. The default is the chat's `agent`.")] = "",
) -> int:
    """Returns the event's number. During a turn up to ten messages wait, and are read together."""
    request = pb.SendMessageRequest(scope=scope, agent=agent, text=text)
    return (await gateway.chats.SendMessage(request)).number


@mutation(bool, InProject(DEVELOPER))
async def cancel_message(
    gateway: Gateway, scope: ChatScope, number: Annotated[int, argument("What `sendMessage` returned.")]
) -> bool:
    """Takes back a message of yours that has not been read."""
    await gateway.chats.CancelMessage(CancelMessageRequest(scope=scope, number=max(number, 0)))
    return True


@mutation(Chat, InProject(DEVELOPER))
async def stop_chat(gateway: Gateway, scope: ChatScope) -> pb.Chat:
    """Ends its agents' turns at once. The next message starts one again."""
    return await gateway.chats.StopChat(pb.ChatRequest(scope=scope))


@mutation(Chat, InProject(DEVELOPER))
async def close_chat(gateway: Gateway, scope: ChatScope) -> pb.Chat:
    """Stops its agents, and withdraws its offers and pending actions. Work that it has started goes on."""
    return await gateway.chats.CloseChat(pb.ChatRequest(scope=scope))


@mutation(Acceptance, InProject(DEVELOPER))
async def accept_handoff(
    gateway: Gateway, scope: ProjectScope, id: strawberry.ID
) -> pb.AcceptHandoffResponse:
    """Starts the next agent with the brief, rules, stories and map. It counts once, however often sent."""
    scope.session_id, number = place_of(id, "handoff")
    return await gateway.chats.AcceptHandoff(pb.AcceptHandoffRequest(scope=scope, offer=number))


@mutation(Acceptance, InProject(DEVELOPER))
async def declare_ready(gateway: Gateway, scope: ChatScope) -> pb.AcceptHandoffResponse:
    """Ends the ideation and starts the product owner, with or without an offer. It needs one rule."""
    return await gateway.chats.AcceptHandoff(pb.AcceptHandoffRequest(scope=scope))
