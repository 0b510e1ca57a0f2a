"""What a person does to a run and its tickets. Each is an event, which wakes the job that it concerns."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from google.protobuf.message import Message

from tallyworks.core.database import Transaction
from tallyworks.core.errors import conflict, invalid
from tallyworks.core.names import enum_names
from tallyworks.core.records import replaced
from tallyworks.execution import log
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.team import AT_THE_GATES, DEVELOPER
from tallyworks.execution.run import budgets, others
from tallyworks.execution.run.state import RunState, load
from tallyworks.execution.services import Services
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.backlog_pb2 import QuestionAnswered
from tallyworks.v1.execution_pb2 import ResumeRunRequest, RetryTicketRequest, Session, WaiveFindingsRequest

MAX_QUEUED_MESSAGES = 10
OUTCOMES = {number: name.replace("_", " ") for number, name in enum_names(pb.Outcome.DESCRIPTOR).items()}


def check_room(queued: list[pb.SessionEvent]) -> None:
    if len(queued) >= MAX_QUEUED_MESSAGES:
        raise conflict(
            f"{MAX_QUEUED_MESSAGES} messages are already waiting for that agent. Let it read them first."
        )


def taken_back(queued: list[pb.SessionEvent], number: int, actor: common.Actor) -> pb.MessageCancelled:
    if not any(event.number == number and event.actor == actor for event in queued):
        raise conflict("No message of yours with that number is waiting. It may have been read.")
    return pb.MessageCancelled(number=number)


@dataclass
class Helm:
    """A run that nobody else can append to for now."""

    tx: Transaction
    session: Session
    state: RunState
    scope: common.Scope

    @property
    def ticket(self) -> pb.TicketReport:
        if self.scope.ticket_id not in self.state.tickets:
            raise conflict("No run has taken that ticket up. Start one with `tallyworks run`.")
        return self.state.tickets[self.scope.ticket_id]

    async def append(self, *events: tuple[str, Message]) -> list[pb.SessionEvent]:
        """Each is a ticket's id, or `log.RUN`, and a body."""
        new = [log.event(body, ticket_id, self.scope.actor) for ticket_id, body in events]
        await log.append(self.tx, self.session, new)
        return new

    async def queued_messages(self) -> list[pb.SessionEvent]:
        types = log.events.c.type.in_(("message_posted", "message_cancelled", "model_asked"))
        conversation = Conversation(DEVELOPER)
        for event in await log.read(self.tx, self.session.id, log.read_by(self.scope.ticket_id), types):
            body = log.body_of(event)
            if getattr(body, "agent", "") not in AT_THE_GATES:
                conversation.apply(event, body)
        return conversation.from_people


@asynccontextmanager
async def helm(services: Services, scope: common.Scope) -> AsyncIterator[Helm]:
    async with services.db.transaction() as tx:
        if scope.ticket_id and not scope.session_id:
            # The backlog knows a ticket's run only once that has started it.
            scope.session_id = await others.latest_with(tx, scope.project_id, scope.ticket_id)
        session = await log.session_of(tx, scope, log.IS_RUN, lock=True)
        yield Helm(tx, session, await load(tx, session.id), scope)


def _queued(ticket: pb.TicketReport, *, start_over: bool = False) -> tuple[str, Message]:
    cleared = replaced(ticket, failure=None, halts_run=False, reason="")
    return ticket.ticket_id, replaced(cleared, outcome=pb.OUTCOME_NOT_STARTED, start_over=start_over)


def _message(ticket_id: str, text: str) -> tuple[str, Message]:
    return ticket_id, pb.MessagePosted(agent=DEVELOPER.name, text=text, pinned=True)


async def stop(run: Helm) -> None:
    active = run.state.having(pb.OUTCOME_WORKING, pb.OUTCOME_WAITING)
    if active or run.state.is_open:
        await run.append(
            (log.RUN, pb.StopAsked()), *((ticket.ticket_id, pb.StopAsked()) for ticket in active)
        )


