"""Starts the rounds that are due. It looks only at sessions whose logs have grown."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import sqlalchemy as sa

from tallyworks.core.errors import Refusal
from tallyworks.core.records import replaced
from tallyworks.execution import log
from tallyworks.execution.learning import rounds
from tallyworks.execution.run import sessions, state
from tallyworks.execution.services import Services
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Actor, Scope

_GROWN_AND_QUIET = sa.text("""
    SELECT id, last_number, ARRAY(
        SELECT DISTINCT person FROM events WHERE session_id = id AND number > swept_number AND person <> ''
    ) AS people
    FROM sessions JOIN events ON (session_id, number) = (id, last_number)
    WHERE last_number > swept_number AND purpose IN ('run', 'team_run', 'chat')
        AND at <= clock_timestamp() - CAST(:quiet AS interval)
    LIMIT 100
""")
_SWEPT = sa.text("UPDATE sessions SET swept_number = :number WHERE id = :id AND swept_number < :number")


async def with_switches(services: Services, scope: Scope) -> pb.WorkSettings:
    """Both agents are on unless a person has said otherwise, except in a project that `run` made."""
    project = await services.project(scope)
    settings = pb.WorkSettings(retrospective=not project.made_by_run, profiler=not project.made_by_run)
    settings.MergeFrom(await services.work_settings.get(project.id))
    return settings


async def _is_closed(services: Services, session: pb.Session, blocked_limit: int) -> bool:
    if session.purpose == pb.PURPOSE_CHAT:
        return not await log.sessions.find(services.db, log.sessions.c.id == session.id, log.IS_OPEN)
    standing, _ = sessions.standing(await state.load(services.db, session.id), blocked_limit)
    return standing in (pb.SESSION_STATE_CLOSED, pb.SESSION_STATE_CLOSED_ABNORMALLY)


async def sweep(services: Services) -> None:
    """A session is marked last, so a crash loses no round. A round closes its window, so none is repeated."""
    quiet = timedelta(seconds=services.settings.learning_delay_s)
    for row in (await services.db.execute(_GROWN_AND_QUIET, {"quiet": quiet})).all():
        with _unless_refused():
            session = await log.sessions.get(services.db, log.sessions.c.id == row.id)
            if not session.advisory:
                await _start_rounds(services, session, row.people)
        await services.db.execute(_SWEPT, {"id": row.id, "number": row.last_number})


async def _start_rounds(services: Services, session: pb.Session, people: list[str]) -> None:
    settings = await with_switches(services, session.scope)
    for account_id in people if settings.profiler else ():
        person = replaced(session.scope, actor=Actor(kind=ACTOR_KIND_USER, id=account_id))
        with _unless_refused():
            # Only someone with this role can have written in a session.
            await rounds.profiler(services, person, MEMBER_ROLE_DEVELOPER)
    if settings.retrospective and await _is_closed(services, session, settings.blocked_limit):
        await rounds.retrospective(services, session, if_grown=True)


@contextmanager
def _unless_refused() -> Iterator[None]:
    """An outage ends the sweep, and the next one goes on. Any other refusal would only come again."""
    try:
        yield
    except Refusal as refusal:
        if refusal.passing:
            raise
