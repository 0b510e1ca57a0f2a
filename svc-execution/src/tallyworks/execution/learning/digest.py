"""Which events are worth learning from, each as one line."""

from collections.abc import Iterable
from typing import NamedTuple

from tallyworks.core.names import enum_names
from tallyworks.execution import log
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_ALLOW, Proposal
from tallyworks.v1.backlog_pb2 import VERDICT_APPROVE, Gate
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER

MAX_LINE_CHARACTERS = 400
_GATES = enum_names(Gate.DESCRIPTOR)


class Line(NamedTuple):
    text: str
    # It tells of a person's word or a setback, and not of work going its way.
    notable: bool


def _proposed(proposal: Proposal) -> str:
    return proposal.command or f"a {proposal.WhichOneof('what')}"


def line_of(event: pb.SessionEvent) -> Line | None:
    """Nothing for bookkeeping, such as setting the repository up."""
    by_person = event.actor.kind == ACTOR_KIND_USER
    match body := log.body_of(event):
        case pb.MessagePosted() if by_person:
            text, notable = f"wrote to {body.agent}: {body.text}", True
        case pb.ActionDecided() if by_person:
            text, notable = f"decided on {body.action}: {body.decision.reason}", True
        case pb.GateResumed(question=question):
            text, notable = f"answered {question.text!r}: {question.answer}", True
        case pb.ActionProposed(decision=decision) if decision.ruling != RULING_ALLOW:
            text, notable = f"proposed {_proposed(body.proposal)}: {decision.reason}", True
        case pb.ModelAnswered(message=message):
            calls = (f"{call.name} {call.arguments[:150]}" for call in message.calls)
            text, notable = " ".join([message.text[:200], *calls]), False
        case pb.ToolReturned(failed=True):
            text, notable = f"had a call fail: {body.text[-MAX_LINE_CHARACTERS + 60 :]}", True
        case pb.SentBack():
            text, notable = f"sent the change back: {body.reason}", True
        case pb.GateDecided(judgement=judgement):
            notable = judgement.verdict != VERDICT_APPROVE
            text = (
                f"gate {_GATES[judgement.gate]} {'objected' if notable else 'approved'}: {judgement.summary}"
            )
        case pb.TicketReport(outcome=pb.OUTCOME_BLOCKED):
            text, notable = f"blocked {body.title!r}: {body.reason}", True
        case pb.TurnEnded(conclusion=conclusion) if conclusion.HasField("failure"):
            text, notable = f"had its turn fail: {conclusion.failure.reason}", True
        case _:
            return None
    whole = f"{'the person' if by_person else event.actor.id} {text[: 2 * MAX_LINE_CHARACTERS]}"
    return Line(" ".join(whole.split())[:MAX_LINE_CHARACTERS], notable)


def fitted(lines: Iterable[tuple[int, Line]], room: int) -> dict[int, str]:
    """By number and in order. When not all fit, the notable ones stay, and then the latest."""
    kept = {}
    for number, line in sorted(lines, key=lambda each: (each[1].notable, each[0]), reverse=True):
        if (room := room - len(line.text)) >= 0:
            kept[number] = line.text
    return dict(sorted(kept.items()))
