"""Actions that wait for a person, and the settings that say which do."""

from typing import Any

import strawberry

from tallyworks.core.errors import Refusal, not_found
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, InProject, InWorkspace
from tallyworks.gateway.api.fields import Info, about, enum, field
from tallyworks.gateway.narration import proposed
from tallyworks.v1 import actions_pb2 as actions
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID

Ruling: Any = enum(actions.Ruling.DESCRIPTOR, "What the policy says of an action.")
Autonomy: Any = enum(actions.Autonomy.DESCRIPTOR, "How much agents do without asking.")


@strawberry.type(description="The policy's answer.")
class Decision:
    ruling: Ruling = about("Whether it runs, asks a person or is refused.")
    reason: str = about("Why, in words.")


@strawberry.type(description="Something that an agent may do only if a person approves.")
class PendingAction:
    id: strawberry.ID
    ticket_id: strawberry.ID = about("The ticket whose agent waits.")
    what: str = about("Exactly what will happen.")
    why: str = about("Why it asks.")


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
    blocked_limit: int = about("How many blocked tickets in a row halt a run.")
    step_limit: int = about("How many model calls an agent gets in one turn.")


@field(list[PendingAction], InProject(VIEWER))
async def pending_actions(info: Info, project_id: strawberry.ID) -> list[PendingAction]:
    """The actions that wait for a decision, oldest first and at most 200."""
    request = pb.ListPendingActionsRequest(scope=info.context.scope(project_id))
    return [
        PendingAction(
            id=strawberry.ID(f"{event.session_id}-{event.number}"),
            ticket_id=strawberry.ID(event.task_id),
            what=proposed(event.action_proposed.proposal),
            why=event.action_proposed.decision.reason,
        )
        for event in (await info.context.gateway.execution.ListPendingActions(request)).events
    ]


@field(list[str], InProject(DEVELOPER))
async def decide_action(
    info: Info,
    project_id: strawberry.ID,
    id: strawberry.ID,
    approve: bool,
    reason: str = "",
    always: bool = False,
) -> list[str]:
    """Counts once, however often sent. Returns the rules added by `always`, which needs a maintainer."""
    run_id, _, number = id.rpartition("-")
    if not (run_id and number.isdecimal() and len(number) < 19):
        raise not_found("pending action")
    request = pb.DecideActionRequest(
        scope=info.context.scope(project_id, run_id),
        role=info.context.role_in(project_id),
        action=int(number),
        approve=approve,
        reason=reason,
        always=always,
    )
    return list((await info.context.gateway.execution.DecideAction(request)).added_rules)


@field(Decision, InWorkspace(VIEWER))
async def check_command(
    info: Info, command: str, project_id: strawberry.ID | None = None
) -> actions.Decision:
    """What a project's policy decides about a command. With no project: `ASK` mode's starting rules."""
    request = pb.CheckCommandRequest(scope=info.context.scope(project_id or ""), command=command)
    return await info.context.gateway.execution.CheckCommand(request)


@field(WorkSettings, InProject(VIEWER))
async def work_settings(info: Info, project_id: strawberry.ID) -> pb.WorkSettings:
    """How agents work in a project."""
    request = pb.GetWorkSettingsRequest(scope=info.context.scope(project_id))
    return await info.context.gateway.execution.GetWorkSettings(request)


@field(WorkSettings, InProject(MAINTAINER))
async def update_work_settings(
    info: Info,
    project_id: strawberry.ID,
    autonomy: Autonomy | None = None,
    allow: list[str] | None = None,
    deny: list[str] | None = None,
    remove_rules: list[str] | None = None,
    dev_ceiling: int | None = None,
    qa_ceiling: int | None = None,
    blocked_limit: int | None = None,
    step_limit: int | None = None,
) -> pb.WorkSettings:
    """Changes what is given. `allow` and `deny` add rules."""
    if any(
        number is not None and number < 1 for number in (dev_ceiling, qa_ceiling, blocked_limit, step_limit)
    ):
        raise Refusal(ERROR_CODE_INVALID, "A ceiling or a limit is at least 1.")
    changes = pb.WorkSettings(
        policy=actions.Policy(autonomy=autonomy or actions.AUTONOMY_UNSPECIFIED, allow=allow, deny=deny),
        dev_ceiling=dev_ceiling,
        qa_ceiling=qa_ceiling,
        blocked_limit=blocked_limit,
        step_limit=step_limit,
    )
    scope = info.context.scope(project_id)
    request = pb.UpdateWorkSettingsRequest(scope=scope, changes=changes, remove_rules=remove_rules)
    return await info.context.gateway.execution.UpdateWorkSettings(request)


QUERIES = [pending_actions, check_command, work_settings]
MUTATIONS = [decide_action, update_work_settings]
