"""Decides whether a proposed action runs, waits for a person or is refused."""

from tallyworks.execution.policy.decision import decide, rules_for
from tallyworks.execution.policy.rules import check_rule

__all__ = ["check_rule", "decide", "rules_for"]
