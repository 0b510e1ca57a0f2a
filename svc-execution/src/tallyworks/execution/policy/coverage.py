"""What keeps the allow rules from covering a step."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tallyworks.execution.policy import starting
from tallyworks.execution.policy.forms import Except, Form, OtherForm
from tallyworks.execution.policy.narrowing import narrow_rule
from tallyworks.execution.policy.paths import FOLDER, in_git_folder, outside
from tallyworks.execution.policy.rules import Rules
from tallyworks.execution.policy.steps import Step, program_name
from tallyworks.execution.policy.words import Word, shown

_HARMLESS_VARIABLE = re.compile(starting.VARIABLES, re.VERBOSE)
# Programs look only at names in capitals, or with an underscore as in http_proxy.
_SCRIPT_VARIABLE = re.compile(r"[a-z][a-z\d]*")


class Gap(NamedTuple):
    reason: str
    rule: str | None = None
    """The allow rule that closes it, if one can."""


def gaps_in(step: Step, allow: Rules) -> Iterator[Gap]:
    if step.doubt:
        yield Gap(
            f"The shell syntax at {shown(step.doubt)} cannot be checked: write it more plainly or approve it."
        )
    for variable in step.variables:
        yield from _variable_gaps(variable, step, allow)
    yield from _path_gaps([*step.reads, *step.writes], step)
    for path in step.writes:
        if path.glob or in_git_folder(path):
            yield Gap(f"Writing to {shown(path.text)} may change what git runs, so it needs approval.")
    if step.words and not step.transparent:
        yield from _command_gaps(step, allow)


def _variable_gaps(variable: Word, step: Step, allow: Rules) -> Iterator[Gap]:
    name, _, value = variable.text.partition("=")
    if _SCRIPT_VARIABLE.fullmatch(name):
        return
    if not _HARMLESS_VARIABLE.fullmatch(name) and not (variable.known and allow.has(variable.text)):
        reason = f"Setting {shown(name)} may change what a program runs: leave it out or approve it."
        yield Gap(reason, f"{name}={shlex.quote(value)}")
    parts = [value] if "://" in value else value.split(":")
    yield from _path_gaps([variable._replace(text=part) for part in parts], step)


def _path_gaps(paths: Sequence[Word], step: Step) -> Iterator[Gap]:
    for path in paths:
        if not path.known:
            yield Gap(
                f"The value of {shown(path.text)} is not known before it runs: write it out or approve it."
            )
        elif outside(path, step.place):
            yield Gap(f"{shown(path.text)} may lead outside {FOLDER}: use a path inside it or approve it.")


def _command_gaps(step: Step, allow: Rules) -> Iterator[Gap]:
    program, *arguments = step.words
    if not program.literal:
        yield from _path_gaps([program._replace(known=False)], step)
        return
    if program.text == "cd" and not _is_plain_folder(arguments):
        yield Gap(f"{shown(' '.join(step.texts))} needs approval: name one folder in {FOLDER}, outside .git.")
    rule, forms = _starting_rule(step.texts)
    misfit = ""
    for form in forms:
        try:
            paths = form.paths(step.words[len(rule.split()) :])
        except OtherForm as other:
            misfit = misfit or other.word
        else:
            yield from _path_gaps(paths, step)
            return
    yield from _path_gaps(Except().paths(arguments), step)
    if allow.leads(step):
        return
    if misfit:
        hint = "start the pattern with ./" if misfit[0] in "*?[" else "leave that out"
        reason = (
            f"With {shown(misfit)}, {shown(rule)} may do more than read, build or test: {hint} or approve it."
        )
    else:
        reason = f"No allow rule covers {shown(' '.join(step.texts))}: approve it or add a rule."
    yield Gap(reason, narrow_rule(step))


def _is_plain_folder(arguments: Sequence[Word]) -> bool:
    if len(arguments) != 1:
        return False
    return not (arguments[0].glob or arguments[0].text.startswith("-") or in_git_folder(arguments[0]))


def _starting_rule(words: Sequence[str]) -> tuple[str, Sequence[Form]]:
    """The longest one that leads the words, with its forms."""
    program = words[0]
    tables = [starting.READING, starting.BUILDING]
    folder, slash, _ = program.removeprefix("./").rpartition("/")
    if folder + slash in starting.TOOL_FOLDERS:
        program, tables = program_name(program), [starting.BUILDING]
    elif "/" not in program:
        program = program_name(program)
    for length in range(min(len(words), 4), 0, -1):
        rule = " ".join([program, *words[1:length]])
        for table in tables:
            if rule in table and rule.count(" ") == length - 1:
                forms = table[rule]
                return rule, forms if isinstance(forms, tuple) else (forms,)
    return "", ()