async def resume(services: Services, run: Helm, request: ResumeRunRequest) -> None:
    state = run.state
    blocked = state.having(pb.OUTCOME_BLOCKED)
    limit = (await services.work_settings.get(run.session.project_id)).blocked_limit
    if state.stopped and state.having(pb.OUTCOME_WORKING, pb.OUTCOME_WAITING):
        raise conflict("The run is still stopping. Try again in a moment.")
    if request.top_up_micros:
        topped_up = pb.RunToppedUp(amount_micros=request.top_up_micros)
        again = [_queued(ticket) for ticket in blocked if ticket.failure.code == common.ERROR_CODE_BUDGET]
        await run.append((log.RUN, topped_up), *again)
        opening = budgets.opening(run.session, added_micros=state.added_micros + request.top_up_micros)
        await services.metering.OpenRunBudget(opening, timeout=budgets.IN_TRANSACTION_S)
    elif request.HasField("rearm"):
        stopped = state.crew.stopped(limit)
        if not (request.rearm in stopped if request.rearm else stopped):
            raise conflict("The developer has not been stopped, so there is nothing to rearm.")
        await run.append((log.RUN, pb.RunResumed(rearm=True, developer=request.rearm)))
    else:
        again = [_queued(ticket) for ticket in blocked if _was_interrupted(ticket.failure)]
        if not (again or state.stopped or (state.resting and state.having(pb.OUTCOME_NOT_STARTED))):
            raise conflict("The run has no ticket that was interrupted or has not started.")
        await run.append((log.RUN, pb.RunResumed()), *again)


def _was_interrupted(failure: common.Failure) -> bool:
    outside = (common.ERROR_CODE_CANCELLED, common.ERROR_CODE_BUDGET)
    return failure.origin == common.ORIGIN_INFRA or failure.code in outside


async def post_message(run: Helm, text: str) -> pb.SessionEvent:
    ticket = run.ticket
    if ticket.outcome == pb.OUTCOME_MERGED:
        raise conflict("That ticket has been merged. Start a new one with `tallyworks run`.")
    check_room(await run.queued_messages())
    finished = ticket.outcome in (pb.OUTCOME_READY, pb.OUTCOME_BLOCKED)
    posted, *_ = await run.append(_message(ticket.ticket_id, text), *([_queued(ticket)] if finished else []))
    return posted


async def cancel_message(run: Helm, number: int) -> None:
    await run.append((run.scope.ticket_id, taken_back(await run.queued_messages(), number, run.scope.actor)))


async def retry(run: Helm, request: RetryTicketRequest) -> None:
    ticket = run.ticket
    if ticket.outcome != request.expected or ticket.outcome not in (pb.OUTCOME_BLOCKED, pb.OUTCOME_READY):
        raise conflict(f"That ticket is {OUTCOMES[ticket.outcome]}, not {OUTCOMES[request.expected]}.")
    notes = [_message(ticket.ticket_id, request.note)] if request.note.strip() else []
    await run.append(*notes, _queued(ticket, start_over=request.start_over))


async def waive(run: Helm, request: WaiveFindingsRequest) -> None:
    ticket, reason = run.ticket, request.reason.strip()
    findings = [each for each in ticket.scan.findings if each.blocking and each.file_hash]
    if not reason:
        raise invalid("Say why the code is acceptable. The log keeps your reason.")
    if ticket.outcome != pb.OUTCOME_BLOCKED or not findings:
        raise conflict("That ticket is not blocked by unsafe code, so there is nothing to waive.")
    if not ticket.commit.startswith(request.commit):
        raise conflict("The ticket has a newer commit than the one you gave. Look at it again.")
    paths = ", ".join(dict.fromkeys(each.path for each in findings))
    note = f"I have waived the findings in {paths}: {reason}\nLeave those files as they are, and report_done."
    waived = pb.FindingsWaived(findings=findings, reason=reason)
    await run.append((ticket.ticket_id, waived), _message(ticket.ticket_id, note), _queued(ticket))


async def question_answered(services: Services, event: QuestionAnswered) -> None:
    question = event.question
    scope = common.Scope(
        project_id=question.project_id, session_id=question.session_id, actor=question.answered_by
    )
    with suppress(log.AlreadyLogged):
        async with helm(services, scope) as run:
            await run.append((question.ticket_id, pb.GateResumed(question=question)))
