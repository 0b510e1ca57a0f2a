"""A session's log: append-only, and numbered from 1 with no gaps.

Each ticket of a run is a job that folds its own events. The session is one too, with no ticket id, and it
also reads the tickets' reports.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import asyncpg
import sqlalchemy as sa
from google.protobuf.message import Message

from tallyworks.core import telemetry
from tallyworks.core.bus import subject_of
from tallyworks.core.database import Queries, Transaction, caused_by
from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.hot_path import HotPath
from tallyworks.core.names import new_id
from tallyworks.core.records import Condition, Records, now
from tallyworks.execution.milestones import milestone_of
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_ASK
from tallyworks.v1.announcements_pb2 import JobWoken
from tallyworks.v1.execution_pb2 import PURPOSE_CHAT, PURPOSE_PROFILE, PURPOSE_RUN, PURPOSE_TEAM_RUN, Session

RUN = ""
PLATFORM = common.Actor(kind=common.ACTOR_KIND_SYSTEM, id="platform")

sessions = Records(Session, "sessions", columns="project_id purpose")
IS_RUN = sessions.c.purpose.in_((PURPOSE_RUN, PURPOSE_TEAM_RUN))
IS_CHAT = sessions.c.purpose == PURPOSE_CHAT
_COLUMNS = ("session_id", "number", "project_id", "ticket_id", "type", "once", "body", "person", "at")
events = sa.table("events", *map(sa.column, _COLUMNS))
_CLOSED = sa.exists().where(events.c.session_id == sessions.c.id, events.c.once == "closed")
IS_OPEN = ~_CLOSED.correlate(sessions.table)

_FIELDS: dict[Any, str] = {
    field.message_type: field.name for field in pb.SessionEvent.DESCRIPTOR.oneofs_by_name["body"].fields
}
TYPES = sorted(_FIELDS.values())
# A message's fields may come in any order, so the database adds this tag and the number to the end.
_NUMBER_TAG = pb.SessionEvent(number=1).SerializeToString()[:1]
# One statement, so that the session is locked for no round trip. Its row is always locked before a job's.
_INSERT = sa.text("""
    WITH locked AS MATERIALIZED (
        SELECT id FROM sessions WHERE id = :session_id FOR NO KEY UPDATE
    ), held AS MATERIALIZED (
        SELECT FROM jobs JOIN locked ON session_id = locked.id
        WHERE ticket_id = :ticket_id AND epoch = :epoch AND wakes = :wakes FOR UPDATE OF jobs
    ), counted AS (
        UPDATE sessions SET last_number = last_number + :count
        WHERE id = :session_id AND (CAST(:epoch AS bigint) IS NULL OR EXISTS (SELECT FROM held))
        RETURNING last_number - :count AS before
    ), new AS (
        SELECT before + place AS number, ticket_id, type, person,
            CASE WHEN once ~ '^[a-z]+/$' THEN once || before + place ELSE once END AS once,
            body || reverse(int8send(before + place)) AS body
        FROM counted, unnest(
            CAST(:ticket_ids AS text[]), CAST(:types AS text[]), CAST(:onces AS text[]),
            CAST(:bodies AS bytea[]), CAST(:people AS text[])
        ) WITH ORDINALITY AS given (ticket_id, type, once, body, person, place)
    ), logged AS (
        INSERT INTO events
        SELECT :session_id, number, :project_id, ticket_id, type, once, body, person, :at FROM new
    ), published AS (
        INSERT INTO outbox (subject, payload, traceparent)
        SELECT :subject, body, :traceparent FROM new WHERE :published
    )
    SELECT before FROM counted
""")
_WAKE = sa.text("""
    INSERT INTO jobs (session_id, ticket_id, due_at) VALUES (:session_id, :ticket_id, now())
    ON CONFLICT (session_id, ticket_id) DO UPDATE SET wakes = jobs.wakes + 1, due_at = now()
""")
_WAITING = sa.text("""
    SELECT id FROM unnest(CAST(:ids AS text[])) id WHERE EXISTS (
        SELECT FROM (VALUES ('asked', 'decided'), ('offered', 'settled'), ('supposed', 'judged')) mark (a, b)
        JOIN events opened ON project_id = id AND once > a || '/' AND once < a || '0'
        WHERE NOT EXISTS (
            SELECT FROM events WHERE session_id = opened.session_id AND once = b || '/' || opened.number
        )
    )
