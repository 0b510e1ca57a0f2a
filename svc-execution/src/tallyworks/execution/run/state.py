"""A run's state, as a fold of its own events and its tickets' reports."""

from dataclasses import dataclass, field

from tallyworks.core.database import Queries
from tallyworks.execution import log
from tallyworks.execution.agent.team import DEVELOPER
from tallyworks.execution.failures import Retries
from tallyworks.execution.run import budgets
from tallyworks.execution.run.crew import Crew
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import log_pb2 as pb

REARM = "`tallyworks rearm` goes on."


@dataclass
class RunState:
    retries: Retries = field(default_factory=Retries)
    tickets: dict[str, pb.TicketReport] = field(default_factory=dict)
    # Those that earlier runs had finished.
    done_before: list[str] = field(default_factory=list)
    ticket_budget_micros: int = 0
    # By top-ups, and with the team's work.
    added_micros: int = 0
    crew: Crew = field(default_factory=Crew)
    budget_open: bool = False
    prepared: pb.RunPrepared | None = None
    # Whether the base was fetched after a person last asked for more work.
    fresh: bool = False
    # Tickets that a person queued again. They start even in a run that has halted.
    asked_for: set[str] = field(default_factory=set)
    # Modules' tickets that have passed and are not in the base, with their developers, as they first passed.
    built: dict[str, str] = field(default_factory=dict)

    stopped: bool = False
    failure: common.Failure | None = None
    halted_by: common.Failure | None = None
    resting: bool = False
    # Why no more tickets have started since the last did, if money is all that they lack.
    slowed: str = ""
    obstacles: dict[str, str] = field(default_factory=dict)
    # The number of the last event after which a claim must be a new one.
    mark: int = 0

    def having(self, *outcomes: int) -> list[pb.TicketReport]:
        return [ticket for ticket in self.tickets.values() if ticket.outcome in outcomes]

    @property
    def is_open(self) -> bool:
        """Whether it has work that is not over, and has not been ended."""
        waits = self.having(pb.OUTCOME_WAITING, pb.OUTCOME_READY, pb.OUTCOME_NOT_STARTED)
        return not self.stopped and (not self.resting or bool(waits))

    def tally(self) -> pb.RunTally:
        return pb.RunTally(
            not_started=len(self.having(pb.OUTCOME_NOT_STARTED)),
            waiting=len(self.having(pb.OUTCOME_WAITING)),
            ready=len(self.having(pb.OUTCOME_READY)),
            blocked=len(self.having(pb.OUTCOME_BLOCKED)),
            merged=len(self.having(pb.OUTCOME_MERGED)),
        )

    def halt(self, blocked_limit: int) -> str:
        """Why no more tickets start, or nothing."""
        if failure := self.failure or self.halted_by:
            return failure.reason
        if self.stopped:
            return "A person stopped the run. `tallyworks resume` goes on."
        if not self.crew.planned and DEVELOPER.name in self.crew.stopped(blocked_limit):
            return f"Blocked tickets in a row reached the limit of {blocked_limit}. {REARM}"
        return ""

    def obstacle(self, ticket_id: str, blocked_limit: int) -> str:
        """Why a ticket of a resting run has not started."""
        if reason := self.obstacles.get(ticket_id) or self.halt(blocked_limit):
            return reason
        developers = ", ".join(self.crew.for_ticket(ticket_id))
        return f"Blocked tickets in a row of {developers} reached the limit of {blocked_limit}. {REARM}"

    def candidates(self, blocked_limit: int) -> dict[str, str]:
        """The tickets that may start now, each with the developer that would take it."""
        working, stopped = self.having(pb.OUTCOME_WORKING), self.crew.stopped(blocked_limit)
        halted = self.halt(blocked_limit)
        found = {}
        for ticket in () if self.failure else self.having(pb.OUTCOME_NOT_STARTED):
            asked = ticket.ticket_id in self.asked_for
            free = self.crew.free_for(ticket.ticket_id, working, set() if asked else stopped)
            if (asked or not halted) and (developer := next(free, "")):
                found[ticket.ticket_id] = developer
        return found

    def latest_built(self) -> dict[str, str]:
        """By developer, what its next ticket builds on, so that two which edit one file do not conflict."""
        passed = (pb.OUTCOME_READY, pb.OUTCOME_MERGED)
        return {name: each for each, name in self.built.items() if self.tickets[each].outcome in passed}

    def apply(self, event: pb.SessionEvent) -> None:
        body = log.body_of(event)
        self.retries.apply(body)
        self.crew.apply(body)
        match body:
            case pb.RunStarted():
                self.tickets = {ticket.ticket_id: ticket for ticket in body.tickets}
                self.done_before = [
                    each.ticket_id for each in self.having(pb.OUTCOME_READY, pb.OUTCOME_MERGED)
                ]
                self.ticket_budget_micros = body.ticket_budget_micros
            case pb.RunPrepared():
                self.prepared = body
                self.fresh = body.mark == self.mark
                for merged in self.having(pb.OUTCOME_MERGED):
                    self.built.pop(merged.ticket_id, None)
            case pb.TicketReport():
                self._reported(event.number, body)
            case pb.StopAsked():
                self.stopped = True
                self.resting = False
                self.asked_for.clear()
            case pb.Failed():
                self.failure = body.failure
            case pb.WorkAdded():
                self._add(event.project_id, body)
                self._go_on(event.number)
            case pb.RunToppedUp():
                self.added_micros += body.amount_micros
                self._go_on(event.number)
            case pb.RunResumed():
                self._go_on(event.number)
            case pb.DeveloperAdded():
                self.resting = False
            case pb.RunSlowed():
                self.slowed = body.reason
            case pb.RunRested():
                self.resting = True
                self.slowed = ""
                self.budget_open = False
                self.obstacles = dict(body.obstacles)
                self.mark = event.number

    def _add(self, project_id: str, work: pb.WorkAdded) -> None:
        for ticket in work.tickets:
            if ticket.ticket_id not in self.tickets:
                self.added_micros += budgets.most(ticket)
                self.tickets[ticket.ticket_id] = pb.TicketReport(
                    ticket_id=ticket.ticket_id,
                    project_id=project_id,
                    title=ticket.title,
                    outcome=pb.OUTCOME_NOT_STARTED,
                )

    def _go_on(self, number: int) -> None:
        self.stopped = self.resting = self.fresh = self.budget_open = False
        self.failure = self.halted_by = None
        self.mark = number

    def _reported(self, number: int, report: pb.TicketReport) -> None:
        before = self.tickets[report.ticket_id]
        self.tickets[report.ticket_id] = report
        self.resting = self.resting and report.outcome == pb.OUTCOME_MERGED
        match report.outcome:
            case pb.OUTCOME_NOT_STARTED:
                self.asked_for.add(report.ticket_id)
                self.failure = None
                self.fresh = False
                # An idle run may have closed its budget, and not yet logged that it rests.
                self.budget_open = self.budget_open and bool(self.having(pb.OUTCOME_WORKING))
                self.mark = number
            case pb.OUTCOME_WORKING if before.outcome == pb.OUTCOME_NOT_STARTED:
                self.asked_for.discard(report.ticket_id)
                self.budget_open = True
                self.slowed = ""
                self.mark = number
            case pb.OUTCOME_READY if self.crew.module_of(report.ticket_id):
                self.built.setdefault(report.ticket_id, report.developer)
            case pb.OUTCOME_BLOCKED if report.halts_run:
                self.halted_by = report.failure


async def load(db: Queries, session_id: str) -> RunState:
    return (await load_all(db, [session_id]))[session_id]


async def load_all(db: Queries, session_ids: list[str]) -> dict[str, RunState]:
    states = {session_id: RunState() for session_id in session_ids}
    for event in await log.read_where(db, log.events.c.session_id.in_(session_ids), log.read_by(log.RUN)):
        states[event.session_id].apply(event)
    return states
