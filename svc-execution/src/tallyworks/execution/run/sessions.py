"""Starting a run, and its report."""

from tallyworks.execution import log
from tallyworks.execution.agent.team import DEVELOPER, REVIEWER
from tallyworks.execution.run import budgets, others
from tallyworks.execution.run.state import RunState, load_all
from tallyworks.execution.services import Services
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1 import log_pb2 as logged
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_MAINTAINER
from tallyworks.v1.catalog_service_pb2 import ResolveRequest
from tallyworks.v1.metering_pb2 import BUDGET_KIND_RUN, Budget


async def start(services: Services, request: pb.StartRunRequest) -> pb.Session:
    scope = request.scope
    location, project = await services.location(scope), await services.project(scope)
    for agent in (DEVELOPER, REVIEWER):
        resolving = ResolveRequest(
            scope=agent.scope(scope), choice=agent.choice(request.choice), needs_tools=True
        )
        await services.catalog.Resolve(resolving)

    session = pb.Session(
        purpose=pb.PURPOSE_RUN,
        scope=scope,
        role=request.role,
        choice=request.choice,
        repository=location,
        # Extending is raising a budget, which a developer may not do.
        extends_project=project.made_by_run and request.role >= MEMBER_ROLE_MAINTAINER,
    )
    started = logged.RunStarted(
        tickets=[_first_report(ticket) for ticket in await services.tickets(scope, request.ticket_ids)],
        budget_micros=request.budget_micros,
        ticket_budget_micros=request.ticket_budget_micros,
    )
    to_do = {each.ticket_id for each in started.tickets if each.outcome == logged.OUTCOME_NOT_STARTED}
    async with services.db.transaction() as tx:
        await others.refuse_overlap(tx, project.id, to_do)
        comments = await others.comments(tx, project.id, to_do)
        await log.create(tx, session, started, *comments)
        opening = budgets.opening(session, limit_micros=request.budget_micros)
        await services.metering.OpenRunBudget(opening, timeout=budgets.IN_TRANSACTION_S)
    return session


def _first_report(ticket: backlog.Ticket) -> logged.TicketReport:
    report = logged.TicketReport(
        ticket_id=ticket.id,
        project_id=ticket.project_id,
        title=ticket.title,
        outcome=logged.OUTCOME_NOT_STARTED,
    )
    merged = ticket.state == backlog.TICKET_STATE_DONE
    if merged or (ticket.gate == backlog.GATE_PERSON and not ticket.HasField("blocked")):
        report.outcome = logged.OUTCOME_MERGED if merged else logged.OUTCOME_READY
        report.reason = "An earlier run finished it."
        report.branch = ticket.branch
        report.commit = ticket.commit
    return report


def standing(state: RunState, blocked_limit: int) -> tuple[pb.SessionState.ValueType, str]:
    """A session closes when its work is over. The reason says what keeps it open, or what ended it early."""
    halt = state.halt(blocked_limit)
    if not state.resting:
        if state.stopped and not state.asked_for:
            return pb.SESSION_STATE_CLOSING, "Its agents are saving their work."
        reason = f"Its agents are working. {state.slowed}".strip()
        return pb.SESSION_STATE_ACTIVE if state.prepared else pb.SESSION_STATE_CREATED, reason
    if state.having(logged.OUTCOME_WAITING):
        return pb.SESSION_STATE_ACTIVE, "A ticket waits for a person."
    if state.failure:
        return pb.SESSION_STATE_CLOSED_ABNORMALLY, halt
    if state.having(logged.OUTCOME_READY) and not state.stopped:
        return pb.SESSION_STATE_ACTIVE, "A branch waits to be merged."
    if not halt and state.obstacles:
        halt = f"A ticket could not start. {next(iter(state.obstacles.values()))}"
    return pb.SESSION_STATE_CLOSED, halt or "Its work is over."


async def _catch_up(services: Services, scope: common.Scope, states: list[RunState]) -> None:
    """The evidence for a ticket that an earlier run finished, and its merge, are in that run's log."""
    wanted = list({ticket_id for state in states for ticket_id in state.done_before})
    if not wanted:
        return
    holders = {ticket.id: ticket.run_id for ticket in await services.tickets(scope, wanted)}
    earlier = await load_all(services.db, list(set(holders.values())))
    for state in states:
        for ticket_id in state.done_before:
            theirs, ours = earlier[holders[ticket_id]].tickets[ticket_id], state.tickets[ticket_id]
            if theirs.outcome in (logged.OUTCOME_READY, logged.OUTCOME_MERGED):
                reason = ours.reason
                ours.CopyFrom(theirs)
                ours.reason, ours.cost_micros = reason, 0


async def report(services: Services, session: pb.Session) -> pb.Run:
    (run,) = await reports(services, [session])
    return run


async def reports(services: Services, sessions: list[pb.Session]) -> list[pb.Run]:
    """Of runs in one project, in the same number of calls however many they are."""
    if not sessions:
        return []
    scope, ids = sessions[0].scope, [session.id for session in sessions]
    states = await load_all(services.db, ids)
    await _catch_up(services, scope, [state for state in states.values() if state.resting])
    limit = (await services.work_settings.get(scope.project_id)).blocked_limit
    found = await budgets.read(services.metering, scope, BUDGET_KIND_RUN, *ids)
    money = {budget.subject_id: budget for budget in found}
    return [_report(each, states[each.id], money.get(each.id, Budget()), limit) for each in sessions]


def _developers(state: RunState, limit: int) -> list[pb.Developer]:
    crew = state.crew
    modules = {name: module for module in crew.staff for name in crew.of_module(module)}
    names = dict.fromkeys([*modules, *(each.developer for each in state.tickets.values() if each.developer)])
    working, stopped = state.having(logged.OUTCOME_WORKING), crew.stopped(limit)
    return [
        pb.Developer(
            name=name,
            module=modules.get(name, ""),
            ticket_ids=[each.ticket_id for each in working if each.developer == name],
            stopped=name in stopped,
        )
        for name in names
    ]


def _report(session: pb.Session, state: RunState, budget: Budget, limit: int) -> pb.Run:
    run = pb.Run(
        id=session.id,
        project_id=session.project_id,
        resting=state.resting,
        tickets=state.tickets.values(),
        budget_micros=budget.limit_micros,
        spent_micros=budget.spent_micros,
        model=session.choice.model,
        created_at=session.created_at,
        developers=_developers(state, limit),
        by_team=session.purpose == pb.PURPOSE_TEAM_RUN,
    )
    run.state, run.reason = standing(state, limit)
    failure = state.failure or state.halted_by
    if failure and failure.code != common.ERROR_CODE_BUDGET:
        run.failure.CopyFrom(failure)
    if state.prepared:
        run.base, run.base_branch = state.prepared.base, state.prepared.base_branch
    for ticket in run.tickets:
        if ticket.outcome == logged.OUTCOME_NOT_STARTED:
            ticket.reason = (
                state.obstacle(ticket.ticket_id, limit) if state.resting else state.slowed or ticket.reason
            )
    return run
