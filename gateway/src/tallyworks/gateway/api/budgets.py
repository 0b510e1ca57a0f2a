"""Budgets: their state for every member, and their amounts and terms for those who may have them."""

from enum import Enum
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import Refusal, invalid
from tallyworks.gateway.access import MAINTAINER, InProject, SignedIn
from tallyworks.gateway.api.fields import Money, about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import field, mutation, query
from tallyworks.gateway.api.scopes import ProjectScope, WorkspaceScope
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.spend.visibility import BUDGET_AMOUNTS, BUDGET_STATE, sees_amounts
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.backlog_pb2 import FindTicketRequest, ListProjectsRequest
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND, ProjectIds, Scope

AREAS = ("dev", "qa", "infra")
# A run reads its own budget and those of its tickets to report what they cost.
REMOVABLE = (pb.BUDGET_KIND_AREA, pb.BUDGET_KIND_GATES, pb.BUDGET_KIND_ROUND)

BudgetKind: Any = enum(pb.BudgetKind, "What a budget covers.")
BudgetPolicy: Any = enum(pb.BudgetPolicy, "BLOCK refuses calls. ALLOW only records and notifies.")
BudgetState: Any = enum(pb.BudgetState, "How near a budget is to its limit.")


@strawberry.enum(description="The gravest notice that holds for a budget, until it is raised or renews.")
class BudgetNotice(Enum):
    REACHED_70 = 70
    REACHED_90 = 90
    REACHED_100 = 100
    REFUSED_A_CALL = 0


def notice_of(budget: strawberry.Parent[pb.Budget]) -> BudgetNotice | None:
    if budget.state == pb.BUDGET_STATE_EXHAUSTED and budget.spent_micros < budget.limit_micros:
        return BudgetNotice.REFUSED_A_CALL
    reached = [mark for mark in (70, 90, 100) if budget.spent_micros * 100 >= budget.limit_micros * mark]
    return BudgetNotice(reached[-1]) if reached else None


@strawberry.type(description="The money of a budget.")
class BudgetAmounts:
    limit_micros: Money = about("The most that may be spent.", name="limitUsd")
    spent_micros: Money = about("In this month, if it renews.", name="spentUsd")
    held_micros: Money = about("For calls that are under way.", name="heldUsd")


@strawberry.type(description="A limit on what one thing may spend.")
class Budget:
    project_id: strawberry.ID = about("The project that it belongs to.")
    kind: BudgetKind = about("What sort of thing its subject is.")
    subject_id: str = about("An area's name, or else an id.", name="subject")
    policy: BudgetPolicy = about("What happens at the limit.")
    state: BudgetState = about("How near it is to its limit. Every member sees this.")
    time_zone: str | None = about("Set if it renews each calendar month.")
    renews_at: Timestamp | None = about("When its next month begins.")
    notice = strawberry.field(notice_of, description="Null while there is nothing to say.")

    @field(BudgetAmounts | None, BUDGET_AMOUNTS)
    def amounts(budget: strawberry.Parent[pb.Budget], context: Context) -> pb.Budget | None:
        """Null below a maintainer of the project or, for a round, an owner of the workspace."""
        return budget if sees_amounts(context.person, budget) else None


async def _subject(gateway: Gateway, scope: Scope, kind: Any, name: str) -> pb.BudgetSubject:
    """Checks the name, because a budget on a misspelt one would guard nothing."""
    if kind == pb.BUDGET_KIND_PROJECT:
        if name not in ("", scope.project_id):
            raise invalid("A project's own budget takes no subject. Give its kind too.")
        name = scope.project_id
    elif not name:
        raise invalid("Give the subject: an area, or the id of a run, ticket or round.")
    elif kind == pb.BUDGET_KIND_AREA:
        name = name.lower()
        if name not in AREAS:
            raise invalid(f"An area is one of {', '.join(AREAS)}.")
    elif kind in (pb.BUDGET_KIND_TICKET, pb.BUDGET_KIND_GATES):
        request = FindTicketRequest(scope=scope, reference=name)
        name = (await gateway.backlog.FindTicket(request)).id
    return pb.BudgetSubject(kind=kind, id=name)


@query(Connection[Budget], BUDGET_STATE)
async def budgets(
    gateway: Gateway, scope: ProjectScope, page: Paging, kinds: list[BudgetKind] | None = None
) -> Connection[Budget]:
    """A project's budgets, of every kind unless some are given."""
    found = await gateway.metering.ListBudgets(pb.ListBudgetsRequest(scope=scope, kinds=kinds, page=page))
    return connection(found.budgets, found.next_cursor)


@query(Connection[Budget], SignedIn())
async def project_budgets(context: Context, scope: WorkspaceScope, page: Paging) -> Connection[Budget]:
    """The own budget of each project that you may see, in the order of `projects`."""
    visible = await context.visible_projects(ListProjectsRequest(scope=scope, page=page))
    among = ProjectIds(ids=[each.id for each in visible.projects])
    found = await context.gateway.metering.GetProjectBudgets(among)
    return connection(found.budgets, visible.next_cursor)


@mutation(Budget, InProject(MAINTAINER))
async def set_budget(
    gateway: Gateway,
    scope: ProjectScope,
    kind: BudgetKind = BudgetKind.PROJECT,
    subject: str = "",
    limit_usd: Money | None = None,
    policy: BudgetPolicy | None = None,
    monthly: bool | None = None,
    time_zone: str | None = None,
) -> pb.Budget:
    """Creates a budget, or changes what is given. A ticket may be named by its id, key, branch or title.

    A project's own budget can renew monthly, in UTC until it is given a time zone.
    """
    covered = await _subject(gateway, scope, kind, subject.strip())
    found = (await gateway.metering.GetBudgets(pb.GetBudgetsRequest(scope=scope, subjects=[covered]))).budgets
    # Only a run opens a session's budget. One put on another person's chat would show what it cost.
    if kind == pb.BUDGET_KIND_RUN and not found:
        raise Refusal(ERROR_CODE_NOT_FOUND, "The project has no run with that id. Check its budgets' list.")
    if limit_usd is None and not found:
        raise invalid("There is no such budget yet. Give it a limit.")
    if monthly is False and time_zone:
        raise invalid("Only a monthly budget has a time zone. Leave one of them out.")
    current = found[0] if found else pb.Budget()
    if monthly is not None:
        time_zone = (time_zone or current.time_zone or "UTC") if monthly else ""
    request = pb.SetBudgetRequest(
        scope=scope,
        subject=covered,
        limit_micros=current.limit_micros if limit_usd is None else limit_usd,
        policy=policy or pb.BUDGET_POLICY_UNSPECIFIED,
        time_zone=time_zone,
    )
    return await gateway.metering.SetBudget(request)


@mutation(bool, InProject(MAINTAINER))
async def remove_budget(gateway: Gateway, scope: ProjectScope, kind: BudgetKind, subject: str = "") -> bool:
    """Lifts the limit of an area, of a ticket's gates or of a round."""
    if kind not in REMOVABLE:
        message = "A project, a run and a ticket keep their budget. Raise it, or set its policy to allow."
        raise invalid(message)
    covered = await _subject(gateway, scope, kind, subject.strip())
    await gateway.metering.RemoveBudget(pb.RemoveBudgetRequest(scope=scope, subject=covered))
    return True
