"""A ticket's job: runs the stage that the log has reached, and reports where the ticket stands."""

from collections.abc import Awaitable, Callable

from tallyworks.core.errors import Refusal
from tallyworks.execution.actions.authority import Waiting
from tallyworks.execution.agent.model import OutOfMoney
from tallyworks.execution.failures import Retries, failure_of
from tallyworks.execution.jobs import Job, Rest
from tallyworks.execution.pull_requests import store
from tallyworks.execution.run import budgets
from tallyworks.execution.sandbox import Sandboxes
from tallyworks.execution.services import Services
from tallyworks.execution.ticket import copies, delivery, gates, turns
from tallyworks.execution.ticket.state import Stage, TicketState
from tallyworks.execution.ticket.work import Work
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.backlog_pb2 import MoveTicketRequest
from tallyworks.v1.common_pb2 import ERROR_CODE_CONFLICT

GATE_STAGES = (Stage.TEST, Stage.REVIEW, Stage.CHECK, Stage.SCAN, Stage.JUDGE)
MAX_REASON_CHARACTERS = 4000


async def _idle(work: Work) -> None:
    if work.state.outcome != pb.OUTCOME_READY or not work.state.developer.called:
        raise Rest
    await _report(work, pb.OUTCOME_NOT_STARTED, "A comment arrived while it was at the gates.")


async def _end(work: Work) -> None:
    state = work.state
    stage, trouble = state.unsaved_because or (None, "")
    # Files that could not be taken out stay where they are.
    await work.sandboxes.remove_all(keep=state.copy.sandbox if stage is Stage.SAVE else "")
    if state.failure is None:
        await store.mark_gated(work.services.db, work.job.scope, state.copy.tip)
        await _report(work, pb.OUTCOME_READY, state.evidence.summary)
        return

    reason = state.failure.reason[:MAX_REASON_CHARACTERS]
    if stage:
        because = "" if trouble == state.failure.reason else f" ({trouble})"
        where = f"in the sandbox {state.copy.sandbox}" if stage is Stage.SAVE else "for the next try"
        reason += f"\nThe latest work is not on its branch{because}. It is kept {where}."
    try:
        await work.move(MoveTicketRequest(block=state.failure))
    except Refusal as refusal:
        if refusal.code != ERROR_CODE_CONFLICT:
            raise
    await _report(work, pb.OUTCOME_BLOCKED, reason)


async def _report(work: Work, outcome: pb.Outcome.ValueType, reason: str = "") -> None:
    state = work.state
    report = pb.TicketReport(outcome=outcome, reason=reason, failure=state.failure)
    report.MergeFrom(state.report)
    spent = await budgets.spent_on_ticket(work.services.metering, work.job.scope)
    report.cost_micros = spent - (state.spent_before_micros or 0)
    await work.job.record(report)


STAGES: dict[Stage, Callable[[Work], Awaitable[None]]] = {
    Stage.IDLE: _idle,
    Stage.PREPARE: copies.prepare,
    Stage.DEVELOP: turns.develop,
    Stage.COMMIT: delivery.commit,
    Stage.PUSH: delivery.push,
    Stage.PULL_REQUEST: delivery.open_pull_request,
    Stage.TEST: gates.test,
    Stage.REVIEW: turns.review,
    Stage.CHECK: gates.check_files,
    Stage.SCAN: gates.scan,
    Stage.JUDGE: gates.judge,
    Stage.PARKED: gates.wait_for_answer,
    Stage.SAVE: delivery.save,
    Stage.KEEP: delivery.keep,
    Stage.END: _end,
}


class TicketProgram:
    def __init__(self, services: Services, job: Job) -> None:
        self._state = TicketState(Retries(services.settings.retry_delays_s))
        self._work = Work(
            services, job, self._state, services.mirror(job.session), Sandboxes(services.broker, job)
        )

    def apply(self, event: pb.SessionEvent) -> None:
        self._state.apply(event)

    async def step(self) -> None:
        state, work = self._state, self._work
        state.retries.wait()
        if state.failure:
            await work.authority.withdraw()
        elif state.outcome == pb.OUTCOME_WAITING and not state.waiting:
            await _report(work, pb.OUTCOME_WORKING)
        elif state.stage is not Stage.IDLE and not state.waiting:
            await self._enter_area()
        try:
            await STAGES[state.stage](work)
        except Waiting:
            await self._wait()

    async def _enter_area(self) -> None:
        settings, started = await self._work.settings(), self._state.started
        if self._state.stage in GATE_STAGES:
            await self._work.job.enter("qa", settings.qa_ceiling)
        elif self._state.stage is Stage.DEVELOP and started.ticket.kind:
            await self._work.job.enter("infra", settings.infra_ceiling)
        elif self._state.stage is Stage.DEVELOP:
            await self._work.job.enter("dev", max(settings.dev_ceiling, started.dev_ceiling))

    async def _wait(self) -> None:
        state = self._state
        # A ticket that has failed does not wait: its next step withdraws what it asked.
        if state.failure or not state.waiting:
            return
        if state.outcome == pb.OUTCOME_WAITING:
            raise Rest
        if state.unsaved:
            await turns.checkpoint(self._work)
        action = state.slot.action
        reason = action.decision.reason if action else f"The reviewer asks: {state.report.question}"
        await _report(self._work, pb.OUTCOME_WAITING, reason)

    async def fail(self, refusal: Refusal) -> None:
        if isinstance(refusal, OutOfMoney):
            failed = budgets.explained(
                refusal, self._work.job.session, has_share=self._state.started.has_share
            )
            await self._work.job.record(failed)
        elif (delegate := self._state.review.delegated) and delegate.asking and not refusal.passing:
            conclusion = pb.Conclusion(failure=failure_of(refusal))
            ended = pb.TurnEnded(agent=delegate.agent.name, conclusion=conclusion)
            await self._work.job.record(ended, actor=delegate.agent.actor)
        else:
            await self._work.job.record(self._state.retries.after(refusal))
