"""What members are told when a budget's state changes. It never holds an amount."""

from tallyworks.v1 import metering_pb2 as pb

Notice = pb.BudgetThresholdReached | pb.BudgetRefused | pb.BudgetRaised | pb.HoldExceeded

TYPES: dict[type[Notice], str] = {
    pb.BudgetThresholdReached: "budget_threshold_reached",
    pb.BudgetRefused: "budget_refused",
    pb.BudgetRaised: "budget_raised",
    pb.HoldExceeded: "hold_exceeded",
}
_BUDGETS = {
    pb.BUDGET_KIND_PROJECT: "The project's budget",
    pb.BUDGET_KIND_RUN: "The run's budget",
    pb.BUDGET_KIND_AREA: "The budget of the {} area",
    pb.BUDGET_KIND_TICKET: "The ticket's budget",
    pb.BUDGET_KIND_GATES: "The budget of the ticket's gates",
    pb.BUDGET_KIND_ROUND: "The budget of a learning round",
}


def sentence(notice: Notice) -> str:
    if isinstance(notice, pb.HoldExceeded):
        return "A provider billed more for a call than was held for it. Check the model's price."
    budget = _BUDGETS[notice.subject.kind].format(notice.subject.id)
    if isinstance(notice, pb.BudgetThresholdReached):
        return f"{budget} is {notice.percent}% spent."
    if isinstance(notice, pb.BudgetRefused):
        return f"{budget} refused a call."
    return f"{budget} has begun a new month." if notice.renewed else f"{budget} has more room."


def place(notice: Notice) -> tuple[str, str]:
    """The ids of the run and of the ticket that it is about, where it is about one."""
    if isinstance(notice, pb.HoldExceeded):
        return "", ""
    kind, subject_id = notice.subject.kind, notice.subject.id
    return (
        subject_id if kind == pb.BUDGET_KIND_RUN else "",
        subject_id if kind in (pb.BUDGET_KIND_TICKET, pb.BUDGET_KIND_GATES) else "",
    )
