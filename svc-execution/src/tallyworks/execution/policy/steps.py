"""Every program that a script runs, seen through wrappers and nested scripts, and where it runs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from tallyworks.execution.policy.paths import FOLDER, SOMEWHERE, TOP, Place
from tallyworks.execution.policy.syntax import Command, parse
from tallyworks.execution.policy.words import Word
from tallyworks.execution.policy.wrappers import unwrap

MAX_DEPTH = 16
MOVERS = {"cd", "pushd", "popd", "eval", "source", "."}
SAME_PLACE = (["&&"], ["|"], ["|&"])


@dataclass(frozen=True)
class Step:
    place: Place
    words: Sequence[Word] = ()
    variables: Sequence[Word] = ()
    reads: Sequence[Word] = ()
    writes: Sequence[Word] = ()
    spelled: Sequence[Word] = ()
    """The words together with those of the wrappers around them."""
    transparent: bool = False
    """A wrapper that only runs other steps, and so needs no rule of its own."""
    doubt: str = ""

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def program(self) -> str:
        return program_name(self.words[0].text) if self.words else ""


def program_name(word: str) -> str:
    """Without its folder, and Python's without its version."""
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", posixpath.basename(word))


def steps_of(script: str, start: Place = TOP, depth: int = 0) -> Iterator[Step]:
    if depth > MAX_DEPTH:
        yield Step(start, doubt=script)
        return
    parsed = parse(script)
    if parsed.doubt:
        yield Step(start, doubt=parsed.doubt)
    # A loop can come back to any command but the first after a later one has changed the folder.
    place, fallback = start, start if start.folder == FOLDER else SOMEWHERE
    for command, following in zip_longest(parsed.commands, parsed.commands[1:]):
        if command.before not in SAME_PLACE and (command.before or command is not parsed.commands[0]):
            place = fallback
        step = Step(place, command.words, command.variables, command.reads, command.writes, command.words)
        steps = list(_through(step, command.input, depth))
        yield from steps
        for inner in command.scripts:
            yield from steps_of(inner, place, depth + 1)
        if any(each.program in MOVERS for each in steps):
            fallback = SOMEWHERE
            place = place.enter(command.words[1]) if _surely_moves(command, following) else SOMEWHERE


def _surely_moves(command: Command, following: Command | None) -> bool:
    """Whether the next command runs only after this one, a plain cd, has succeeded in the same shell."""
    return (
        len(command.words) == 2
        and command.words[0].text == "cd"
        and command.before[-1:] not in (["|"], ["|&"], ["||"], ["!"])
        and following is not None
        and following.before == ["&&"]
    )


def _through(step: Step, given: str, depth: int) -> Iterator[Step]:
    wrapped = unwrap(step.program, step.words, given) if step.words else None
    if wrapped is None:
        yield step
        return
    if depth >= MAX_DEPTH:
        yield replace(step, doubt=" ".join(step.texts))
        return
    yield replace(
        step,
        words=wrapped.own or step.words,
        variables=[*step.variables, *wrapped.variables],
        reads=[*step.reads, *wrapped.folders[:1]],
        transparent=wrapped.transparent and "/" not in step.words[0].text,
    )
    place = step.place.enter(wrapped.folders[0]) if wrapped.folders else step.place
    for words in wrapped.commands:
        spelled = step.spelled if words[-1] is step.words[-1] else words
        yield from _through(Step(place, words, spelled=spelled), given, depth + 1)
    if wrapped.script:
        yield from steps_of(wrapped.script, place, depth + 1)
