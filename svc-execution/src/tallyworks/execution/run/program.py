"""A run's job: starts each ticket when there is room and money for it."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial

from tallyworks.core.errors import Refusal
from tallyworks.core.records import replaced
from tallyworks.execution import log
from tallyworks.execution.failures import Retries
from tallyworks.execution.jobs import Job, Rest
from tallyworks.execution.run import baseline, budgets
from tallyworks.execution.run.state import RunState
from tallyworks.execution.sandbox import Sandboxes
from tallyworks.execution.services import Services
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1 import metering_pb2 as metering
from tallyworks.v1.actions_pb2 import PlannedTicket

CLAIM_BATCH = 50
# Nothing announces that a person has raised a budget.
SLOWED_RETRY = timedelta(seconds=10)


class RunProgram:
    def __init__(self, services: Services, job: Job) -> None:
        self._services = services
        self._job = job
        self._sandboxes = Sandboxes(services.broker, job)
        self._state = RunState(Retries(services.settings.retry_delays_s))

    def apply(self, event: pb.SessionEvent) -> None:
        self._state.apply(event)

    async def fail(self, refusal: Refusal) -> None:
        await self._job.record(self._state.retries.after(refusal))

    async def step(self) -> None:
        state, job = self._state, self._job
        if state.resting:
            raise Rest
        state.retries.wait()
        settings = await self._services.work_settings.get(job.session.project_id)
        candidates = state.candidates(settings.blocked_limit)
        working = state.having(pb.OUTCOME_WORKING)
        obstacles: dict[str, str] = {}
        if candidates and not state.fresh:
            mark = state.mark
            prepared = await baseline.prepare(self._services, job, self._sandboxes, state.prepared)
            prepared.mark = mark
            return await job.record(prepared)
        if candidates and len(working) < max(settings.dev_ceiling, state.crew.ceiling):
            run = await self._open_budget()
            short = await self._lacking_money(run, candidates, working)
            claim = await self._claim({each: name for each, name in candidates.items() if each not in short})
            if claim.HasField("ticket"):
                return await self._start(run, claim, candidates[claim.ticket.id])
            obstacles = short | dict(claim.obstacles)
            if short and working:
                return await self._go_slowly(next(iter(short.values())))
        if working:
            raise Rest
        return await self._rest(obstacles)

    def _allowance_micros(self, run: metering.Budget, ticket_id: str) -> int:
        state = self._state
        if planned := state.crew.planned.get(ticket_id):
            return budgets.most(planned)
        to_do = len(state.tickets) - len(state.done_before)
        return budgets.allowance(run.limit_micros, state.ticket_budget_micros, to_do)

    async def _open_budget(self) -> metering.Budget:
        """Metering has the limit, which a person may change there."""
        client, session = self._services.metering, self._job.session
        if self._state.budget_open:
            return (await budgets.read(client, session.scope, metering.BUDGET_KIND_RUN, session.id))[0]
        return await client.OpenRunBudget(budgets.opening(session), timeout=await self._job.lease_left_s())

    async def _lacking_money(
        self, run: metering.Budget, ticket_ids: Iterable[str], working: list[pb.TicketReport]
    ) -> dict[str, str]:
        """Those that a budget keeps from starting, each with the reason."""
        read = partial(budgets.read, self._services.metering, self._job.scope)
        shares = await read(metering.BUDGET_KIND_TICKET, *(each.ticket_id for each in working))
        caps = [run]
        if self._state.crew.planned:
            project = await read(metering.BUDGET_KIND_PROJECT, self._job.session.project_id)
            caps += [each for each in project if each.policy == metering.BUDGET_POLICY_BLOCK]
        found = {
            each: budgets.obstacle(caps, shares, self._allowance_micros(run, each)) for each in ticket_ids
        }
        return {ticket_id: reason for ticket_id, reason in found.items() if reason}

    async def _go_slowly(self, reason: str) -> None:
        if reason == self._state.slowed:
            raise Rest(datetime.now(UTC) + SLOWED_RETRY)
        await self._job.record(pb.RunSlowed(reason=reason), if_current=True)

    async def _claim(self, candidates: dict[str, str]) -> backlog.ClaimTicketResponse:
        state, scope, claim = self._state, self._job.scope, backlog.ClaimTicketResponse()
        affordable, latest = list(candidates), state.latest_built()

        for start in range(0, len(affordable), CLAIM_BATCH):
            batch = affordable[start : start + CLAIM_BATCH]
            request = backlog.ClaimTicketRequest(
                scope=scope,
                request_id=f"{scope.session_id}/{state.mark}/claim",
                candidate_ids=batch,
                builds_on={each: latest[candidates[each]] for each in batch if candidates[each] in latest},
            )
            timeout_s = await self._job.lease_left_s()
            claim.MergeFrom(await self._services.backlog.ClaimTicket(request, timeout=timeout_s))
            if claim.HasField("ticket"):
                break
        return claim

    async def _start(self, run: metering.Budget, claim: backlog.ClaimTicketResponse, developer: str) -> None:
        state, services, ticket = self._state, self._services, claim.ticket
        scope = replaced(self._job.scope, ticket_id=ticket.id)
        spent_micros = await budgets.spent_on_ticket(services.metering, scope)
        limit_micros = spent_micros + self._allowance_micros(run, ticket.id)
        limit = partial(budgets.limit, services.metering, self._job, scope)
        if gates_micros := state.crew.planned.get(ticket.id, PlannedTicket()).gates_micros:
            at_gates = await budgets.spent_on_ticket(services.metering, scope, metering.BUDGET_KIND_GATES)
            await limit(metering.BUDGET_KIND_GATES, at_gates + gates_micros)
        budget = await limit(metering.BUDGET_KIND_TICKET, limit_micros - gates_micros)

        project = await services.project(scope)
        started = pb.TicketStarted(
            ticket=ticket,
            run=state.prepared,
            dependencies=claim.dependencies,
            decisions=claim.decisions,
            start_over=state.tickets[ticket.id].start_over,
            network=project.sandbox.network == backlog.NETWORK_EGRESS,
            spent_before_micros=spent_micros,
            has_share=bool(state.crew.planned) or budget.limit_micros - spent_micros < run.limit_micros,
            developer=developer,
            context=claim.context,
            limit_with_gates_micros=limit_micros if gates_micros else 0,
            dev_ceiling=state.crew.ceiling,
        )
        started.run.baseline.ClearField("log")
        for dependency in started.dependencies:
            dependency.ClearField("description")
        report = pb.TicketReport(
            ticket_id=ticket.id,
            project_id=ticket.project_id,
            title=ticket.title,
            outcome=pb.OUTCOME_WORKING,
            developer=developer,
        )
        await self._job.record(log.event(started, ticket.id), log.event(report, ticket.id), if_current=True)

    async def _rest(self, obstacles: dict[str, str]) -> None:
        scope = self._job.scope
        await self._sandboxes.remove_all()
        if not self._state.having(pb.OUTCOME_WAITING):
            release = backlog.ReleaseTicketsRequest(scope=scope)
            close = metering.CloseRunBudgetRequest(scope=scope)
            await self._services.backlog.ReleaseTickets(release, timeout=await self._job.lease_left_s())
            await self._services.metering.CloseRunBudget(close, timeout=await self._job.lease_left_s())
        await self._job.record(pb.RunRested(obstacles=obstacles, tally=self._state.tally()), if_current=True)
