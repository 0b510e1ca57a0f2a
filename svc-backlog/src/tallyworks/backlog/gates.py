"""The gates, and the moves that take a task through them. Everything here is pure."""

from collections.abc import Sequence
from itertools import pairwise

from tallyworks.core.errors import conflict
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.common_pb2 import ORIGIN_CODE, Failure
from tallyworks.v1.planning_pb2 import STORY_STATE_DRAFT, Story

CORRECTIONS = 3

REGISTRY = (
    pb.GateInfo(gate=pb.GATE_QA, name="QA", active=True, blocking=True, evidence="tests_ran"),
    pb.GateInfo(gate=pb.GATE_SECURITY, name="Security", active=True, blocking=True, evidence="scanned"),
    pb.GateInfo(gate=pb.GATE_PERSON, name="Merge", active=True, blocking=True, human=True, evidence="merged"),
)
ACTIVE = [info for info in REGISTRY if info.active]
_INFO = {info.gate: info for info in ACTIVE}
_NEXT = {info.gate: after.gate for info, after in pairwise(ACTIVE)}


def has_passed(task: pb.Task) -> bool:
    """Whether only a person's merge is left, or not even that."""
    at_merge = task.gate == pb.GATE_PERSON and not task.HasField("blocked")
    return at_merge or task.state == pb.TASK_STATE_DONE


def is_under_way(task: pb.Task) -> bool:
    working = task.state in (pb.TASK_STATE_IN_PROGRESS, pb.TASK_STATE_IN_REVIEW)
    return working and not task.HasField("blocked")


def obstacle(
    task: pb.Task, session_id: str, dependencies: Sequence[pb.Task], story: Story | None = None
) -> str:
    """Why the session cannot claim the task, or nothing."""
    if task.state == pb.TASK_STATE_DONE:
        return "It has been merged."
    if task.archived:
        return "It has been archived."
    if story and story.state == STORY_STATE_DRAFT:
        return f"Its story, {story.key}, is a draft. Promote that first."
    if task.session_id not in ("", session_id) and not task.HasField("blocked"):
        return f"Another run has it. `tallyworks report --run {task.session_id}` shows where it stands."
    for dependency in dependencies:
        if not has_passed(dependency):
            return f"It depends on {dependency.title!r}, which has not passed its gates."
    return ""


def claim(task: pb.Task, session_id: str) -> None:
    for name in ("blocked", "rejections", "question_id"):
        task.ClearField(name)
    task.session_id = session_id
    _send_back(task)


def submit(task: pb.Task, commit: str) -> None:
    _require(
        task.state == pb.TASK_STATE_IN_PROGRESS and not task.HasField("blocked"), "It is not in progress."
    )
    task.state = pb.TASK_STATE_IN_REVIEW
    task.gate = ACTIVE[0].gate
    task.commit = commit


def judge(task: pb.Task, judgement: pb.Judgement, question_id: str) -> None:
    """`question_id` names the question, should the verdict ask one."""
    _require(task.gate == judgement.gate and not task.HasField("blocked"), "It is not at that gate.")
    _require(task.commit == judgement.commit, "The verdict is for another commit.")
    _require(not task.question_id, "The gate waits for an answer.")
    info = _INFO[task.gate]
    _require(not info.human, "Only a person's merge passes this gate.")

    if judgement.verdict == pb.VERDICT_NEEDS_DECISION:
        _require(task.gate == pb.GATE_QA, "Only QA may ask for a decision.")
        task.question_id = question_id
    elif judgement.verdict == pb.VERDICT_APPROVE or not info.blocking:
        task.gate = _NEXT[task.gate]
    else:
        task.rejections.append(task.gate)
        if list(task.rejections).count(task.gate) > CORRECTIONS:
            reason = f"{info.name} rejected it again after {CORRECTIONS} corrections. {judgement.summary}"
            block(task, Failure(origin=ORIGIN_CODE, reason=reason))
        _send_back(task)


def block(task: pb.Task, failure: Failure) -> None:
    """A task keeps its first diagnosis, and one that is merged stays so."""
    if not task.HasField("blocked") and task.state != pb.TASK_STATE_DONE:
        task.blocked.CopyFrom(failure)
        task.question_id = ""


def merge(task: pb.Task, commit: str) -> None:
    _require(task.state != pb.TASK_STATE_DONE, "It has been merged.")
    _require(has_passed(task) and task.commit == commit, "That commit has not passed the gates.")
    task.state = pb.TASK_STATE_DONE
    task.ClearField("gate")


def _send_back(task: pb.Task) -> None:
    task.state = pb.TASK_STATE_IN_PROGRESS
    task.ClearField("gate")


def _require(met: bool, reason: str) -> None:
    if not met:
        raise conflict(f"The task cannot make that move. {reason}")
