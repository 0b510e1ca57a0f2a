"""A repository's AGENTS.md files. They are read from the base, so a change cannot rewrite its own rules."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from tallyworks.execution import output
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import git
from tallyworks.execution.text import listed, paragraphs
from tallyworks.execution.tools.base import Tool
from tallyworks.execution.tools.files import EditFile, ReadFile, WriteFile
from tallyworks.execution.tools.terminal import Terminal

NAME = "AGENTS.md"
MAX_BYTES = 8 * 1024
MAX_AT_ONCE = 4


def nested_in(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.endswith(f"/{NAME}")]


def _nearest(files: Iterable[str]) -> list[str]:
    """The deepest few, with the one that wins last."""
    return sorted(files, key=lambda file: file.count("/"))[-MAX_AT_ONCE:]


def _over(nested: Iterable[str], paths: Sequence[str]) -> list[str]:
    return _nearest(
        file for file in nested if any(path.startswith(file.removesuffix(NAME)) for path in paths)
    )


def _names(command: str, folder: str) -> bool:
    as_path = rf"(?<![\w./-])(\./|/project/)?{re.escape(folder)}(?![\w.-])"
    return folder in command and bool(re.search(as_path, command))


def reached(tool: Tool, nested: Iterable[str]) -> list[str]:
    """Those over a call's file, or in a folder that its command names."""
    match tool:
        case ReadFile() | WriteFile() | EditFile():
            return _over(nested, [f"{tool.path}/"])
        case Terminal():
            return _nearest(file for file in nested if _names(tool.command, posixpath.dirname(file)))
    return []


async def _text(mirror: Mirror, commit: str, file: str) -> str:
    """It is often a link to a file of another name. One that leads out of the repository gives nothing."""
    found = await git(
        mirror.path, "cat-file", "--batch", "--follow-symlinks", feed=f"{commit}:{file}\n".encode()
    )
    heading, _, text = found.decode(errors="replace").partition("\n")
    is_file = re.fullmatch(r"\w+ blob \d+", heading)
    return output.cut(text, MAX_BYTES, "Read the file for the rest.") if is_file else ""


async def quoted(mirror: Mirror, commit: str, files: Iterable[str]) -> str:
    parts = []
    for file in files:
        parts += [f"# {file}, which wins over those above its folder", await _text(mirror, commit, file)]
    return paragraphs(*parts)


async def opening(mirror: Mirror, commit: str, paths: Sequence[str], changed: Sequence[str] = ()) -> str:
    """The root's text, that of the files over what has changed, and the names of the rest."""
    root = paragraphs(f"# {NAME}", await _text(mirror, commit, NAME)) if NAME in paths else ""
    nested = nested_in(paths)
    given = _over(nested, changed)
    rest = listed("Read these before you work below them:", (file for file in nested if file not in given))
    return paragraphs(root, await quoted(mirror, commit, given), rest)
