"""Starts the rounds that are due. It looks only at sessions whose logs have grown."""

from contextlib import suppress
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
    WITH due AS (
        SELECT id, swept_number AS after FROM sessions JOIN events ON (session_id, number) = (id, last_number)
        WHERE last_number > swept_number AND purpose IN ('run', 'team_run', 'chat')
            AND at <= clock_timestamp() - CAST(:quiet AS interval)
        LIMIT 100 FOR UPDATE OF sessions SKIP LOCKED
    )
    UPDATE sessions SET swept_number = last_number FROM due WHERE sessions.id = due.id
    RETURNING sessions.id, ARRAY(
        SELECT DISTINCT person FROM events WHERE session_id = due.id AND number > after AND person <> ''
    ) AS people
""")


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
    """A session is marked before its rounds start, so a crash can lose a round and never repeats one."""
    quiet = timedelta(seconds=services.settings.learning_delay_s)
    for row in (await services.db.execute(_GROWN_AND_QUIET, {"quiet": quiet})).all():
        session = await log.sessions.get(services.db, log.sessions.c.id == row.id)
        if session.advisory:
            continue
        settings = await with_switches(services, session.scope)
        if settings.retrospective and await _is_closed(services, session, settings.blocked_limit):
            await rounds.retrospective(services, session)
        for account_id in row.people if settings.profiler else ():
            person = replaced(session.scope, actor=Actor(kind=ACTOR_KIND_USER, id=account_id))
            with suppress(Refusal):
                # Only someone with this role can have written in a session.
                await rounds.profiler(services, person, MEMBER_ROLE_DEVELOPER)