""")


@dataclass(frozen=True)
class Lease:
    session_id: str
    ticket_id: str
    epoch: int


class Writer(NamedTuple):
    """A job's worker. Its write is refused unless the job's row still says the same."""

    ticket_id: str
    epoch: int
    wakes: int


class Behind(Exception):
    """Events arrived that the step had not read when it decided."""


class LeaseLost(Exception):
    """Another worker has the job."""


class AlreadyLogged(Exception):
    """Someone else recorded first what may happen only once."""


def event(body: Message, ticket_id: str = RUN, actor: common.Actor = PLATFORM) -> pb.SessionEvent:
    wrapped = pb.SessionEvent(ticket_id=ticket_id, actor=actor)
    getattr(wrapped, _FIELDS[body.DESCRIPTOR]).CopyFrom(body)
    return wrapped


def type_of(logged: pb.SessionEvent) -> str:
    return logged.WhichOneof("body") or ""


def body_of(logged: pb.SessionEvent) -> Message:
    body: Message = getattr(logged, type_of(logged))
    return body


def readers(logged: pb.SessionEvent) -> set[str]:
    """The jobs that fold an event. `read_by` says the same in SQL."""
    return {logged.ticket_id, RUN} if logged.HasField("ticket_reported") else {logged.ticket_id}


def read_by(ticket_id: str) -> Condition:
    if ticket_id == RUN:
        return sa.literal_column("(ticket_id = '' OR type = 'ticket_reported')", sa.Boolean)
    return events.c.ticket_id == ticket_id


def _once(logged: pb.SessionEvent) -> str | None:
    """A word and a slash alone get the event's own number after them."""
    match body_of(logged):
        case pb.ActionProposed(decision=decision) if decision.ruling == RULING_ASK:
            return "asked/"
        case pb.ActionDecided(action=action):
            return f"decided/{action}"
        case pb.GateResumed(question=question):
            return f"answered/{question.id}"
        case pb.Merged():
            return f"merged/{logged.ticket_id}"
        case pb.HandoffOffered():
            return "offered/"
        case pb.HandoffSettled(offer=offer):
            return f"settled/{offer}"
        case pb.Hypothesis():
            return "supposed/"
        case pb.HypothesisDecided(hypothesis=hypothesis):
            return f"judged/{hypothesis}"
        case pb.MessagePosted(cause=cause) | pb.ErrandAsked(cause=cause) if cause:
            return f"caused/{cause}"
        case pb.WorkAdded(request_id=request_id) | pb.DeveloperAdded(request_id=request_id):
            return f"caused/{request_id}"
        case pb.SessionClosed():
            return "closed"
    return None


async def append(
    tx: Transaction, session: Session, new: Sequence[pb.SessionEvent], writer: Writer | None = None
) -> None:
    """Stores and publishes events, and wakes their other readers."""
    await insert(tx, session, new, writer)
    for milestone in filter(None, map(milestone_of, new)):
        await tx.publish(milestone, session.project_id)
    stopped = {each.ticket_id for each in new if type_of(each) in ("stop_asked", "session_closed")}
    for ticket_id in _other_readers(new, writer):
        await tx.execute(_WAKE, {"session_id": session.id, "ticket_id": ticket_id})
        await tx.publish(JobWoken(session_id=session.id, ticket_id=ticket_id, urgent=ticket_id in stopped))


def _other_readers(new: Sequence[pb.SessionEvent], writer: Writer | None) -> set[str]:
    return {reader for each in new for reader in readers(each)} - {writer and writer.ticket_id}


def concerns_others(new: Sequence[pb.SessionEvent], writer: Writer) -> bool:
    """If not, `insert` does all that `append` would."""
    return bool(_other_readers(new, writer)) or any(map(milestone_of, new))


async def insert(
    db: HotPath | Transaction, session: Session, new: Sequence[pb.SessionEvent], writer: Writer | None
) -> None:
    """Gives the events their numbers, and stores and publishes them."""
    at = now()
    for each in new:
        each.MergeFrom(pb.SessionEvent(session_id=session.id, project_id=session.project_id, at=at))
    values = {
        "session_id": session.id,
        "project_id": session.project_id,
        "count": len(new),
        "ticket_ids": [each.ticket_id for each in new],
        "types": [type_of(each) for each in new],
        "onces": [_once(each) for each in new],
        "bodies": [each.SerializeToString() + _NUMBER_TAG for each in new],
        "people": [each.actor.id if each.actor.kind == common.ACTOR_KIND_USER else "" for each in new],
        "at": at.ToDatetime(UTC),
        "published": session.purpose != PURPOSE_PROFILE,
        "subject": subject_of(pb.SessionEvent, session.project_id),
        "traceparent": telemetry.traceparent(),
        **(writer._asdict() if writer else dict.fromkeys(Writer._fields)),
    }
    try:
        before: int | None = await db.scalar(_INSERT, values)
    except (sa.exc.DBAPIError, asyncpg.PostgresError) as error:
        if caused_by(error, asyncpg.UniqueViolationError):
            raise AlreadyLogged from None
        raise
    if before is None:
        raise Behind
    for number, each in enumerate(new, before + 1):
        each.number = number


