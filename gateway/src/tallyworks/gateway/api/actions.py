"""Actions that wait for a person, and the settings that say which do."""

from typing import Annotated, Any

import strawberry

from tallyworks.core.errors import invalid
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, InProject, InWorkspace
from tallyworks.gateway.api.events import event_id, place_of
from tallyworks.gateway.api.fields import Money, about, enum, restricted
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import field, mutation, query
from tallyworks.gateway.api.scopes import ProjectRole, ProjectScope
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.narration import proposed
from tallyworks.gateway.spend.visibility import TOTALS
from tallyworks.v1 import actions_pb2 as actions
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT

Ruling: Any = enum(actions.Ruling, "What the policy says of an action.")
Autonomy: Any = enum(actions.Autonomy, "How much agents do without asking.")
SandboxOperation: Any = enum(actions.SandboxOperation, "A change to the project's own sandbox.")


@strawberry.type(description="The policy's answer.")
class Decision:
    ruling: Ruling = about("Whether it runs, asks a person or is refused.")
    reason: str = about("Why, in words.")


@strawberry.type(description="Something that an agent may do only if a person approves.")
class PendingAction:
    id: strawberry.ID
    kind: str = about("Such as `command`, `push`, `plan`, `developer`, `sandbox` or `instructions`.")
    session_id: strawberry.ID = about("The run or the chat that waits.")
    ticket_id: strawberry.ID | None = about("The ticket whose agent waits. Null in a chat.")
    agent: str | None = about("The agent that asks. Null for a step of the platform's own, or a person's.")
    what: str = about("Exactly what will happen.")
    why: str = about("Why it asks.")
    for_maintainer: bool = about("Whether deciding it needs the maintainer role, and not only a developer's.")
    in_workspace: bool = about("Whether that role must be held in the workspace, as for one of its prompts.")
    project_id: strawberry.Private[str]
    proposal: strawberry.Private[actions.Proposal]

    @field(Money | None, TOTALS)
    def max_cost_usd(root: strawberry.Parent[Any]) -> int | None:
        """The most that the work which it starts can cost, gates included. Null if it starts none."""
        tickets = (*root.proposal.plan.tickets, root.proposal.chore)
        return sum(ticket.budget_micros + ticket.gates_micros for ticket in tickets) or None


@strawberry.type(description="A project's own rules, which add to the built-in ones.")
class Policy:
    autonomy: Autonomy = about("How much runs without asking.")
    allow: list[str] = about("Commands that run without asking.")
    deny: list[str] = about("Commands that are always refused.")


@strawberry.type(description="How agents work in a project.")
class WorkSettings:
    policy: Policy = about("What agents may do without a person.")
    dev_ceiling: int = about("How many tickets a run works on at once.")
    qa_ceiling: int = about("How many of them are at the gates at once.")
    infra_ceiling: int = about("How many infra agents work at once.")
    blocked_limit: int = about("How many blocked tickets in a row stop a developer.")
    step_limit: int = about("How many model calls a developer or a reviewer gets in one turn.")
    retrospective: bool = about("Whether a retrospective follows each session that closes.")
    profiler: bool = about("Whether the profiler runs by itself.")
    ticket_budget_micros: Money | None = restricted(
        TOTALS,
        "The most for one ticket of a plan. A module's first gets double, and the gates a further quarter.",
        name="ticketBudgetUsd",
    )


