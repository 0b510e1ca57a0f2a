"""How a run's money is shared among its tickets."""

from collections.abc import Sequence

from tallyworks.execution.agent.model import OutOfMoney
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_BUDGET, ORIGIN_POLICY, Failure, Scope
from tallyworks.v1.execution_pb2 import Session
from tallyworks.v1.log_pb2 import Failed
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

SHARES = 4
# A call that a transaction waits for must end before the database gives that transaction up.
IN_TRANSACTION_S = 10


def opening(
    session: Session, limit_micros: int | None = None, top_up_micros: int = 0
) -> pb.OpenRunBudgetRequest:
    return pb.OpenRunBudgetRequest(
        scope=session.scope,
        limit_micros=limit_micros,
        top_up_micros=top_up_micros,
        extends_project=session.extends_project,
    )


def allowance(run_micros: int, chosen_micros: int, tickets: int) -> int:
    """The most that one ticket and its gates may spend."""
    return min(chosen_micros or (run_micros if tickets == 1 else run_micros // SHARES), run_micros)


def can_start(run: pb.Budget, working: Sequence[pb.Budget], allowance_micros: int) -> bool:
    """Money should run out with tickets finished, not half done. One that is alone gets what is left."""
    left = run.limit_micros - run.spent_micros
    promised = sum(max(budget.limit_micros - budget.spent_micros, 0) for budget in working)
    return left - promised >= allowance_micros if working else left > 0


def explained(refusal: OutOfMoney, *, has_share: bool) -> Failed:
    share = refusal.budget == pb.BUDGET_KIND_TASK and has_share
    own = share or refusal.budget == pb.BUDGET_KIND_GATES
    if share:
        reason = (
            "The ticket's share of the budget cannot cover another call. `tallyworks unblock` renews it, "
            "unless `tallyworks budget set --task` has fixed it."
        )
    elif refusal.budget in (pb.BUDGET_KIND_TASK, pb.BUDGET_KIND_SESSION):
        reason = "The run's budget cannot cover another call. `tallyworks top-up` adds to it and goes on."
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


async def spent_on_task(metering: MeteringServiceStub, scope: Scope) -> int:
    return sum(
        budget.spent_micros for budget in await read(metering, scope, pb.BUDGET_KIND_TASK, scope.task_id)
    )