async def read(
    db: Queries,
    session_id: str,
    *where: Condition,
    after: int = 0,
    limit: int | None = None,
    latest: bool = False,
) -> list[pb.SessionEvent]:
    """In order: the first ones after a number or, with `latest`, the last ones."""
    in_session = (events.c.session_id == session_id, events.c.number > after)
    return await read_where(db, *in_session, *where, limit=limit, latest=latest)


async def read_where(
    db: Queries, *where: Condition, limit: int | None = None, latest: bool = False
) -> list[pb.SessionEvent]:
    """Of any number of sessions, each one's in order."""
    statement = sa.select(events.c.body).where(*where)
    statement = statement.order_by(events.c.number.desc() if latest else events.c.number).limit(limit)
    found = [pb.SessionEvent.FromString(body) for body in (await db.execute(statement)).scalars()]
    return found[::-1] if latest else found


async def by_person(
    db: Queries, project_id: str, account_id: str, after: datetime, limit: int
) -> list[pb.SessionEvent]:
    """The latest ones in any of a project's sessions, oldest first."""
    theirs = (events.c.project_id == project_id, events.c.person == account_id, sa.text("person <> ''"))
    statement = sa.select(events.c.body).where(*theirs, events.c.at > after)
    bodies = (await db.execute(statement.order_by(events.c.at.desc()).limit(limit))).scalars().all()
    return [pb.SessionEvent.FromString(body) for body in reversed(bodies)]


async def erase(tx: Transaction, session_ids: Sequence[str]) -> None:
    """Whole sessions. A worker that has one loses its lease."""
    await sessions.fetch(tx, sessions.select(sessions.c.id.in_(session_ids)).with_for_update())
    await tx.execute(sa.text("SET LOCAL tallyworks.erasing = on"))
    for table, column in (("jobs", "session_id"), ("events", "session_id"), ("sessions", "id")):
        await tx.execute(
            sa.text(f"DELETE FROM {table} WHERE {column} = ANY(:ids)"), {"ids": list(session_ids)}
        )


async def settlement(
    db: Queries, session_id: str, opened: str, settled: str, number: int, what: str
) -> tuple[pb.SessionEvent, pb.SessionEvent | None]:
    """An event that is marked once as `opened/N`, and its `settled/N` if it has one."""
    found = await read(db, session_id, events.c.once.in_((f"{opened}/{number}", f"{settled}/{number}")))
    if not found:
        raise not_found(what)
    return found[0], found[1] if found[1:] else None


async def waiting(db: Queries, among: common.ProjectIds) -> common.ProjectIds:
    """The projects that have anything `unsettled`."""
    return common.ProjectIds(ids=(await db.execute(_WAITING, {"ids": list(among.ids)})).scalars())


async def caused(db: Queries, project_id: str, cause: str) -> pb.SessionEvent | None:
    """The event that a request or another event has led to, in any of a project's sessions."""
    found = await read_where(db, events.c.project_id == project_id, events.c.once == f"caused/{cause}")
    return found[0] if found else None


async def take_turn(tx: Transaction, project_id: str) -> None:
    """For a change that looks at several of a project's sessions. Take it before any session's lock."""
    await tx.take_turn(f"sessions/{project_id}")


async def create(tx: Transaction, session: Session, first: Message, *more: pb.SessionEvent) -> None:
    """The one place where a session is made. `first` says what it is for."""
    session.id = session.scope.session_id = new_id()
    session.project_id = session.scope.project_id
    session.created_at.CopyFrom(now())
    session.traceparent = telemetry.traceparent()
    await sessions.add(tx, session)
    await append(tx, session, [event(first, actor=session.scope.actor), *more])


async def session_of(
    db: Queries, scope: common.Scope, only: Condition | None = None, *, lock: bool = False
) -> Session:
    """The scope's session, or else its project's latest run, or the latest of `only` that kind.

    A profiler's is never found. While it is locked, nobody else can append.
    """
    statement = sessions.table.select().where(sessions.c.project_id == scope.project_id)
    statement = statement.where(sessions.c.purpose != PURPOSE_PROFILE)
    if only is not None:
        statement = statement.where(only)
    if scope.session_id:
        statement = statement.where(sessions.c.id == scope.session_id)
    elif only is None:
        statement = statement.where(IS_RUN)
    statement = statement.order_by(sessions.c.id.desc()).limit(1)
    for session in await sessions.fetch(db, statement.with_for_update() if lock else statement):
        return session
    kind = "chat" if only is IS_CHAT else "run"
    raise Refusal(
        common.ERROR_CODE_NOT_FOUND, f"The project has no such {kind}. `tallyworks {kind}` starts one."
    )
