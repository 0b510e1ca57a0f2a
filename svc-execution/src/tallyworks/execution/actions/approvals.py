"""Actions that wait for a person."""

from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal, conflict
from tallyworks.execution import log, pages, policy
from tallyworks.execution.services import Services
from tallyworks.execution.settings import instructions
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_MAINTAINER
from tallyworks.v1.actions_pb2 import RULING_ALLOW, RULING_DENY, Decision, Policy, Proposal
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, ERROR_CODE_FORBIDDEN, Scope
from tallyworks.v1.execution_pb2 import (
    DecideActionRequest,
    ListEventsResponse,
    ListPendingActionsRequest,
    WorkSettings,
)


async def pending(db: Queries, request: ListPendingActionsRequest) -> ListEventsResponse:
    found = await pages.unsettled(db, request.scope.project_id, "asked", "decided", request.page)
    for asked in (event.action_proposed for event in found.events):
        asked.decision.for_maintainer = bool(policy.for_maintainer(asked.proposal))
    return found


async def unless_denied(services: Services, scope: Scope, proposal: Proposal, role: int) -> Decision:
    """The policy's decision on what a person asks for directly. Their request is the approval."""
    rules = (await services.work_settings.get(scope.project_id)).policy
    decision = policy.decide(proposal, rules, role=role, network=False)
    if decision.ruling == RULING_DENY:
        raise Refusal(ERROR_CODE_FORBIDDEN, decision.reason)
    return decision


async def decide(services: Services, request: DecideActionRequest) -> list[str]:
    """Returns the allow rules that it added."""
    said = request.reason.strip()
    decision = Decision(ruling=RULING_ALLOW, reason=f"A person approved it. {said}".strip())
    if not request.approve:
        decision = Decision(ruling=RULING_DENY, reason=f"A person denied it. {said}".strip())

    async with services.db.transaction() as tx:
        session = await log.session_of(tx, request.scope, lock=True)
        asked, decided = await log.settlement(
            tx, session.id, "asked", "decided", request.action, "pending action"
        )
        proposal = asked.action_proposed.proposal
        reserved = "Only a maintainer can add a rule." if request.always else policy.for_maintainer(proposal)
        if request.scope.actor.kind != ACTOR_KIND_USER:
            raise Refusal(ERROR_CODE_FORBIDDEN, "Only a person decides an action.")
        if reserved and request.role < MEMBER_ROLE_MAINTAINER:
            raise Refusal(ERROR_CODE_FORBIDDEN, reserved)
        if proposal.instructions.is_prompt and request.workspace_role < MEMBER_ROLE_MAINTAINER:
            raise Refusal(
                ERROR_CODE_FORBIDDEN, "It holds in every project, so it needs a maintainer of the workspace."
            )
        if decided and (earlier := decided.action_decided.decision).ruling != decision.ruling:
            raise conflict(f"That action has been decided. {earlier.reason}")
        if request.approve and not decided and (change := proposal.instructions).name:
            instructions.check_applies(change, await instructions.latest_for(tx, request.scope, change))

        rules = []
        if request.always and request.approve:
            # Before the decision, so that the agent's next command already meets the new rules.
            rules = policy.rules_for(proposal, (await services.work_settings.get(session.project_id)).policy)
            await services.work_settings.update(session.project_id, WorkSettings(policy=Policy(allow=rules)))
        if not decided:
            body = pb.ActionDecided(action=request.action, decision=decision)
            await log.append(tx, session, [log.event(body, asked.ticket_id, request.scope.actor)])
    return rules
