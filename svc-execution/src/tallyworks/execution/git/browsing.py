"""Reading a repository for a person or an agent: its tree, its files, a search and its branches."""

import io
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from tallyworks.core.errors import Refusal, invalid
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import beginning, blobs
from tallyworks.v1 import browsing_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND

MAX_NAME_CHARACTERS = 4096
MAX_ENTRIES = 2000
MAX_BRANCHES = 1000
MAX_FILE_BYTES = 1 << 20
MAX_MATCHES = 200
MAX_MATCH_CHARACTERS = 300
MAX_SCANNED_BYTES = 128 << 20
BATCH_BYTES = 2 << 20
# About 80,000 files.
MAX_LISTING_BYTES = 8 << 20

_KINDS = {"04": pb.ENTRY_KIND_FOLDER, "12": pb.ENTRY_KIND_LINK, "16": pb.ENTRY_KIND_SUBMODULE}
_NOT_IN_A_REF = re.compile(r"\.\.|@\{|[\x00-\x20\x7f~^:?*\[\\]|(^|/)\.|(\.|\.lock)(/|$)")
_COMMIT = re.compile(r"[0-9a-f]{7,40}")


class _Entry(NamedTuple):
    path: str
    kind: pb.EntryKind.ValueType
    blob: str
    size_bytes: int


def confine(name: str, *, ref: bool = False) -> str:
    """A path from the root, or one ref, in its plain form. Every name from outside comes through here."""
    plain = "/".join(part for part in name.split("/") if part not in ("", "."))
    problems = {
        f"is longer than {MAX_NAME_CHARACTERS} characters": len(name) > MAX_NAME_CHARACTERS,
        "holds a NUL": "\0" in name,
        "is absolute": name.startswith("/"),
        "holds `..`": ".." in plain.split("/"),
        "starts with a dash": plain.startswith("-"),
        "is a range, an expression or a pattern": ref and _NOT_IN_A_REF.search(plain),
    }
    what, remedy = ("ref", "one branch, tag or commit") if ref else ("path", "one from the repository's root")
    for problem, found in problems.items():
        if found:
            raise invalid(f"The {what} {name[:80]!r} {problem}. Give {remedy}.")
    return plain


def is_binary(content: bytes) -> bool:
    """As git judges it."""
    return b"\0" in content[:8000]


async def commit_of(mirror: Mirror, ref: str = "") -> str:
    """Of a branch as it is now, a tag or a commit's id. By default, of the branch that work starts from."""
    ref = confine(ref, ref=True) or await mirror.default_branch()
    if len(ref) == 40 and _COMMIT.fullmatch(ref):
        if await mirror.has(ref):
            return ref
        ref = next((name for name, tip in (await mirror.branches()).items() if tip == ref), ref)
    known = ref if _COMMIT.fullmatch(ref) else f"refs/tags/{ref}"
    if commit := await mirror.fetch(ref) or await mirror.resolve(f"{known}^{{commit}}"):
        return commit
    raise Refusal(ERROR_CODE_NOT_FOUND, f"The repository has no branch, tag or commit {ref!r}.")


async def entries_at(
    mirror: Mirror, commit: str, paths: Sequence[str], *options: str
) -> tuple[list[_Entry], bool]:
    arguments = ("ls-tree", "--long", "-z", *options, confine(commit, ref=True), "--", *filter(None, paths))
    listing, cut = await beginning(mirror.path, MAX_LISTING_BYTES, *arguments)
    entries = []
    for row in listing.decode(errors="replace").split("\0")[:-1]:
        facts, _, path = row.partition("\t")
        mode, _, blob, size = facts.split()
        kind = _KINDS.get(mode[:2], pb.ENTRY_KIND_FILE)
        entries.append(_Entry(path, kind, blob, int(size) if size.isdigit() else 0))
    return entries, cut


def _missing(what: str, path: str) -> Refusal:
    return Refusal(ERROR_CODE_NOT_FOUND, f"There is no {what} {path!r} at that commit.")


async def tree(mirror: Mirror, commit: str, path: str = "", *, recursive: bool = False) -> pb.Tree:
    """What is in a folder, folders first; or, with `recursive`, every file below it."""
    path = confine(path)
    entries, cut = await entries_at(mirror, commit, [path and f"{path}/"], *["-r"] * recursive)
    if path and not entries:
        raise _missing("folder", path)
    entries.sort(key=lambda entry: entry.kind != pb.ENTRY_KIND_FOLDER)
    shown = [
        pb.TreeEntry(path=each.path, kind=each.kind, size_bytes=each.size_bytes)
        for each in entries[:MAX_ENTRIES]
    ]
    return pb.Tree(commit=commit, path=path, entries=shown, cut=cut or len(entries) > MAX_ENTRIES)


