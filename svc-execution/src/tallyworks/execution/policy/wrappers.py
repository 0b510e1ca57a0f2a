"""Programs that run other programs, and what they run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tallyworks.execution.policy.words import Word

SHELLS = {"bash", "sh", "dash", "zsh", "ksh"}
FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
FOUND_FILES = Word("./*", glob=True)
PIPED_WORDS = Word("the input of xargs", known=False)

_ASSIGNMENT = re.compile(r"[^=]+=")
_HARMLESS_SHELL_OPTIONS = re.compile(r"(?>(?:(?:-[celux]+|-[eux]*o pipefail|--login|--norc|--noprofile) )*)")
# A plain sh splits these differently from bash.
_BASH_ONLY = re.compile(r"&>|\|&|\$'|\[\[")


@dataclass(frozen=True)
class Wrapper:
    harmless: str | None = ""
    """The options with which it needs no rule. None if it always needs one."""
    valued: str = ""
    """The options that take the next word."""
    operands: int = 0
    """How many words stand between the options and the command."""


WRAPPERS = {
    "builtin": Wrapper(),
    "command": Wrapper("-p"),
    "env": Wrapper("-i -u --unset", "-u --unset -C --chdir"),
    "exec": Wrapper("", "-a"),
    "nice": Wrapper("-n", "-n"),
    "nohup": Wrapper(),
    "stdbuf": Wrapper("-oL -eL -o0 -e0", "-i -o -e"),
    "time": Wrapper("-p", "-o -f"),
    "timeout": Wrapper("-k -s --foreground --preserve-status", "-k -s --kill-after --signal", operands=1),
    "xargs": Wrapper("-0 -r -n -P -n1", "-n -P -I -L -d -a -s -E"),
    "git": Wrapper("-C -P --no-pager --no-optional-locks", "-C -c --git-dir --work-tree --namespace"),
    "bundle exec": Wrapper(),
    "pnpm exec": Wrapper(),
    "poetry run": Wrapper(),
    "uv run": Wrapper("-q --frozen --locked --no-sync --offline", "--with --python -p --extra --group"),
    "busybox": Wrapper(None),
    "chroot": Wrapper(None, operands=1),
    "coproc": Wrapper(None),
    "doas": Wrapper(None, "-u"),
    "flock": Wrapper(None, "-w -E", operands=1),
    "ionice": Wrapper(None, "-c -n"),
    "npx": Wrapper(None, "-p --package"),
    "setsid": Wrapper(None),
    "strace": Wrapper(None, "-o -e -s"),
    "sudo": Wrapper(None, "-u -g -C -D -h -p -r -t -T -U --user --group"),
    "uvx": Wrapper(None, "--from --with --python"),
    "watch": Wrapper(None, "-n --interval"),
    "xvfb-run": Wrapper(None, "-n -s"),
}


@dataclass
class Wrapped:
    transparent: bool = False
    commands: list[Sequence[Word]] = field(default_factory=list)
    script: str = ""
    variables: list[Word] = field(default_factory=list)
    folders: list[Word] = field(default_factory=list)
    own: Sequence[Word] = ()
    """The wrapper's words without the commands, where it has work of its own."""


def unwrap(program: str, words: Sequence[Word], given: str) -> Wrapped | None:
    """What a command runs, if it is a wrapper. `given` is its standard input, where the script shows it."""
    if program in SHELLS or program == "su":
        return _shell(program, words, given)
    if program == "eval":
        return Wrapped(script=" ".join(word.text for word in words[1:]))
    if program == "find":
        return _find(words)
    second = words[1].text if len(words) > 1 else ""
    if f"{program} {second}" in WRAPPERS:
        return _prefix(f"{program} {second}", words, 2)
    if program == "git" and (second == "--version" or not second.startswith("-")):
        return None
    if program == "command" and second in {"-v", "-V"}:
        return None
    return _prefix(program, words, 1) if program in WRAPPERS else None


def _prefix(name: str, words: Sequence[Word], index: int) -> Wrapped:
    wrapper = WRAPPERS[name]
    harmless, valued = (wrapper.harmless or "").split(), wrapper.valued.split()
    wrapped = Wrapped(transparent=wrapper.harmless is not None)
    while index < len(words) and (option := words[index].text).startswith("-"):
        index += 1
        if option == "--":
            break
        wrapped.transparent &= option in harmless
        if name == "env" and option in {"-S", "--split-string"}:
            return Wrapped(script=" ".join(word.text for word in words[index:]))
        if option == "-C" and name in {"git", "env"}:
            wrapped.folders += words[index : index + 1]
        index += option in valued
    index += wrapper.operands
    wrapped.transparent &= len(wrapped.folders) < 2 and all(word.literal for word in words[:index])
    while name in {"env", "sudo"} and index < len(words) and _ASSIGNMENT.match(words[index].text):
        wrapped.transparent &= words[index].literal
        wrapped.variables.append(words[index])
        index += 1
    inner = words[index:]
    if name == "git":
        inner = [words[0], *inner]
    elif name == "xargs" and inner:
        inner = [*inner, PIPED_WORDS]
    wrapped.commands += [inner] if inner else []
    return wrapped


def _shell(program: str, words: Sequence[Word], given: str) -> Wrapped:
    index = 1
    runs_argument = False
    while index < len(words) and (option := words[index].text).startswith(("-", "+")):
        short = not option.startswith("--")
        runs_argument |= short and "c" in option
        index += 2 if short and option.endswith(("o", "O")) else 1
    if not runs_argument or index >= len(words):
        return Wrapped(script=given if index >= len(words) else "")
    script = words[index].text
    transparent = (
        (program == "bash" or (program == "sh" and not _BASH_ONLY.search(script)))
        and index == len(words) - 1
        and all(word.literal for word in words)
        and _HARMLESS_SHELL_OPTIONS.fullmatch("".join(f"{word.text} " for word in words[1:index])) is not None
    )
    return Wrapped(transparent, script=script)


def _find(words: Sequence[Word]) -> Wrapped | None:
    own: list[Word] = []
    commands: list[Sequence[Word]] = []
    inner: list[Word] | None = None
    for word in words:
        if inner is None:
            own.append(word)
            inner = [] if word.text in FIND_ACTIONS else None
        elif word.text == ";" or (word.text == "+" and inner[-1:] == [FOUND_FILES]):
            commands += [inner] if inner else []
            inner = None
        elif word.text == "{}":
            inner.append(FOUND_FILES)
        else:
            # Whatever expands could end the command early, and leave the rest to find.
            own += [] if word.literal else [word._replace(known=False)]
            inner.append(word._replace(known=word.known and "{}" not in word.text))
    commands += [inner] if inner else []
    return Wrapped(commands=commands, own=own) if commands else None
