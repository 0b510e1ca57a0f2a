"""A ticket's state, as a fold of its events, and the stage that it is in."""

from dataclasses import dataclass, field
from enum import Enum, auto

from tallyworks.execution import log
from tallyworks.execution.actions.authority import Slot
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.team import AT_THE_GATES, DELEGATES, DEVELOPER, REVIEWER, developer
from tallyworks.execution.failures import Retries
from tallyworks.execution.ticket.review import Review
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, ERROR_CODE_CANCELLED, ORIGIN_POLICY, Failure
from tallyworks.v1.evidence_pb2 import TEST_RESULT_FAILED, Evidence, Finding, TestRun

STOPPED = Failure(origin=ORIGIN_POLICY, reason="A person stopped the run.", code=ERROR_CODE_CANCELLED)


class Stage(Enum):
    IDLE = auto()
    PREPARE = auto()
    DEVELOP = auto()
    COMMIT = auto()
    PUSH = auto()
    PULL_REQUEST = auto()
    TEST = auto()
    REVIEW = auto()
    # In place of the review, for what is not the product's code.
    CHECK = auto()
    SCAN = auto()
    # A gate has reached its verdict, and the backlog is told.
    JUDGE = auto()
    PARKED = auto()
    # After a failure: the files go to the mirror, and then onto the branch as unfinished work.
    SAVE = auto()
    KEEP = auto()
    END = auto()


# The stage that follows an event, where that depends on nothing else.
AFTER: dict[type, Stage] = {
    pb.TicketStarted: Stage.PREPARE,
    pb.CopyPrepared: Stage.DEVELOP,
    pb.SentBack: Stage.DEVELOP,
    pb.Committed: Stage.PUSH,
    pb.Pushed: Stage.PULL_REQUEST,
    pb.PullRequestOpened: Stage.TEST,
    pb.FilesChecked: Stage.JUDGE,
    pb.Scanned: Stage.JUDGE,
}
# Where a stage leads once the ticket has failed. Those not named have nothing left to save.
WINDING_DOWN = {
    Stage.IDLE: Stage.IDLE,
    Stage.DEVELOP: Stage.SAVE,
    Stage.KEEP: Stage.KEEP,
    Stage.PUSH: Stage.PUSH,
}
AT_GATE = {
    backlog.GATE_UNSPECIFIED: Stage.DEVELOP,
    backlog.GATE_QA: Stage.PARKED,
    backlog.GATE_SECURITY: Stage.SCAN,
    backlog.GATE_PERSON: Stage.END,
}


