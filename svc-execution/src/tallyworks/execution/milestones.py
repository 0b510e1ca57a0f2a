"""Picks the few events of a log that are announced by themselves, so that no listener need read them all."""

from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_ASK
from tallyworks.v1.announcements_pb2 import MilestoneReached, TicketBrief

MAX_TEXT_CHARACTERS = 1000


def milestone_of(logged: pb.SessionEvent) -> MilestoneReached | None:
    if logged.ticket_reported.outcome == pb.OUTCOME_WAITING:
        reached = MilestoneReached(decision_needed=_brief(logged))
    elif logged.ticket_reported.outcome == pb.OUTCOME_READY:
        reached = MilestoneReached(pull_request_ready=_brief(logged))
    elif not logged.ticket_id and (asked := _asked_in_chat(logged)):
        reached = MilestoneReached(decision_needed=TicketBrief(reason=asked[:MAX_TEXT_CHARACTERS]))
    elif logged.HasField("run_rested") and not logged.run_rested.tally.waiting:
        reached = MilestoneReached(run_finished=logged.run_rested.tally)
    else:
        return None
    reached.project_id, reached.session_id = logged.project_id, logged.session_id
    return reached


def _asked_in_chat(logged: pb.SessionEvent) -> str:
    if logged.action_proposed.decision.ruling == RULING_ASK:
        return logged.action_proposed.decision.reason
    if target := logged.handoff_offered.target:
        return f"{logged.actor.id} offers to hand over to {target}."
    return " ".join(question.text for question in logged.form_asked.questions)


def _brief(logged: pb.SessionEvent) -> TicketBrief:
    report = logged.ticket_reported
    return TicketBrief(
        ticket_id=logged.ticket_id,
        title=report.title[:MAX_TEXT_CHARACTERS],
        reason=report.reason[:MAX_TEXT_CHARACTERS],
        branch=report.branch,
        commit=report.commit,
    )
