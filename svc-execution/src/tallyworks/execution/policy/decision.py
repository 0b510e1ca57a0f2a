"""The order of decision: the person's role, deny rules, allow rules and autonomy, then the ceilings."""

from collections.abc import Iterator

from tallyworks.core.errors import Refusal
from tallyworks.execution.policy.coverage import Gap, gaps_in
from tallyworks.execution.policy.hazards import PUBLISHING, forbidden
from tallyworks.execution.policy.narrowing import narrow_rule
from tallyworks.execution.policy.rules import ACTIONS, check_rule, rules_of
from tallyworks.execution.policy.steps import Step, steps_of
from tallyworks.execution.policy.words import shown
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.actions_pb2 import (
    AUTONOMY_ASK,
    RULING_ALLOW,
    RULING_ASK,
    RULING_DENY,
    SANDBOX_OPERATION_REMOVE,
    Decision,
    Policy,
    Proposal,
)

MAX_COMMAND_CHARACTERS = 1_000_000


def decide(proposal: Proposal, policy: Policy, *, role: int, network: bool) -> Decision:
    """`role` is that of the person behind the session, and `network` says that agents have egress."""
    if role < MEMBER_ROLE_DEVELOPER:
        reason = (
            "The person behind this session needs at least the developer role, which a maintainer can give."
        )
        return Decision(ruling=RULING_DENY, reason=reason)
    steps = _steps(proposal)
    if denial := _denial(proposal, steps, policy):
        return Decision(ruling=RULING_DENY, reason=denial)
    if gap := next(_gaps(proposal, steps, policy, network), None):
        return Decision(ruling=RULING_ASK, reason=gap.reason)
    if policy.autonomy == AUTONOMY_ASK:
        return Decision(ruling=RULING_ALLOW, reason="The allow rules cover all of it.")
    return Decision(
        ruling=RULING_ALLOW, reason="No deny rule matches, and sandboxed mode runs it without asking."
    )


def rules_for(proposal: Proposal, policy: Policy) -> list[str]:
    """The allow rules with which the proposal would not ask again. Empty if there are none."""
    steps = _steps(proposal)
    if _denial(proposal, steps, policy):
        return []
    rules = list(dict.fromkeys(gap.rule or "" for gap in _gaps(proposal, steps, policy, network=True)))
    try:
        for rule in rules:
            check_rule(rule)
    except Refusal:
        return []
    widened = Policy(autonomy=policy.autonomy, allow=[*policy.allow, *rules])
    return [] if any(_gaps(proposal, steps, widened, network=True)) else rules


def _steps(proposal: Proposal) -> list[Step]:
    command = proposal.command
    return list(steps_of(command)) if 0 < len(command) <= MAX_COMMAND_CHARACTERS else []


def _denial(proposal: Proposal, steps: list[Step], policy: Policy) -> str | None:
    kind = proposal.WhichOneof("what")
    deny = rules_of(tuple(policy.deny))
    if kind is None:
        return "The proposal names no action."
    if kind in ACTIONS and deny.has(ACTIONS[kind]):
        return _denied_by(ACTIONS[kind])
    if len(proposal.command) > MAX_COMMAND_CHARACTERS:
        return f"The command is longer than {MAX_COMMAND_CHARACTERS:,} characters: split it up."
    for step in steps:
        if harm := forbidden(step):
            what = shown(" ".join(step.texts) or step.writes[0].text)
            return f"{what} {harm} and is never allowed: act only on the project's own files."
        if rule := deny.catching(step):
            return _denied_by(rule)
    return None


def _denied_by(rule: str) -> str:
    return (
        f"The project's rule {shown(rule)} denies this: do without it, or ask a maintainer to lift the rule."
    )


def _gaps(proposal: Proposal, steps: list[Step], policy: Policy, network: bool) -> Iterator[Gap]:
    kind = proposal.WhichOneof("what") or ""
    allow = rules_of(tuple(policy.allow))
    if policy.autonomy == AUTONOMY_ASK:
        if kind in ACTIONS and not allow.has(ACTIONS[kind]):
            yield Gap(f"No allow rule covers `{ACTIONS[kind]}`: approve it or add that rule.", ACTIONS[kind])
        for step in steps:
            yield from gaps_in(step, allow)
    elif network:
        for step in steps:
            if step.words and PUBLISHING.catching(step) and not allow.leads(step):
                what = shown(" ".join(step.texts))
                yield Gap(
                    f"{what} can publish over the network: approve it or add a rule.", narrow_rule(step)
                )
    if kind == "merge":
        yield Gap("A merge always needs a person's approval, whatever the rules say.")
    if reason := for_maintainer(proposal):
        yield Gap(reason)


def for_maintainer(proposal: Proposal) -> str:
    """Why only a maintainer can approve it, or nothing."""
    if proposal.push.changes_ci:
        return "It changes files that the git host's CI would run, so a maintainer must approve the push."
    if proposal.HasField("plan"):
        return "It starts developers and opens their budget, so a maintainer must approve it."
    if proposal.developer.wanted > proposal.developer.ceiling:
        return "It goes above the ceiling on developers, so a maintainer must approve it."
    if proposal.HasField("instructions"):
        return "It changes what agents are told, so a maintainer must approve it."
    if proposal.HasField("ceiling"):
        return "It raises a ceiling, so a maintainer must approve it."
    if proposal.sandbox.operation == SANDBOX_OPERATION_REMOVE:
        return "It deletes the sandbox's files, so a maintainer must approve it."
    if proposal.sandbox.HasField("spec"):
        return (
            "It fixes the project's image, network, resources and commands, so a maintainer must approve it."
        )
    return ""