@dataclass
class TicketState:
    retries: Retries
    reached: Stage = Stage.IDLE
    # The number of the event that began the stage. Changes to other services take their ids from it.
    since: int = 0
    started: pb.TicketStarted = field(default_factory=pb.TicketStarted)
    spent_before_micros: int | None = None
    copy: pb.CopyPrepared = field(default_factory=pb.CopyPrepared)
    # Whether the developer has been given the ticket.
    briefed: bool = False
    # The nested AGENTS.md files that it has been given since its history was last compacted.
    guided: set[str] = field(default_factory=set)
    gate_sandbox: str = ""
    developer: Conversation = field(default_factory=lambda: Conversation(DEVELOPER))
    review: Review = field(default_factory=Review)
    checked: pb.FilesChecked | None = None
    slot: Slot = field(default_factory=Slot)
    # The calls that may have changed files since the last checkpoint.
    unsaved: list[str] = field(default_factory=list)
    checkpoint: str = ""
    committed: pb.Committed = field(default_factory=pb.Committed)
    setbacks: int = 0
    gate: backlog.Gate.ValueType = backlog.GATE_QA
    evidence: Evidence = field(default_factory=Evidence)
    waived: list[Finding] = field(default_factory=list)
    question_id: str = ""
    decisions: dict[str, backlog.Question] = field(default_factory=dict)
    # What people have told the developer, by the message's number. The reviewer needs it too.
    comments: dict[int, str] = field(default_factory=dict)
    failure: Failure | None = None
    earlier_failure: Failure | None = None
    # Why the unfinished work could not be saved, and at which stage.
    unsaved_because: tuple[Stage, str] | None = None
    # What the next report will say, and the outcome of the last one.
    report: pb.TicketReport = field(default_factory=pb.TicketReport)
    outcome: pb.Outcome.ValueType = pb.OUTCOME_NOT_STARTED

    @property
    def stage(self) -> Stage:
        if self.developer.in_turn:
            return Stage.DEVELOP
        if self.review.lead.in_turn:
            return Stage.REVIEW
        if self.failure:
            return WINDING_DOWN.get(self.reached, Stage.END)
        if self.reached is Stage.DEVELOP and (self.slot.action or not self.developer.called):
            return Stage.COMMIT
        return self.reached

    @property
    def baseline(self) -> TestRun:
        """The tests on what its change is measured against."""
        return self.copy.baseline if self.copy.HasField("baseline") else self.started.run.baseline

    @property
    def summary(self) -> str:
        return self.developer.conclusion.done if self.developer.conclusion else ""

    @property
    def waiting(self) -> bool:
        parked = self.stage is Stage.PARKED and self.question_id not in self.decisions
        return parked or self.slot.pending

    def apply(self, event: pb.SessionEvent) -> None:
        body = log.body_of(event)
        self.retries.apply(body)
        self.slot.apply(event.number, body)
        if self.failure and isinstance(body, pb.Checkpointed | pb.TicketStarted):
            self.slot.action = None
        following = AFTER.get(type(body)) or self._branch(body)
        self._remember(body)
        if isinstance(body, pb.MessagePosted) and event.actor.kind == ACTOR_KIND_USER:
            self.comments[event.number] = body.text
        (self.review if getattr(body, "agent", "") in AT_THE_GATES else self.developer).apply(event, body)
        if following:
            self.reached = following
            self.since = event.number

    def _branch(self, body: object) -> Stage | None:
        """The stage that follows an event, where that depends on what it says."""
        stage = self.stage
        match body:
            case pb.TestsRan(evidence=evidence) if evidence.result == TEST_RESULT_FAILED:
                return Stage.JUDGE
            case pb.TestsRan():
                return Stage.CHECK if self.started.ticket.kind else Stage.REVIEW
            case pb.TurnEnded(agent=REVIEWER.name):
                return Stage.JUDGE
            case pb.GateDecided(ticket=ticket):
                return Stage.END if ticket.HasField("blocked") else AT_GATE[ticket.gate]
            case pb.MessagePosted(agent=REVIEWER.name) if stage is Stage.PARKED:
                return Stage.REVIEW
            case pb.Checkpointed(commit=commit) if stage is Stage.SAVE:
                return Stage.KEEP if commit else Stage.END
            case pb.Failed() if stage in (Stage.SAVE, Stage.KEEP, Stage.PUSH):
                return Stage.END
            case pb.TicketReport(outcome=pb.OUTCOME_READY | pb.OUTCOME_BLOCKED):
                return Stage.IDLE
        return None

    def _remember(self, body: object) -> None:
        report = self.report
        match body:
            case pb.TicketStarted():
                self._start(body)
            case pb.CopyPrepared():
                self.copy.CopyFrom(body)
                self.briefed = True
                report.branch = body.branch if body.tip else ""
                report.commit = body.tip
            case pb.CopyRestored(for_gate=True):
                self.gate_sandbox = body.sandbox
            case pb.CopyRestored():
                self.copy.sandbox = body.sandbox
                self.unsaved.clear()
            case pb.ToolReturned(agent=agent) if agent not in AT_THE_GATES:
                self.guided.update(body.guidance)
                done = self.developer.open_calls[0]
                if not isinstance(done.tool, str) and done.tool.changes:
                    self.unsaved.append(f"{done.call.name} {done.call.arguments[:100]}")
            case pb.HistoryCompacted(agent=agent) if agent not in AT_THE_GATES:
                self.guided.clear()
            case pb.Checkpointed():
                self.checkpoint = body.commit
                self.unsaved.clear()
            case pb.SentBack():
                self.setbacks += 1
            case pb.Committed():
                self.committed = body
                self.setbacks = 0
                self.unsaved.clear()
            case pb.Pushed():
                if body.commit != report.commit:
                    for name in ("evidence", "review", "delegations", "scan"):
                        report.ClearField(name)
                self.copy.tip = report.commit = body.commit
                report.branch = body.branch
                report.change.CopyFrom(self.committed.change)
            case pb.PullRequestOpened():
                report.url = body.url
            case pb.TestsRan():
                self._tested(body)
            case pb.FilesChecked():
                self.checked = body
            case pb.Scanned():
                self.gate = backlog.GATE_SECURITY
                report.scan.CopyFrom(body.scan)
            case pb.FindingsWaived():
                self.waived += body.findings
            case pb.GateDecided():
                if body.judgement.gate == backlog.GATE_QA:
                    report.MergeFrom(pb.TicketReport(review=body.judgement.summary if self.checked else ""))
                    del report.delegations[:]
                    report.delegations.extend(body.delegations)
                self.question_id = body.ticket.question_id
                report.question = body.judgement.question if self.question_id else ""
                if body.ticket.HasField("blocked"):
                    self._fail(body.ticket.blocked)
            case pb.GateResumed(question=question):
                self.decisions[question.id] = question
                report.question = ""
            case pb.TurnEnded(agent=agent) if agent in DELEGATES:
                pass
            case pb.TurnEnded(conclusion=conclusion) if conclusion.HasField("failure"):
                self._fail(conclusion.failure)
            case pb.TurnEnded(agent=REVIEWER.name):
                report.review = body.conclusion.judgement.summary
            case pb.StopAsked() if self.stage not in (Stage.IDLE, Stage.END):
                self._fail(STOPPED)
            case pb.Failed() if self.stage is not Stage.IDLE:
                if self.stage in (Stage.SAVE, Stage.KEEP, Stage.PUSH):
                    self.unsaved_because = (self.stage, body.failure.reason)
                report.halts_run = report.halts_run or body.halts_run
                self._fail(body.failure)
            case pb.MessageCancelled(number=number):
                self.comments.pop(number, None)
            case pb.TicketReport():
                self.outcome = body.outcome

    def _fail(self, failure: Failure) -> None:
        self.failure = self.failure or failure

    def _start(self, started: pb.TicketStarted) -> None:
        self.started = started
        if self.spent_before_micros is None:
            self.spent_before_micros = started.spent_before_micros
        self.earlier_failure, self.failure = self.failure, None
        self.unsaved_because = None
        self.setbacks = 0
        self.decisions |= {question.id: question for question in started.decisions}
        self.report.halts_run = False
        self.report.question = ""
        if started.start_over:
            self.developer = Conversation(
                DEVELOPER, posted=self.developer.posted, queued=self.developer.queued
            )
            self.briefed = False
            self.guided.clear()
            self.report.Clear()
        self.developer.agent = developer(started.developer)
        ticket = started.ticket
        self.report.MergeFrom(
            pb.TicketReport(
                ticket_id=ticket.id,
                project_id=ticket.project_id,
                title=ticket.title,
                developer=started.developer,
            )
        )

    def _tested(self, tested: pb.TestsRan) -> None:
        self.gate = backlog.GATE_QA
        self.gate_sandbox = tested.sandbox
        self.review = Review()
        self.checked = None
        self.evidence = tested.evidence
        for name in ("review", "delegations", "scan"):
            self.report.ClearField(name)
        brief = self.report.evidence
        brief.CopyFrom(tested.evidence)
        brief.run.ClearField("log")
        del brief.run.failed_ids[:]
        del brief.new_failures[20:]