async def file(mirror: Mirror, commit: str, path: str, max_bytes: int = MAX_FILE_BYTES) -> pb.FileContent:
    """A link is not followed."""
    path = confine(path)
    entries, _ = await entries_at(mirror, commit, [path]) if path else ([], False)
    if not entries or entries[0].kind not in (pb.ENTRY_KIND_FILE, pb.ENTRY_KIND_LINK):
        raise _missing("file", path)
    entry = entries[0]
    found = pb.FileContent(commit=commit, path=path, kind=entry.kind, size_bytes=entry.size_bytes)
    content, cut = await beginning(mirror.path, max_bytes, "cat-file", "blob", entry.blob)
    if is_binary(content):
        found.binary = True
    else:
        text = content.decode(errors="replace")
        found.text, found.cut = text.removesuffix("\N{REPLACEMENT CHARACTER}") if cut else text, cut
    return found


def _matches(path: str, content: bytes, wanted: str, limit: int) -> list[pb.CodeMatch]:
    text, found = content.decode(errors="replace"), list[pb.CodeMatch]()
    if wanted not in text.lower():
        return found
    for number, line in enumerate(text.split("\n"), 1):
        if (column := line.lower().find(wanted)) >= 0:
            start = max(0, column - MAX_MATCH_CHARACTERS // 3) if len(line) > MAX_MATCH_CHARACTERS else 0
            part = line[start : start + MAX_MATCH_CHARACTERS].removesuffix("\r")
            found.append(pb.CodeMatch(path=path, line=number, text=part))
            if len(found) == limit:
                break
    return found


def _batches(files: list[_Entry]) -> Iterator[list[_Entry]]:
    ends = accumulate(each.size_bytes for each in files)
    for _, batch in groupby(files, lambda _: next(ends) // BATCH_BYTES):
        yield list(batch)


def _scan(batch: list[_Entry], contents: bytes, text: str, found: pb.CodeSearch) -> None:
    """A batch with no match and no binary file needs no look at each file."""
    wanted = text.lower()
    if b"\0" not in contents and wanted not in contents.decode(errors="replace").lower():
        found.scanned_files += len(batch)
        found.scanned_bytes += len(contents) - 2 * len(batch)
        return
    reading = io.BytesIO(contents)
    for entry in batch:
        if len(found.matches) > MAX_MATCHES:
            return
        if is_binary(content := reading.read(entry.size_bytes + 2)[1:-1]):
            found.skipped_files += 1
            continue
        found.scanned_files += 1
        found.scanned_bytes += entry.size_bytes
        found.matches.extend(_matches(entry.path, content, wanted, MAX_MATCHES + 1))


async def search(mirror: Mirror, commit: str, text: str, path: str = "") -> pb.CodeSearch:
    """The lines that hold a text, in any case, in one file or below a folder. It is not a pattern."""
    if not text.strip() or "\n" in text:
        raise invalid("Give one line of text to search for.")
    path = confine(path)
    entries, cut = await entries_at(mirror, commit, [path], "-r")
    if path and not entries:
        raise _missing("file or folder", path)
    files = [each for each in entries if each.kind == pb.ENTRY_KIND_FILE]
    small = [each for each in files if each.size_bytes <= MAX_FILE_BYTES]
    found = pb.CodeSearch(commit=commit, cut=cut, skipped_files=len(files) - len(small))
    # `git grep` cannot say how far it came, nor stop after so many bytes.
    affordable = small[: bisect(list(accumulate(each.size_bytes for each in small)), MAX_SCANNED_BYTES)]
    found.cut |= len(affordable) < len(small)
    for batch in _batches(affordable):
        _scan(batch, await blobs(mirror.path, (each.blob for each in batch)), text, found)
        if len(found.matches) > MAX_MATCHES:
            break
    found.cut |= len(found.matches) > MAX_MATCHES
    del found.matches[MAX_MATCHES:]
    return found


async def branches(mirror: Mirror) -> pb.Branches:
    """The origin's, as they are now: the one that work starts from, then the others by name."""
    tips, base = await mirror.branches(), await mirror.default_branch()
    names = sorted(tips, key=lambda name: (name != base, name))[:MAX_BRANCHES]
    listed = [pb.Branch(name=name, commit=tips[name]) for name in names]
    return pb.Branches(branches=listed, base=base, total=len(tips), cut=len(tips) > len(listed))
