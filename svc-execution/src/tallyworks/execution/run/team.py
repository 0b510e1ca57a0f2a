"""The team's run: the one open session to which a project's chats give their work."""

from contextlib import suppress

from tallyworks.core.database import Queries
from tallyworks.core.records import replaced
from tallyworks.execution import log
from tallyworks.execution.jobs import Job
from tallyworks.execution.run import budgets
from tallyworks.execution.run.state import RunState, load
from tallyworks.execution.services import Services
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.common_pb2 import Actor, Scope
from tallyworks.v1.log_pb2 import DeveloperAdded, RunStarted, WorkAdded


async def open_run(db: Queries, project_id: str, *, lock: bool = False) -> tuple[pb.Session, RunState] | None:
    columns = log.sessions.c
    latest = log.sessions.table.select().order_by(columns.id.desc()).limit(1)
    latest = latest.where(columns.project_id == project_id, columns.purpose == pb.PURPOSE_TEAM_RUN)
    for session in await log.sessions.fetch(db, latest.with_for_update() if lock else latest):
        if (state := await load(db, session.id)).is_open:
            return session, state
    return None


async def add_work(services: Services, chat: Job, work: WorkAdded, actor: Actor) -> str:
    """Returns the run's id. A repeat with the same request id adds nothing."""
    project_id = chat.session.project_id
    location = await services.location(chat.scope)
    async with services.db.transaction() as tx:
        await log.take_turn(tx, project_id)
        if earlier := await log.caused(tx, project_id, work.request_id):
            return earlier.session_id
        await chat.confirm(tx)
        if found := await open_run(tx, project_id, lock=True):
            session, state = found
        else:
            session = replaced(chat.session, purpose=pb.PURPOSE_TEAM_RUN, repository=location)
            state = RunState()
            await log.create(tx, session, RunStarted())
        added = log.event(work, actor=actor)
        await log.append(tx, session, [added])
        state.apply(added)
        opening = budgets.opening(session, added_micros=state.added_micros)
        await services.metering.OpenRunBudget(opening, timeout=budgets.IN_TRANSACTION_S)
    return session.id


async def add_developer(services: Services, run: Scope, added: DeveloperAdded, actor: Actor) -> None:
    with suppress(log.AlreadyLogged):
        async with services.db.transaction() as tx:
            await log.append(tx, await log.session_of(tx, run), [log.event(added, actor=actor)])
