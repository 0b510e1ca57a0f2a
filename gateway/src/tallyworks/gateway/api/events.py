"""What has happened in a project: a run's log, and the live stream."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import Refusal
from tallyworks.core.names import enum_names
from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import Connection, Count, Info, connection, field, page
from tallyworks.gateway.narration import narrate
from tallyworks.gateway.spend import notices
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT, ActorKind
from tallyworks.v1.execution_pb2 import ListEventsRequest
from tallyworks.v1.log_pb2 import SessionEvent

_ACTOR_KINDS = enum_names(ActorKind.DESCRIPTOR)


@strawberry.type(description="One thing that happened. It never holds an amount of money.")
class Event:
    type: str = strawberry.field(description="Such as `model_answered`, `tests_ran` or `run_rested`.")
    text: str = strawberry.field(description="What happened, in words.")
    detail: str = strawberry.field(
        default="", description="The long text behind it: a message, an output, a log."
    )
    at: Timestamp | None = None
    actor: str | None = strawberry.field(
        default=None, description="`user:ID`, `agent:NAME` or `system:platform`."
    )
    run_id: strawberry.ID | None = None
    ticket_id: strawberry.ID | None = None
    number: int | None = strawberry.field(default=None, description="Its place in its run's log, from 1.")
    cursor: Count | None = strawberry.field(default=None, description="In a subscription: where to resume.")


def _logged(event: SessionEvent) -> Event:
    text, detail = narrate(event)
    return Event(
        type=event.WhichOneof("body") or "",
        text=text,
        detail=detail,
        at=event.at,
        actor=f"{_ACTOR_KINDS[event.actor.kind]}:{event.actor.id}",
        run_id=strawberry.ID(event.session_id),
        ticket_id=strawberry.ID(event.task_id) or None,
        number=event.number,
    )


def _noticed(event: notices.Notice) -> Event:
    run_id, ticket_id = notices.place(event)
    return Event(
        type=notices.TYPES[type(event)],
        text=notices.sentence(event),
        run_id=strawberry.ID(run_id) or None,
        ticket_id=strawberry.ID(ticket_id) or None,
    )


# The events that members may see, and how each is shown. Any other stays inside the platform.
SHOWN: dict[Any, Callable[[Any], Event]] = {
    SessionEvent: _logged,
    **dict.fromkeys(notices.TYPES, _noticed),
}


@field(Connection[Event], InProject(VIEWER))
async def events(
    info: Info,
    project_id: strawberry.ID,
    run_id: strawberry.ID | None = None,
    ticket_id: strawberry.ID | None = None,
    types: list[str] | None = None,
    first: int = 50,
    after: str | None = None,
    latest: bool = False,
) -> Connection[Event]:
    """A run's log, in order. `after` is an event's number, and `latest` takes the page from the log's end."""
    scope = info.context.scope(project_id, run_id or "", ticket_id or "")
    request = ListEventsRequest(scope=scope, page=page(first, after), types=types, latest=latest)
    found = await info.context.gateway.execution.ListEvents(request)
    return connection([_logged(event) for event in found.events], found.next_cursor)


@field(Count, InProject(VIEWER))
async def event_cursor(info: Info, project_id: strawberry.ID) -> int:
    """The present, as a cursor. Take it before you read or change anything, and subscribe after it."""
    _, last = await info.context.gateway.bus.retained()
    return last


@field(Event, InProject(VIEWER))
async def project_events(
    info: Info, project_id: strawberry.ID, after: Count | None = None
) -> AsyncIterator[Event]:
    """A project's events after a cursor, or from now. A cursor older than 7 days is refused: load again."""
    bus = info.context.gateway.bus
    first, last = await bus.retained()
    if after is not None and not max(first - 1, 0) <= after <= last:
        raise Refusal(ERROR_CODE_CONFLICT, "The events after that cursor are no longer kept. Reload.")
    kinds = {kind.DESCRIPTOR.name: kind for kind in SHOWN}
    async with aclosing(bus.follow(project_id, last if after is None else after)) as stream:
        async for sequence, name, payload in stream:
            if kind := kinds.get(name):
                event = SHOWN[kind](kind.FromString(payload))
                event.cursor = Count(sequence)
                yield event


QUERIES = [events, event_cursor]
SUBSCRIPTIONS = [project_events]
