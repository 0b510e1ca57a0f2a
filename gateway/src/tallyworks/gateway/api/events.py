"""What has happened in a project: a run's log, and the live stream."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Annotated, Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.core.bus import Bus
from tallyworks.core.errors import not_found
from tallyworks.core.streams import merged
from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import Count, about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.provenance import named
from tallyworks.gateway.api.resolvers import query, subscription
from tallyworks.gateway.api.scopes import ProjectId
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.narration import is_routine, narrate
from tallyworks.gateway.spend import notices
from tallyworks.v1.announcements_pb2 import TextStreamed
from tallyworks.v1.execution_pb2 import ListEventsRequest
from tallyworks.v1.log_pb2 import SessionEvent
from tallyworks.v1.planning_pb2 import PlanningChanged
from tallyworks.v1.repositories_pb2 import RepositoryEvent


@strawberry.type(description="A model's call of a tool.")
class ToolCall:
    id: str = about("The `callId` of the `tool_returned` event that answers it.")
    name: str = about("The tool.")
    arguments: str = about("As the model wrote them: JSON, unless it erred.")


@strawberry.type(description="One thing that happened. It never holds an amount of money.")
class Event:
    type: str = about(
        "Such as `model_answered`, `tests_ran` or `run_rested`. `text` is an answer in progress."
    )
    text: str = about("What happened, in words. For the type `text`, the answer's next piece.")
    detail: str = about("The long text behind it: a message, an output, a log.", default="")
    at: Timestamp | None = about("When it happened. Null for a budget's notice and for `text`.", default=None)
    actor: str | None = about("`user:ID`, `agent:NAME` or `system:platform`.", default=None)
    session_id: strawberry.ID | None = about("The run or the chat that it belongs to, if any.", default=None)
    ticket_id: strawberry.ID | None = about("The ticket that it is about, if any.", default=None)
    number: int | None = about(
        "Its place in its run's log, from 1. For `text`, that of the `model_asked` that is being answered.",
        default=None,
    )
    cursor: Count | None = about("In a subscription: where to resume. Null for `text`.", default=None)
    agent: str | None = about("The agent whose conversation it is part of.", default=None)
    model: str | None = about(
        "For `model_answered`: the model that wrote it, without its provider.", default=None
    )
    said: str | None = about("For `model_answered`: its words, without its calls.", default=None)
    calls: list[ToolCall] = about("For `model_answered`: its calls.", default_factory=list)
    call_id: str | None = about("For `tool_returned`: the call that it answers.", default=None)
    failed: bool = about("Whether it tells of a call, a turn or a step that failed.", default=False)
    routine: bool = about("Whether it is bookkeeping, or another event says it better.", default=False)
    form_id: strawberry.ID | None = about("For `form_asked`: what `answerForm` takes.", default=None)
    cancels: int | None = about("For `message_cancelled`: the number of that message.", default=None)


def event_id(event: SessionEvent) -> strawberry.ID:
    """Of an action or an offer, which is the event that made it."""
    return strawberry.ID(f"{event.session_id}-{event.number}")


def place_of(given_id: str, what: str) -> tuple[str, int]:
    """The session and the number in an `event_id`."""
    session_id, _, number = given_id.rpartition("-")
    if not (session_id and number.isdecimal() and len(number) < 19 and int(number)):
        raise not_found(what)
    return session_id, int(number)


def _tells_of_failure(event: SessionEvent) -> bool:
    ended_badly = event.HasField("failed") or event.turn_ended.conclusion.HasField("failure")
    return ended_badly or event.tool_returned.failed or bool(event.sandbox_changed.fault)


def logged(event: SessionEvent) -> Event:
    text, detail = narrate(event)
    kind, answer = event.WhichOneof("body") or "", event.model_answered
    return Event(
        type=kind,
        text=text,
        detail=detail,
        at=event.at,
        actor=named(event.actor),
        session_id=strawberry.ID(event.session_id),
        ticket_id=strawberry.ID(event.ticket_id),
        number=event.number,
        agent=getattr(getattr(event, kind), "agent", ""),
        model=answer.model.partition("/")[2],
        said=answer.message.text,
        calls=list(answer.message.calls),  # type: ignore[arg-type]
        call_id=event.tool_returned.call_id,
        failed=_tells_of_failure(event),
        routine=is_routine(event),
        form_id=strawberry.ID(event.form_asked.form_id),
        cancels=event.message_cancelled.number,
    )


def _noticed(event: notices.Notice) -> Event:
    run_id, ticket_id = notices.place(event)
    return Event(
        type=notices.TYPES[type(event)],
        text=notices.sentence(event),
        session_id=strawberry.ID(run_id),
        ticket_id=strawberry.ID(ticket_id),
    )


def _planned(event: PlanningChanged) -> Event:
    return Event(type="planning_changed", text=event.text, actor=named(event.actor))


# The events that members may see, and how each is shown. Any other stays inside the platform.
SHOWN: dict[Any, Callable[[Any], Event]] = {
    SessionEvent: logged,
    RepositoryEvent: lambda event: Event(type="repository_changed", text="The repository's set-up changed."),
    PlanningChanged: _planned,
    **dict.fromkeys(notices.TYPES, _noticed),
}


async def _stored(bus: Bus, project_id: str, after: int) -> AsyncGenerator[Event, None]:
    kinds = {kind.DESCRIPTOR.name: kind for kind in SHOWN}
    async with aclosing(bus.follow(project_id, after)) as stream:
        async for sequence, name, payload in stream:
            if kind := kinds.get(name):
                event = SHOWN[kind](kind.FromString(payload))
                event.cursor = Count(sequence)
                yield event


async def _streamed(bus: Bus, project_id: str) -> AsyncGenerator[Event, None]:
    async with aclosing(bus.broadcasts(TextStreamed, project_id)) as stream:
        async for piece in stream:
            yield Event(
                type="text",
                text=piece.text,
                actor=named(piece.actor),
                session_id=strawberry.ID(piece.session_id),
                ticket_id=strawberry.ID(piece.ticket_id),
                number=piece.asked,
            )


@query(Connection[Event], InProject(VIEWER))
async def events(
    context: Context,
    page: Paging,
    project_id: ProjectId,
    session_id: Annotated[
        strawberry.ID | None, argument("A run or a chat. The default is the latest run.")
    ] = None,
    ticket_id: Annotated[strawberry.ID | None, argument("Only this ticket's events.")] = None,
    types: Annotated[list[str] | None, argument("Only events of these types.")] = None,
    latest: Annotated[bool, argument("Takes the page from the log's end.")] = False,
) -> Connection[Event]:
    """A run's or a chat's log, in order. `after` also takes an event's number."""
    scope = context.scope(project_id, session_id or "", ticket_id or "")
    request = ListEventsRequest(scope=scope, page=page, types=types, latest=latest)
    found = await context.gateway.execution.ListEvents(request)
    return connection([logged(event) for event in found.events], found.next_cursor)


@query(Count, InProject(VIEWER))
async def event_cursor(gateway: Gateway, project_id: ProjectId) -> int:
    """The present, as a cursor. Take it before you read or change anything, and subscribe after it."""
    _, last = await gateway.bus.retained()
    return last


@subscription(Event, InProject(VIEWER))
async def project_events(
    gateway: Gateway,
    project_id: ProjectId,
    after: Annotated[
        Count | None, argument("The last cursor that you saw. The default is the present.")
    ] = None,
) -> AsyncIterator[Event]:
    """A project's events, and agents' answers as they are written. A cursor that is too old is refused."""
    bus = gateway.bus
    cursor = (await bus.retained())[1] if after is None else after
    await bus.require_all_after(cursor)
    stored = _stored(bus, project_id, cursor)
    async with aclosing(merged(_streamed(bus, project_id), stored)) as stream:
        async for event in stream:
            yield event
