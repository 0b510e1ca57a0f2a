"""The gates, and the moves that take a ticket through them. Everything here is pure."""

from collections.abc import Sequence
from itertools import pairwise

from tallyworks.core.errors import conflict
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ORIGIN_CODE, Failure
from tallyworks.v1.stories_pb2 import STORY_STATE_DRAFT, Story

CORRECTIONS = 3

REGISTRY = (
    pb.GateInfo(gate=pb.GATE_QA, name="QA", active=True, blocking=True, evidence="tests_ran"),
    pb.GateInfo(gate=pb.GATE_SECURITY, name="Security", active=True, blocking=True, evidence="scanned"),
    pb.GateInfo(gate=pb.GATE_PERSON, name="Merge", active=True, blocking=True, human=True, evidence="merged"),
)
ACTIVE = [info for info in REGISTRY if info.active]
_INFO = {info.gate: info for info in ACTIVE}
_NEXT = {info.gate: after.gate for info, after in pairwise(ACTIVE)}


def has_passed(ticket: pb.Ticket) -> bool:
    """Whether only a person's merge is left, or not even that."""
    at_merge = ticket.gate == pb.GATE_PERSON and not ticket.HasField("blocked")
    return at_merge or ticket.state == pb.TICKET_STATE_DONE


def is_under_way(ticket: pb.Ticket) -> bool:
    working = ticket.state in (pb.TICKET_STATE_IN_PROGRESS, pb.TICKET_STATE_IN_REVIEW)
    return working and not ticket.HasField("blocked")


def obstacle(
    ticket: pb.Ticket, run_id: str, dependencies: Sequence[pb.Ticket], story: Story | None = None
) -> str:
    """Why the run cannot claim the ticket, or nothing."""
    if ticket.state == pb.TICKET_STATE_DONE:
        return "It has been merged."
    if ticket.archived:
        return "It has been archived."
    if story and story.state == STORY_STATE_DRAFT:
        return f"Its story, {story.key}, is a draft. Promote that first."
    if ticket.run_id not in ("", run_id) and not ticket.HasField("blocked"):
        return f"Another run has it. `tallyworks report --run {ticket.run_id}` shows where it stands."
    for dependency in dependencies:
        if not has_passed(dependency):
            return f"It depends on {dependency.title!r}, which has not passed its gates."
    return ""


def claim(ticket: pb.Ticket, run_id: str) -> None:
    for name in ("blocked", "rejections", "question_id"):
        ticket.ClearField(name)
    ticket.run_id = run_id
    _send_back(ticket)


def submit(ticket: pb.Ticket, commit: str) -> None:
    _require(
        ticket.state == pb.TICKET_STATE_IN_PROGRESS and not ticket.HasField("blocked"),
        "It is not in progress.",
    )
    ticket.state = pb.TICKET_STATE_IN_REVIEW
    ticket.gate = ACTIVE[0].gate
    ticket.commit = commit


def judge(ticket: pb.Ticket, judgement: pb.Judgement, question_id: str) -> None:
    """`question_id` names the question, should the verdict ask one."""
    _require(ticket.gate == judgement.gate and not ticket.HasField("blocked"), "It is not at that gate.")
    _require(ticket.commit == judgement.commit, "The verdict is for another commit.")
    _require(not ticket.question_id, "The gate waits for an answer.")
    info = _INFO[ticket.gate]
    _require(not info.human, "Only a person's merge passes this gate.")

    if judgement.verdict == pb.VERDICT_NEEDS_DECISION:
        _require(ticket.gate == pb.GATE_QA, "Only QA may ask for a decision.")
        ticket.question_id = question_id
    elif judgement.verdict == pb.VERDICT_APPROVE or not info.blocking:
        ticket.gate = _NEXT[ticket.gate]
    else:
        ticket.rejections.append(ticket.gate)
        if list(ticket.rejections).count(ticket.gate) > CORRECTIONS:
            reason = f"{info.name} rejected it again after {CORRECTIONS} corrections. {judgement.summary}"
            block(ticket, Failure(origin=ORIGIN_CODE, reason=reason))
        _send_back(ticket)


def block(ticket: pb.Ticket, failure: Failure) -> None:
    """A ticket keeps its first diagnosis, and one that is merged stays so."""
    if not ticket.HasField("blocked") and ticket.state != pb.TICKET_STATE_DONE:
        ticket.blocked.CopyFrom(failure)
        ticket.question_id = ""


def merge(ticket: pb.Ticket, commit: str) -> None:
    _require(ticket.state != pb.TICKET_STATE_DONE, "It has been merged.")
    _require(has_passed(ticket) and ticket.commit == commit, "That commit has not passed the gates.")
    ticket.state = pb.TICKET_STATE_DONE
    ticket.ClearField("gate")


def _send_back(ticket: pb.Ticket) -> None:
    ticket.state = pb.TICKET_STATE_IN_PROGRESS
    ticket.ClearField("gate")


def _require(met: bool, reason: str) -> None:
    if not met:
        raise conflict(f"The ticket cannot make that move. {reason}")
