"""The order of decision."""

from tallyworks.execution.policy.rules import ACTIONS
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.actions_pb2 import (
    AUTONOMY_ASK,
    RULING_ALLOW,
    RULING_ASK,
    RULING_DENY,
    Decision,
    Policy,
    Proposal,
)


def decide(proposal: Proposal, policy: Policy, *, role: int, network: bool) -> Decision:
    kind = proposal.WhichOneof("what") or ""
    rule = ACTIONS.get(kind)
    if role < MEMBER_ROLE_DEVELOPER:
        return Decision(ruling=RULING_DENY, reason="The person behind this session is not a developer.")
    if rule in policy.deny:
        return Decision(ruling=RULING_DENY, reason=f"The project's rule `{rule}` denies this.")
    if kind == "merge":
        return Decision(ruling=RULING_ASK, reason="Only a person merges.")
    if policy.autonomy == AUTONOMY_ASK and rule not in policy.allow:
        return Decision(ruling=RULING_ASK, reason="No allow rule covers this.")
    return Decision(ruling=RULING_ALLOW, reason="The project's policy allows this.")


def rules_for(proposal: Proposal, policy: Policy) -> list[str]:
    rule = ACTIONS.get(proposal.WhichOneof("what") or "")
    return [rule] if rule and rule not in policy.allow else []
