"""Whether a word names a path outside the working folder, judged from its text alone."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from tallyworks.execution.policy.words import PIPE_PATH, Word

FOLDER = "/project"
STREAMS = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", PIPE_PATH}
MAX_PATH_CHARACTERS = 4096

_SHORT_OPTIONS = re.compile(r"-[A-Za-z0-9]+")


class Place(NamedTuple):
    """Where a command runs.

    Where that is not certain, the top of the working folder stands in: a path that stays inside from there
    stays inside from every folder below it.
    """

    folder: str = FOLDER
    certain: bool = True

    def resolve(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.folder, path)).lstrip("/")

    def enter(self, target: Word) -> "Place":
        folder = self.resolve(target.text)
        if not target.literal or target.text.startswith(("~", "-")) or len(folder) > MAX_PATH_CHARACTERS:
            return SOMEWHERE
        return Place(folder, self.certain or target.text.startswith("/"))


TOP = Place()
SOMEWHERE = Place(certain=False)


def outside(path: Word, place: Place) -> bool:
    if path.text in STREAMS:
        return False
    parts = [part for part in posixpath.join(place.folder, path.text).split("/") if part not in {"", "."}]
    if path.text.startswith("~") or parts[:1] != [FOLDER[1:]]:
        return True
    depth = 0
    for part in parts[1:]:
        # Before bash 5.2, a pattern such as .* also matches the folder above.
        climbs = part == ".." or (
            path.glob and part[0] == "." and ("[" in part or fnmatchcase("..", part[:99]))
        )
        depth += -1 if climbs else 1
        if depth < 0:
            return True
    return False


def possible_paths(argument: Word) -> list[Word]:
    """What may be a path in an argument of unknown meaning: all of it, or an option's attached value."""
    text = argument.text
    found = [text, text.partition("=")[2], text.rpartition("=")[2], text.removeprefix("@")]
    if options := _SHORT_OPTIONS.match(text):
        found.append(text[options.end() :])
    return [argument._replace(text=each) for each in dict.fromkeys(found) if each]


def in_git_folder(path: Word) -> bool:
    return ".git" in path.text.lower().split("/")
