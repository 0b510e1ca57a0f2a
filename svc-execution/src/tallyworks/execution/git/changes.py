"""What a commit changes, read from the mirror."""

import io
from dataclasses import dataclass

from tallyworks.core.errors import Refusal
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import git
from tallyworks.execution.scanners import ChangedFile
from tallyworks.v1.common_pb2 import ERROR_CODE_TOO_LARGE
from tallyworks.v1.evidence_pb2 import ChangeSize

MAX_CHANGE_BYTES = 100 * 1024 * 1024
TOO_LARGE = f"The changed files are larger than {MAX_CHANGE_BYTES >> 20} MiB together."
DIFF = ("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Change:
    old_path: str
    path: str
    # None where the file does not exist.
    old: bytes | None
    new: bytes | None


async def changes(mirror: Mirror, base: str, commit: str) -> list[Change]:
    fields = iter((await mirror.text(*DIFF, "-z", base, commit)).split("\0")[:-1])
    entries = []
    for header in fields:
        old_mode, new_mode, old, new, status = header.removeprefix(":").split()
        old_path = next(fields)
        path = next(fields) if status.startswith("R") else old_path
        # Files and links have modes that start with 10 and 12. A submodule's entry has no blob.
        sides = [
            blob if mode[:2] in ("10", "12") else "" for mode, blob in ((old_mode, old), (new_mode, new))
        ]
        entries.append((old_path, path, *sides))
    content = await blobs(mirror, {blob for entry in entries for blob in entry[2:] if blob})
    return [
        Change(old_path, path, content.get(old), content.get(new)) for old_path, path, old, new in entries
    ]


async def blobs(mirror: Mirror, names: set[str]) -> dict[str, bytes]:
    feed = "".join(f"{name}\n" for name in names).encode()
    sizes = await mirror.text("cat-file", "--batch-check=%(objectsize)", feed=feed)
    if sum(map(int, sizes.split())) > MAX_CHANGE_BYTES:
        raise Refusal(ERROR_CODE_TOO_LARGE, TOO_LARGE)
    batch = io.BytesIO(await git(mirror.path, "cat-file", "--batch", feed=feed))
    content = {}
    while header := batch.readline():
        name, _, size = header.decode().split()
        content[name] = batch.read(int(size) + 1)[:-1]
    return content


def for_scanning(changed: list[Change]) -> list[ChangedFile]:
    """A line counts as added unless the file had the same one before."""
    files = []
    for change in changed:
        before = set((change.old or b"").split(b"\n"))
        lines = enumerate((change.new or b"").split(b"\n"), 1)
        if change.new and (added := frozenset(number for number, line in lines if line not in before)):
            files.append(ChangedFile(change.path, change.new, added))
    return files


async def size(mirror: Mirror, base: str, commit: str) -> ChangeSize:
    rows = [row.split("\t") for row in (await mirror.text(*DIFF, "--numstat", base, commit)).splitlines()]
    insertions, deletions = (
        sum(int(row[column]) for row in rows if row[column].isdigit()) for column in (0, 1)
    )
    return ChangeSize(files=len(rows), insertions=insertions, deletions=deletions)


async def patch(mirror: Mirror, base: str, commit: str) -> str:
    return await mirror.text(*DIFF, "--patch", base, commit)


async def paths(mirror: Mirror, base: str, commit: str) -> list[str]:
    return (await mirror.text("diff-tree", "-r", "-z", "--name-only", base, commit)).split("\0")[:-1]
