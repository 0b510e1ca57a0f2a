"""How much of a command the rule from "always allow" keeps."""

import re
import shlex

from tallyworks.execution.policy.steps import Step
from tallyworks.execution.policy.wrappers import SHELLS, WRAPPERS

INTERPRETERS = SHELLS | {"python", "node", "ruby", "perl", "php", "lua", "source", ".", "Rscript"}
# A rule that stopped before the first operand of one of these would cover all that it can do.
_BROAD = """
    rm mv cp ln dd chmod chown find sed awk eval su kill tar curl wget ssh docker kubectl gh
    npm pnpm yarn bun deno uv pip cargo go
"""
NEED_OPERANDS = {*_BROAD.split(), *WRAPPERS}
# Their arguments differ each time, and change nothing about the kind of effect.
ROUTINE = (["git", "add"], ["git", "commit"], ["git", "mv"], ["touch"])

_SCRIPT_FILE = re.compile(r"[^-].*\.\w+|\.?\w[\w.-]*/.+")


def narrow_rule(step: Step) -> str | None:
    """The whole command, but for the arguments of a script or of a routine command."""
    words = step.texts
    if step.program in INTERPRETERS:
        return _up_to_code(words)
    if step.program in NEED_OPERANDS and all(word.startswith("-") for word in words[1:]):
        return None
    if words[0].startswith("./"):
        return shlex.join(words[:2])
    return shlex.join(next((rule for rule in ROUTINE if words[: len(rule)] == rule), words))


def _up_to_code(words: list[str]) -> str | None:
    """None where the code comes on standard input, since such a rule would cover any code."""
    for index, word in enumerate(words[1:], 1):
        if word == "-":
            break
        named = words[index - 1] in {"-m", "-c", "-e", "-lc"} and not word.startswith("-")
        if named or _SCRIPT_FILE.fullmatch(word):
            return shlex.join(words[: index + 1])
    return None
