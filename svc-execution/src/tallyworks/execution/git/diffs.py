"""A change as files with hunks, for a person to read."""

import asyncio
import re
from collections.abc import Iterator

from tallyworks.execution.git.browsing import confine
from tallyworks.execution.git.changes import DIFF
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import beginning
from tallyworks.v1 import browsing_pb2 as pb

MAX_FILES = 1000
MAX_SHOWN_BYTES = 1 << 20
# So that one generated file does not crowd out the rest. A file that is asked for alone gets the whole.
MAX_FILE_BYTES = 128 << 10
MAX_PATCH_BYTES = 16 << 20

_STATUS = {"A": pb.FILE_STATUS_ADDED, "D": pb.FILE_STATUS_DELETED, "R": pb.FILE_STATUS_RENAMED}
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_START = b"diff --git "


def _files(summary: str) -> list[tuple[pb.FileDiff, int]]:
    """From `--raw --numstat -z`: each file, and how many parts of the patch are its."""
    fields, files = iter(summary.split("\0")[:-1]), []
    counted = 0
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, _, _, status = field[1:].split()
            file = pb.FileDiff(status=_STATUS.get(status[0], pb.FILE_STATUS_MODIFIED))
            file.old_path = next(fields) if file.status == pb.FILE_STATUS_RENAMED else ""
            file.path = next(fields)
            if old_mode != new_mode and status not in "AD":
                file.mode_change = f"{old_mode} → {new_mode}"
            # A file that became a link is shown as a deletion and an addition.
            files.append((file, 2 if status == "T" else 1))
            continue
        insertions, deletions, path = field.split("\t", 2)
        if not path:
            next(fields), next(fields)
        file = files[counted][0]
        counted += 1
        file.binary = insertions == "-"
        if not file.binary:
            file.insertions, file.deletions = int(insertions), int(deletions)
    return files


def _add_hunks(file: pb.FileDiff, patch: bytes) -> None:
    """`patch` is whole lines."""
    for line in patch.decode(errors="replace").split("\n")[:-1]:
        if header := _HUNK.match(line):
            file.hunks.add(old_start=int(header[1]), new_start=int(header[2]), header=line)
        elif file.hunks:
            file.hunks[-1].lines.append(line)


def _hunks_of_each(patch: bytes) -> Iterator[bytes]:
    """A line of content always has a mark before it, so none is taken for a header."""
    *whole, last = patch.split(b"\n" + _START)
    for part in (*(each + b"\n" for each in whole), last):
        start = part.find(b"\n@@ ")
        yield part[start + 1 :] if start >= 0 else b""


async def diff(mirror: Mirror, base: str, commit: str, path: str = "") -> pb.Diff:
    """With `path`, only that file or folder."""
    between = (confine(base, ref=True), confine(commit, ref=True))
    path = confine(path)
    files = _files(await mirror.text(*DIFF, "--raw", "--numstat", "-z", *between))
    paths = []
    if path:
        # Both of its names, or git would not see that it was renamed.
        paths = [path, *(file.old_path for file, _ in files if file.path == path and file.old_path)]
        files = _files(await mirror.text(*DIFF, "--raw", "--numstat", "-z", *between, "--", *paths))
    patch, _ = await beginning(mirror.path, MAX_PATCH_BYTES, *DIFF, "--patch", *between, "--", *paths)
    found = pb.Diff(base=base, commit=commit, total_files=len(files))
    found.files.extend(await asyncio.to_thread(_filled, files[:MAX_FILES], patch, len(files) == 1))
    found.cut = len(files) > MAX_FILES or any(file.cut for file in found.files)
    return found


def _filled(files: list[tuple[pb.FileDiff, int]], patch: bytes, alone: bool) -> list[pb.FileDiff]:
    parts, room = _hunks_of_each(patch), MAX_SHOWN_BYTES
    for file, count in files:
        hunks = b"".join(next(parts, b"") for _ in range(count))
        shown = hunks[: room if alone else min(room, MAX_FILE_BYTES)]
        shown = shown[: shown.rfind(b"\n") + 1]
        room -= len(shown)
        _add_hunks(file, shown)
        changed = sum(line.startswith(("+", "-")) for hunk in file.hunks for line in hunk.lines)
        file.cut = len(shown) < len(hunks) or changed < file.insertions + file.deletions
    return [file for file, _ in files]
