"""Reading a project's repository. Each answer is bounded, and says when it was cut."""

from typing import Annotated, Any

import strawberry

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import Count, about, enum
from tallyworks.gateway.api.pull_requests import GIT_TIMEOUT_S
from tallyworks.gateway.api.resolvers import query
from tallyworks.gateway.api.scopes import ProjectScope, TicketScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import browsing_pb2 as pb
from tallyworks.v1.repositories_pb2 import BrowseRequest

Ref = Annotated[
    str,
    strawberry.argument(
        "A branch, a tag or a commit. The default is the branch that work starts from. A branch is fetched "
        "each time, so pass the first answer's `commit` to read on quickly."
    ),
]

EntryKind: Any = enum(pb.EntryKind, "What is at a path.")
FileStatus: Any = enum(pb.FileStatus, "What a change does to a file.")


@strawberry.type(description="Something in a folder.")
class TreeEntry:
    path: str = about("From the repository's root.")
    kind: EntryKind = about("What it is.")
    size_bytes: Count = about("0 for a folder.")
    name = strawberry.field(
        lambda root: root.path.rpartition("/")[2], graphql_type=str, description="The end of its path."
    )


@strawberry.type(description="A folder at one commit.")
class Tree:
    commit: str = about("What the ref stood for.")
    path: str = about("Empty for the root.")
    entries: list[TreeEntry] = about("Folders first, and at most 2,000.")
    cut: bool = about("Whether it has more entries.")


@strawberry.type(description="A file at one commit.")
class FileContent:
    commit: str = about("What the ref stood for.")
    path: str = about("From the repository's root.")
    kind: EntryKind = about("A file, or a link, whose text is its target.")
    size_bytes: Count = about("Of the whole file.")
    text: str = about("Its first MiB, read as UTF-8. Empty if it is binary.")
    binary: bool = about("Whether it has a NUL near its start.")
    cut: bool = about("Whether the text goes on.")


@strawberry.type(description="A line that holds what was searched for.")
class CodeMatch:
    path: str = about("Its file.")
    line: int = about("From 1.")
    text: str = about("The line, or 300 characters of it.")


@strawberry.type(description="The result of a search at one commit.")
class CodeSearch:
    commit: str = about("What the ref stood for.")
    matches: list[CodeMatch] = about("By path and line, and at most 200.")
    cut: bool = about("Whether it stopped early, after 200 matches or 128 MiB.")
    scanned_files: int = about("How many files it searched.")
    scanned_bytes: Count = about("Their size together.")
    skipped_files: int = about("How many were binary, or larger than 1 MiB.")


@strawberry.type(description="A branch of the repository.")
class Branch:
    name: str = about("Without `refs/heads/`.")
    commit: str = about("Its latest.")


@strawberry.type(description="The repository's branches, as they are now.")
class Branches:
    branches: list[Branch] = about("The base first, then by name, and at most 1,000.")
    base: str | None = about("The one that work starts from. Null if HEAD is detached.")
    total: int = about("How many there are.")
    cut: bool = about("Whether some are left out.")


@strawberry.type(description="Changed lines, with three around them.")
class Hunk:
    header: str = about("Its `@@` line.")
    old_start: int = about("The number of its first line before the change.")
    new_start: int = about("The number of its first line after the change.")
    lines: list[str] = about("Each starts with a space, `+` or `-`, or with `\\` for a note of git's.")


@strawberry.type(description="The change to one file.")
class FileDiff:
    path: str = about("From the repository's root.")
    old_path: str | None = about("Its earlier path, if it was renamed.")
    status: FileStatus = about("What became of it.")
    insertions: int = about("All its added lines, shown or not.")
    deletions: int = about("All its removed lines, shown or not.")
    binary: bool = about("A binary file has no hunks.")
    mode_change: str | None = about("Such as `100644 → 100755`.")
    hunks: list[Hunk] = about("At most 128 KiB, or 1 MiB if it is the only file.")
    cut: bool = about("Whether lines are left out. Ask for its `path` alone to see more.")


@strawberry.type(description="What a pull request changes.")
class Diff:
    base: str = about("The commit that it is measured against.")
    commit: str = about("The commit on offer.")
    files: list[FileDiff] = about("At most 1,000, with 1 MiB of hunks together.")
    total_files: int = about("How many changed.")
    cut: bool = about("Whether any file or line is left out.")


@query(Tree, InProject(VIEWER))
async def repository_tree(
    gateway: Gateway, scope: ProjectScope, path: str = "", ref: Ref = "", recursive: bool = False
) -> pb.Tree:
    """What is in a folder or, with `recursive`, every file below it."""
    request = BrowseRequest(scope=scope, ref=ref, path=path, recursive=recursive)
    return await gateway.repositories.GetTree(request, timeout=GIT_TIMEOUT_S)


@query(FileContent, InProject(VIEWER))
async def repository_file(gateway: Gateway, scope: ProjectScope, path: str, ref: Ref = "") -> pb.FileContent:
    """One file."""
    request = BrowseRequest(scope=scope, ref=ref, path=path)
    return await gateway.repositories.GetFile(request, timeout=GIT_TIMEOUT_S)


@query(CodeSearch, InProject(VIEWER))
async def repository_search(
    gateway: Gateway, scope: ProjectScope, text: str, path: str = "", ref: Ref = ""
) -> pb.CodeSearch:
    """The lines that hold a text, in any case, in a file or below a folder. The text is not a pattern."""
    request = BrowseRequest(scope=scope, ref=ref, path=path, text=text)
    return await gateway.repositories.SearchCode(request, timeout=GIT_TIMEOUT_S)


@query(Branches, InProject(VIEWER))
async def repository_branches(gateway: Gateway, scope: ProjectScope) -> pb.Branches:
    """The repository's branches."""
    return await gateway.repositories.ListBranches(BrowseRequest(scope=scope), timeout=GIT_TIMEOUT_S)


@query(Diff, InProject(VIEWER))
async def pull_request_diff(gateway: Gateway, scope: TicketScope, path: str = "") -> pb.Diff:
    """A ticket's own change, without that of the tickets it builds on. With `path`, only that part."""
    return await gateway.repositories.GetDiff(BrowseRequest(scope=scope, path=path), timeout=GIT_TIMEOUT_S)