@query(Connection[PendingAction], InProject(VIEWER))
async def pending_actions(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[PendingAction]:
    """The actions that wait for a decision, those of the oldest session first."""
    found = await gateway.execution.ListPendingActions(pb.ListPendingActionsRequest(scope=scope, page=page))
    actions = [
        PendingAction(
            id=event_id(event),
            kind=event.action_proposed.proposal.WhichOneof("what") or "",
            session_id=strawberry.ID(event.session_id),
            ticket_id=strawberry.ID(event.ticket_id),
            agent=event.actor.id if event.actor.kind == ACTOR_KIND_AGENT else None,
            project_id=event.project_id,
            proposal=event.action_proposed.proposal,
            what=proposed(event.action_proposed.proposal),
            why=event.action_proposed.decision.reason,
            for_maintainer=event.action_proposed.decision.for_maintainer,
            in_workspace=event.action_proposed.proposal.instructions.is_prompt,
        )
        for event in found.events
    ]
    return connection(actions, found.next_cursor)


@mutation(list[str], InProject(DEVELOPER))
async def decide_action(
    context: Context,
    scope: ProjectScope,
    role: ProjectRole,
    id: strawberry.ID,
    approve: bool,
    reason: str = "",
    always: bool = False,
) -> list[str]:
    """Counts once, however often sent. Returns the rules added by `always`, which needs a maintainer."""
    scope.session_id, number = place_of(id, "pending action")
    request = pb.DecideActionRequest(
        scope=scope,
        role=role,
        action=number,
        approve=approve,
        reason=reason,
        always=always,
        workspace_role=context.role_in(""),
    )
    return list((await context.gateway.execution.DecideAction(request)).added_rules)


@query(Decision, InWorkspace(VIEWER))
async def check_command(
    context: Context, command: str, project_id: strawberry.ID | None = None
) -> actions.Decision:
    """What a project's policy decides about a command. With no project: `ASK` mode's starting rules."""
    request = pb.CheckCommandRequest(scope=context.scope(project_id or ""), command=command)
    return await context.gateway.execution.CheckCommand(request)


@query(WorkSettings, InProject(VIEWER))
async def work_settings(gateway: Gateway, scope: ProjectScope) -> pb.WorkSettings:
    """How agents work in a project."""
    return await gateway.execution.GetWorkSettings(pb.GetWorkSettingsRequest(scope=scope))


@mutation(WorkSettings, InProject(MAINTAINER))
async def update_work_settings(
    gateway: Gateway,
    scope: ProjectScope,
    autonomy: Autonomy | None = None,
    allow: list[str] | None = None,
    deny: list[str] | None = None,
    remove_rules: list[str] | None = None,
    dev_ceiling: int | None = None,
    qa_ceiling: int | None = None,
    infra_ceiling: int | None = None,
    blocked_limit: int | None = None,
    step_limit: int | None = None,
    ticket_budget_usd: Money | None = None,
    retrospective: bool | None = None,
    profiler: bool | None = None,
) -> pb.WorkSettings:
    """Changes what is given. `allow` and `deny` add rules."""
    numbers = (dev_ceiling, qa_ceiling, infra_ceiling, blocked_limit, step_limit, ticket_budget_usd)
    if any(number is not None and number < 1 for number in numbers):
        raise invalid("A ceiling or a limit is at least 1, and a budget is above zero.")
    changes = pb.WorkSettings(
        policy=actions.Policy(autonomy=autonomy or actions.AUTONOMY_UNSPECIFIED, allow=allow, deny=deny),
        dev_ceiling=dev_ceiling,
        qa_ceiling=qa_ceiling,
        blocked_limit=blocked_limit,
        step_limit=step_limit,
        infra_ceiling=infra_ceiling,
        ticket_budget_micros=ticket_budget_usd,
        retrospective=retrospective,
        profiler=profiler,
    )
    request = pb.UpdateWorkSettingsRequest(scope=scope, changes=changes, remove_rules=remove_rules)
    return await gateway.execution.UpdateWorkSettings(request)


@mutation(strawberry.ID, InProject(MAINTAINER))
async def operate_sandbox(
    gateway: Gateway,
    scope: ProjectScope,
    role: ProjectRole,
    operation: Annotated[
        SandboxOperation, strawberry.argument("A start makes it anew from the main branch.")
    ],
) -> str:
    """Proposes a change to the project's own sandbox, as an agent would. A removal waits in `pendingActions`.

    Returns the id of a session whose `events` end with the result, in `session_closed`.
    """
    request = pb.OperateSandboxRequest(scope=scope, role=role, operation=operation)
    return (await gateway.execution.OperateSandbox(request)).id
