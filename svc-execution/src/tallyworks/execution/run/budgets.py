"""How a run's money is shared among its tickets."""

from collections.abc import Sequence

from tallyworks.execution.agent.model import OutOfMoney
from tallyworks.execution.jobs import Job
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.actions_pb2 import PlannedTicket
from tallyworks.v1.backlog_pb2 import Ticket
from tallyworks.v1.common_pb2 import ERROR_CODE_BUDGET, ORIGIN_POLICY, Failure, Scope
from tallyworks.v1.execution_pb2 import PURPOSE_TEAM_RUN, Session
from tallyworks.v1.log_pb2 import Failed
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

SHARES = 4
GATES_SHARE = 4
# A call that a transaction waits for must end before the database gives that transaction up.
IN_TRANSACTION_S = 10
RAISE_PROJECT = "Raise it with `tallyworks budget set USD --project NAME`"
PROJECT_IS_SHORT = f"The project's budget cannot cover another call. {RAISE_PROJECT}"
# The run's, and the project's.
_SPENT = (
    "The run's budget is spent. `tallyworks top-up` adds to it and goes on.",
    f"The project's budget is spent. {RAISE_PROJECT}, then `tallyworks resume`.",
)
_COVERS_NO_MORE = (
    "The next ticket waits its turn: the run's budget does not cover its share beside those that work.",
    "The next ticket waits its turn: the project's budget does not cover its share beside those that work. "
    f"{RAISE_PROJECT} to work on more at once.",
)


def opening(
    session: Session, limit_micros: int | None = None, added_micros: int | None = None
) -> pb.OpenRunBudgetRequest:
    return pb.OpenRunBudgetRequest(
        scope=session.scope,
        limit_micros=limit_micros,
        added_micros=added_micros,
        may_exceed_project=session.purpose == PURPOSE_TEAM_RUN,
        extends_project=session.extends_project,
    )


def allowance(run_micros: int, chosen_micros: int, tickets: int) -> int:
    """The most that one ticket and its gates may spend."""
    return min(chosen_micros or (run_micros if tickets == 1 else run_micros // SHARES), run_micros)


def planned(ticket: Ticket, ticket_budget_micros: int) -> PlannedTicket:
    """A plan's estimate and the limits that hold its tickets both come from here."""
    budget_micros = ticket_budget_micros * (2 if ticket.first_in_module else 1)
    return PlannedTicket(
        ticket_id=ticket.id,
        title=ticket.title,
        module=ticket.module,
        kind=ticket.kind,
        budget_micros=budget_micros,
        gates_micros=0 if ticket.kind else budget_micros // GATES_SHARE,
    )


def most(ticket: PlannedTicket) -> int:
    return ticket.budget_micros + ticket.gates_micros


def obstacle(caps: Sequence[pb.Budget], working: Sequence[pb.Budget], allowance_micros: int) -> str:
    """Why a ticket cannot start, or nothing. `caps` is the run's budget, and perhaps then the project's.

    Money should run out with tickets finished, not half done. One that is alone gets what is left.
    """
    promised = sum(max(budget.limit_micros - budget.spent_micros, 0) for budget in working)
    needed = promised + allowance_micros if working else 1
    reasons = zip(caps, _COVERS_NO_MORE if working else _SPENT, strict=False)
    return next((reason for cap, reason in reasons if cap.limit_micros - cap.spent_micros < needed), "")


def explained(refusal: OutOfMoney, session: Session, *, has_share: bool) -> Failed:
    share = refusal.budget == pb.BUDGET_KIND_TICKET and has_share
    own = share or refusal.budget == pb.BUDGET_KIND_GATES
    if share:
        reason = (
            "The ticket's share of the budget cannot cover another call. `tallyworks unblock` renews it, "
            "unless `tallyworks budget set --ticket` has fixed it."
        )
    elif refusal.budget in (pb.BUDGET_KIND_TICKET, pb.BUDGET_KIND_RUN):
        reason = "The run's budget cannot cover another call. `tallyworks top-up` adds to it and goes on."
    elif refusal.budget == pb.BUDGET_KIND_PROJECT and not session.extends_project:
        reason = f"{PROJECT_IS_SHORT}, then `tallyworks resume`."
    else:
        reason = refusal.message
    return Failed(
        failure=Failure(origin=ORIGIN_POLICY, reason=reason, code=ERROR_CODE_BUDGET), halts_run=not own
    )


async def read(
    metering: MeteringServiceStub, scope: Scope, kind: pb.BudgetKind.ValueType, *ids: str
) -> list[pb.Budget]:
    subjects = [pb.BudgetSubject(kind=kind, id=each) for each in ids]
    found = await metering.GetBudgets(pb.GetBudgetsRequest(scope=scope, subjects=subjects)) if ids else None
    return list(found.budgets) if found else []


async def spent_on_ticket(
    metering: MeteringServiceStub, scope: Scope, kind: pb.BudgetKind.ValueType = pb.BUDGET_KIND_TICKET
) -> int:
    return sum(budget.spent_micros for budget in await read(metering, scope, kind, scope.ticket_id))


async def limit(
    metering: MeteringServiceStub, job: Job, scope: Scope, kind: pb.BudgetKind.ValueType, limit_micros: int
) -> pb.Budget:
    """Of the scope's ticket, or its gates. A limit that a person has set stays."""
    subject = pb.BudgetSubject(kind=kind, id=scope.ticket_id)
    request = pb.SetBudgetRequest(scope=scope, subject=subject, limit_micros=limit_micros, as_default=True)
    return await metering.SetBudget(request, timeout=await job.lease_left_s())
