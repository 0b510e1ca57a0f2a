"""Which events are worth learning from, each as one line."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tallyworks.core.database import Queries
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
    if (change := proposal.instructions).name:
        changed = (line for line in change.diff.splitlines()[2:] if line.startswith(("+", "-")))
        return f"a change to what {change.name} is told ({' '.join(changed)[:200]})"
    return proposal.command[:200] or f"a {proposal.WhichOneof('what')}".replace("_", " ")


async def lines_of(db: Queries, events: Sequence[pb.SessionEvent]) -> list[tuple[int, Line]]:
    """Each with its event's number. A decision's proposal is looked up, as it may not be among them."""
    places = [
        (each.session_id, each.action_decided.action) for each in events if each.HasField("action_decided")
    ]
    asked = await log.read_where(db, sa.tuple_(log.events.c.session_id, log.events.c.number).in_(places))
    proposals = {(each.session_id, each.number): each.action_proposed.proposal for each in asked}
    return [
        (each.number, line)
        for each in events
        if (line := _line_of(each, proposals.get((each.session_id, each.action_decided.action), Proposal())))
    ]


def _line_of(event: pb.SessionEvent, decided: Proposal) -> Line | None:
    """Nothing for bookkeeping, such as setting the repository up, or a person's asking before they decide."""
    by_person = event.actor.kind == ACTOR_KIND_USER
    match body := log.body_of(event):
        case pb.MessagePosted() if by_person:
            text, notable = f"wrote to {body.agent}: {body.text}", True
        case pb.ActionDecided() if by_person:
            text, notable = f"decided on {_proposed(decided)}: {body.decision.reason}", True
        case pb.GateResumed(question=question):
            text, notable = f"answered {question.text!r}: {question.answer}", True
        case pb.ActionProposed(decision=decision) if decision.ruling != RULING_ALLOW and not by_person:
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
