"""A project's own rules: how they are written, and which steps they match."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tallyworks.core.errors import Refusal, invalid
from tallyworks.execution.policy.steps import Step, program_name
from tallyworks.execution.policy.syntax import parse
from tallyworks.execution.policy.words import shown

ACTIONS = {
    kind: f":{kind.replace('_', '-')}"
    for kind in ("setup", "commit", "push", "pull_request", "chore", "sandbox", "developer")
}
MAX_RULE_CHARACTERS = 500


class Rule(NamedTuple):
    text: str
    words: tuple[str, ...]


def check_rule(rule: str) -> None:
    """Refuses a rule that could never match."""
    _words(rule)


def _words(rule: str) -> tuple[str, ...]:
    def faulty(fault: str) -> Refusal:
        return invalid(f"The rule {shown(rule)} {fault}.")

    if len(rule) > MAX_RULE_CHARACTERS:
        raise faulty(f"is longer than {MAX_RULE_CHARACTERS} characters: keep its leading words")
    if rule.strip().startswith(":"):
        if rule.strip() not in ACTIONS.values():
            raise faulty(f"is none of {', '.join(ACTIONS.values())}")
        return (rule.strip(),)
    script = parse(rule)
    if script.doubt or len(script.commands) != 1:
        raise faulty("is not the leading words of one command, such as `make test`")
    command = script.commands[0]
    words = [*command.variables, *command.words]
    if command.before or command.reads or command.writes or command.input or not words:
        raise faulty("has more than words: leave out operators and redirections")
    if command.variables and len(words) > 1:
        raise faulty("has a variable and more: write NAME=value as a rule of its own")
    if not all(word.literal for word in words):
        raise faulty("has a wildcard or an expansion: a rule already covers whatever follows its words")
    return tuple(word.text for word in words)


class Rules:
    """A list of rules, by program. One that is invalid matches nothing."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._by_program: dict[str, list[Rule]] = {}
        for text in rules:
            try:
                words = _words(text)
            except Refusal:
                continue
            self._by_program.setdefault(program_name(words[0]), []).append(Rule(text, words))

    def _for(self, word: str) -> Sequence[Rule]:
        return self._by_program.get(program_name(word), ())

    def has(self, word: str) -> bool:
        """Whether an action's name, or a variable's setting, is a rule."""
        return any(rule.words == (word,) for rule in self._for(word))

    def leads(self, step: Step) -> bool:
        """Whether a rule is the step's leading words, with or without its wrappers."""
        for words in (step.words, step.spelled):
            for rule in self._for(words[0].text):
                leading = words[: len(rule.words)]
                reaches = len(rule.words) > len(words) - len(step.words)
                if reaches and rule.words == tuple(word.text for word in leading if word.known):
                    return True
        return False

    def catching(self, step: Step) -> str | None:
        """The rule that matches by the wider test for what is refused, which no spelling should get past."""
        for variable in step.variables:
            if self.has(variable.text):
                return variable.text
        texts = step.texts
        if step.program == "python" and texts[1:2] == ["-m"] and texts[2:]:
            spellings = [texts, texts[2:]]
        else:
            spellings = [texts] if texts else []
        for words in spellings:
            for rule in self._for(words[0]):
                if _catches(rule.words[1:], words[1:], skip_values=step.program != "git"):
                    return rule.text
        return None


@lru_cache(maxsize=256)
def rules_of(rules: tuple[str, ...]) -> Rules:
    return Rules(rules)


def options_in(arguments: Iterable[str]) -> set[str]:
    """With -rf as -r and -f, and --name=value also as --name."""
    found = set()
    for argument in arguments:
        if argument.startswith("--"):
            found |= {argument, argument.partition("=")[0]}
        elif argument.startswith("-"):
            found |= {f"-{letter}" for letter in argument[1:]}
    return found


def _catches(rule: Sequence[str], arguments: Sequence[str], *, skip_values: bool) -> bool:
    """The rule's options stand anywhere, and its other words lead those that are not options or values."""
    wanted = [word for word in reversed(rule) if not word.startswith("-")]
    after_option = False
    for argument in arguments:
        if not wanted:
            break
        if argument == wanted[-1]:
            wanted.pop()
        elif not argument.startswith(("-", "+")) and not after_option:
            return False
        after_option = skip_values and argument.startswith("-") and "=" not in argument
    return not wanted and options_in(rule) <= options_in(arguments)
