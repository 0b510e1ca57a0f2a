"""Actions that wait for a person."""

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.records import MAX_PAGE
from tallyworks.execution import log, policy
from tallyworks.execution.services import Services
from tallyworks.execution.steering import conflict, helm
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_MAINTAINER
from tallyworks.v1.actions_pb2 import RULING_ALLOW, RULING_DENY, Decision, Policy
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN
from tallyworks.v1.execution_pb2 import DecideActionRequest, WorkSettings

_PENDING = sa.text("""
    SELECT body FROM events asked
    WHERE project_id = :project_id AND type = 'action_proposed' AND once IS NOT NULL AND NOT EXISTS (
        SELECT FROM events WHERE session_id = asked.session_id AND once = 'decided/' || asked.number
    ) ORDER BY session_id, number LIMIT :limit
""")


async def pending(db: Queries, project_id: str) -> list[pb.SessionEvent]:
    """The oldest ones."""
    bodies = await db.execute(_PENDING, {"project_id": project_id, "limit": MAX_PAGE})
    return [pb.SessionEvent.FromString(body) for body in bodies.scalars()]


async def decide(services: Services, request: DecideActionRequest) -> list[str]:
    """Returns the allow rules that it added."""
    said = request.reason.strip()
    decision = Decision(ruling=RULING_ALLOW, reason=f"A person approved it. {said}".strip())
    if not request.approve:
        decision = Decision(ruling=RULING_DENY, reason=f"A person denied it. {said}".strip())

    async with helm(services, request.scope) as run:
        marks = log.events.c.once.in_((f"asked/{request.action}", f"decided/{request.action}"))
        found = await log.read(run.tx, run.session.id, marks)
        if not found:
            raise not_found("pending action")
        asked, *decided = found
        proposal = asked.action_proposed.proposal
        if (request.always or proposal.push.changes_ci) and request.role < MEMBER_ROLE_MAINTAINER:
            raise Refusal(
                ERROR_CODE_FORBIDDEN, "Only a maintainer can add a rule, or let changed CI files be pushed."
            )
        if decided and (earlier := decided[0].action_decided.decision).ruling != decision.ruling:
            raise conflict(f"That action has been decided. {earlier.reason}")

        rules = []
        if request.always and request.approve:
            # Before the decision, so that the agent's next command already meets the new rules.
            rules = policy.rules_for(
                proposal, (await services.work_settings.get(run.session.project_id)).policy
            )
            await services.work_settings.update(
                run.session.project_id, WorkSettings(policy=Policy(allow=rules))
            )
        if not decided:
            await run.append((asked.task_id, pb.ActionDecided(action=request.action, decision=decision)))
    return rules
