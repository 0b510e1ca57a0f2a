"""A project's own rules."""

from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID

ACTIONS = {"setup": ":setup", "commit": ":commit", "push": ":push", "pull_request": ":pull-request"}


def check_rule(rule: str) -> None:
    if not rule.strip() or (rule.startswith(":") and rule not in ACTIONS.values()):
        raise Refusal(ERROR_CODE_INVALID, "A rule is the leading words of a command, such as `make test`.")
