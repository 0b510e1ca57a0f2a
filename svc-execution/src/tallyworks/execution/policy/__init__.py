"""Decides whether a proposed action runs, waits for a person or is refused."""

from tallyworks.execution.policy.decision import decide, for_maintainer, rules_for
from tallyworks.execution.policy.rules import check_rule

__all__ = ["check_rule", "decide", "for_maintainer", "rules_for"]
