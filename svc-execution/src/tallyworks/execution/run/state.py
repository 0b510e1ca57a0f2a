"""A run's state, as a fold of its own events and its tickets' reports."""

from dataclasses import dataclass, field

from tallyworks.core.database import Queries
from tallyworks.execution import log
from tallyworks.execution.failures import Retries
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb


def counts_against_developer(failure: common.Failure) -> bool:
    """Outages, stops and denials do not."""
    return (
        failure.origin in (common.ORIGIN_MODEL, common.ORIGIN_CODE)
        or failure.code == common.ERROR_CODE_BUDGET
    )


@dataclass
class RunState:
    retries: Retries = field(default_factory=Retries)
    tickets: dict[str, pb.TicketReport] = field(default_factory=dict)
    # Those that earlier runs had finished.
    done_before: list[str] = field(default_factory=list)
    ticket_budget_micros: int = 0
    budget_open: bool = False
    prepared: pb.RunPrepared | None = None
    # Whether the base was fetched after a person last asked for more work.
    fresh: bool = False
    # Tickets that a person queued again. They start even in a run that has halted.
    asked_for: set[str] = field(default_factory=set)

    stopped: bool = False
    failure: common.Failure | None = None
    halted_by: common.Failure | None = None
    blocked_in_a_row: int = 0
    most_blocked_in_a_row: int = 0
    resting: bool = False
    obstacles: dict[str, str] = field(default_factory=dict)
    # The number of the last event after which a claim must be a new one.
    mark: int = 0

    def having(self, *outcomes: int) -> list[pb.TicketReport]:
        return [ticket for ticket in self.tickets.values() if ticket.outcome in outcomes]

    def tally(self) -> pb.RunTally:
        return pb.RunTally(
            not_started=len(self.having(pb.OUTCOME_NOT_STARTED)),
            waiting=len(self.having(pb.OUTCOME_WAITING)),
            ready=len(self.having(pb.OUTCOME_READY)),
            blocked=len(self.having(pb.OUTCOME_BLOCKED)),
            merged=len(self.having(pb.OUTCOME_MERGED)),
        )

    def developer_stopped(self, blocked_limit: int) -> bool:
        return self.most_blocked_in_a_row >= blocked_limit

    def halt(self, blocked_limit: int) -> str:
        """Why no more tickets start, or nothing."""
        if failure := self.failure or self.halted_by:
            return failure.reason
        if self.stopped:
            return "A person stopped the run. `tallyworks resume` goes on."
        if self.developer_stopped(blocked_limit):
            return f"{blocked_limit} tickets in a row were blocked. `tallyworks rearm` goes on."
        return ""

    def candidates(self, blocked_limit: int) -> list[str]:
        queued = [ticket.task_id for ticket in self.having(pb.OUTCOME_NOT_STARTED)]
        if self.failure:
            return []
        return [each for each in queued if each in self.asked_for] if self.halt(blocked_limit) else queued

    def apply(self, event: pb.SessionEvent) -> None:
        body = log.body_of(event)
        self.retries.apply(body)
        match body:
            case pb.RunStarted():
                self.tickets = {ticket.task_id: ticket for ticket in body.tickets}
                self.done_before = [each.task_id for each in self.having(pb.OUTCOME_READY, pb.OUTCOME_MERGED)]
                self.ticket_budget_micros = body.ticket_budget_micros
            case pb.RunPrepared():
                self.prepared = body
                self.fresh = True
            case pb.TicketReport():
                self._reported(event.number, body)
            case pb.StopAsked():
                self.stopped = True
                self.resting = False
                self.asked_for.clear()
            case pb.Failed():
                self.failure = body.failure
            case pb.RunToppedUp():
                self._go_on(event.number, rearm=True)
            case pb.RunResumed():
                self._go_on(event.number, rearm=body.rearm)
            case pb.RunRested():
                self.resting = True
                self.budget_open = False
                self.obstacles = dict(body.obstacles)
                self.mark = event.number

    def _go_on(self, number: int, *, rearm: bool) -> None:
        self.stopped = self.resting = self.fresh = self.budget_open = False
        self.failure = self.halted_by = None
        self.mark = number
        if rearm:
            self.blocked_in_a_row = self.most_blocked_in_a_row = 0

    def _reported(self, number: int, report: pb.TicketReport) -> None:
        before = self.tickets[report.task_id]
        self.tickets[report.task_id] = report
        self.resting = self.resting and report.outcome == pb.OUTCOME_MERGED
        match report.outcome:
            case pb.OUTCOME_NOT_STARTED:
                self.asked_for.add(report.task_id)
                self.failure = None
                self.fresh = False
                # An idle run may have closed its budget, and not yet logged that it rests.
                self.budget_open = self.budget_open and bool(self.having(pb.OUTCOME_WORKING))
                self.mark = number
            case pb.OUTCOME_WORKING if before.outcome == pb.OUTCOME_NOT_STARTED:
                self.asked_for.discard(report.task_id)
                self.budget_open = True
                self.mark = number
            case pb.OUTCOME_READY:
                self.blocked_in_a_row = 0
            case pb.OUTCOME_BLOCKED if report.halts_run:
                self.halted_by = report.failure
            case pb.OUTCOME_BLOCKED if counts_against_developer(report.failure):
                self.blocked_in_a_row += 1
                self.most_blocked_in_a_row = max(self.most_blocked_in_a_row, self.blocked_in_a_row)


async def load(db: Queries, session_id: str) -> RunState:
    return (await load_all(db, [session_id]))[session_id]


async def load_all(db: Queries, session_ids: list[str]) -> dict[str, RunState]:
    states = {session_id: RunState() for session_id in session_ids}
    for event in await log.read_where(db, log.events.c.session_id.in_(session_ids), log.read_by(log.RUN)):
        states[event.session_id].apply(event)
    return states
