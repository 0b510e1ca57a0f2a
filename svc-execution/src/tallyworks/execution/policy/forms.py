"""The forms in which a starting rule allows its program."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tallyworks.execution.policy.paths import possible_paths
from tallyworks.execution.policy.words import Word


class OtherForm(Exception):
    """The command does not fit the form, because of this word."""

    def __init__(self, word: str) -> None:
        self.word = word


@dataclass(frozen=True)
class Text:
    """Takes any words, and opens no file."""

    first: str | None = None
    """A pattern that the first one matches."""

    def paths(self, arguments: Sequence[Word]) -> list[Word]:
        if self.first:
            _check(arguments[:1], self.first, exact=True)
        return []


@dataclass(frozen=True)
class Except:
    """Takes any option but these, in any spelling. Any argument may be a path."""

    options: str = ""
    whole: bool = False
    """Its options are whole words after one dash, as find's are, and not letters that can be run together."""

    def paths(self, arguments: Sequence[Word]) -> list[Word]:
        for argument in arguments:
            if self.options and (may_become_option(argument) or self._refuses(argument.text)):
                raise OtherForm(argument.text)
        return [path for argument in arguments for path in possible_paths(argument)]

    def _refuses(self, argument: str) -> bool:
        if not argument.startswith("-") or argument == "--":
            return False
        name, options = argument.partition("=")[0], self.options.split()
        if self.whole:
            return "-" + name.lstrip("-") in options
        if name.startswith("--"):
            return any(option.startswith(name) for option in options)
        return any(f"-{letter}" in options for letter in set(name[1:]))


@dataclass(frozen=True)
class Only:
    """Takes these options alone. One that ends in = takes text, in @ a path, and in ? attached text."""

    options: str = ""
    operands: str = ".*"
    """A pattern that each operand matches."""
    most: int | None = None
    """The greatest number of operands."""
    needs: str = ""
    """One of these options is there."""
    script: str | None = None
    """A pattern for the first operand, which is text and not a path, or for the value of -e in its place."""
    passes_on: bool = False
    """What follows -- is for the project's own script."""
    options_first: bool = False
    """Whatever follows an operand is one too."""
    globs: bool = False
    """No option writes or runs anything, so it does no harm if a pattern matches a name like one."""

    @cached_property
    def _kinds(self) -> dict[str, str]:
        return {option.rstrip("=@?"): option[-1] for option in self.options.split()}

    def paths(self, arguments: Sequence[Word]) -> list[Word]:
        operands: list[Word] = []
        given: list[tuple[str, Word]] = []
        paths: list[Word] = []
        rest = iter(arguments)
        for argument in rest:
            if operands and self.options_first:
                operands.append(argument)
            elif argument.text == "--":
                (paths if self.passes_on else operands).extend(rest)
            elif may_become_option(argument) and not (self.globs and argument.known):
                raise OtherForm(argument.text)
            elif argument.text.startswith("-") and argument.text != "-":
                given += self._options(argument, rest)
            else:
                operands.append(argument)
        if self.needs and not {name for name, _ in given} & set(self.needs.split()):
            raise OtherForm(operands[0].text if operands else "")
        if self.script is not None:
            scripts = [value for name, value in given if name == "-e" and self._kinds[name] == "="]
            if not scripts and not any(name in {"-f", "--files"} for name, _ in given):
                scripts, operands = operands[:1], operands[1:]
            _check(scripts, self.script, exact=True)
        if self.most is not None and len(operands) > self.most:
            raise OtherForm(operands[self.most].text)
        _check(operands, self.operands, exact=self.most is not None or self.operands != ".*")
        if any(argument.glob and argument.text[0] in "*?[" for argument in arguments):
            # A name such as -e would change which of the other words are files.
            paths = list(arguments)
        paths = [path for argument in paths for path in possible_paths(argument)]
        return paths + operands + [value for name, value in given if self._kinds.get(name) == "@"]

    def _options(self, argument: Word, rest: Iterator[Word]) -> Iterator[tuple[str, Word]]:
        text = argument.text
        if text[1:].isdigit() and "-NUMBER" in self._kinds:
            return
        if text.startswith("--"):
            name, equals, value = text.partition("=")
            found = [(name, value if equals else None)]
        else:
            valued = (i for i, letter in enumerate(text) if self._kinds.get(f"-{letter}") in {"=", "@", "?"})
            letters = next(valued, 0)
            found = [(f"-{letter}", None) for letter in text[1 : letters or None]]
            found += [(f"-{text[letters]}", text[letters + 1 :] or None)] if letters else []
        for name, attached in found:
            if name not in self._kinds:
                raise OtherForm(text)
            separate = attached is None and self._kinds[name] in "=@"
            word = next(rest, Word("")) if separate else Word(attached or "")
            if not word.literal:
                raise OtherForm(word.text)
            yield name, word


Form = Text | Except | Only


def may_become_option(word: Word) -> bool:
    """A file's name can start with a dash."""
    return not word.known or (word.glob and word.text[0] in "-*?[")


def _check(words: Sequence[Word], pattern: str, *, exact: bool) -> None:
    for word in words:
        if (exact and not word.literal) or not re.fullmatch(pattern, word.text, re.DOTALL):
            raise OtherForm(word.text)
