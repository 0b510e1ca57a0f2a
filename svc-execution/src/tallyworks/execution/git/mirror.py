"""The platform's bare copy of a project's repository."""

import asyncio
import hashlib
import re
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from tallyworks.core.errors import Refusal
from tallyworks.core.names import git_host
from tallyworks.execution.git.process import GitError, for_remote, git, make_bare
from tallyworks.execution.jobs import Outage
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY

_NETWORK_TROUBLE = re.compile(
    r"Could not resolve host|Failed to connect|timed out|Connection (refused|reset)"
    r"|error: (429|5\d\d)|early EOF"
)
_SHUT_OUT = re.compile(r"Authentication failed|could not read (Username|Password)|error: 40[13]")
_REDIRECTED = re.compile(r"returned error: 30[1278]")
_fetching: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


def kept_on(day: datetime) -> str:
    """The refs under it sort by that day, which is how they expire."""
    return f"refs/kept/{day:%Y-%m-%d}"


def is_path(origin: str) -> bool:
    return origin.startswith(("/", "file:"))


@dataclass(frozen=True)
class Access:
    """What git needs to reach an origin."""

    token: str = field(default="", repr=False)
    config: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Merge:
    # It has conflict markers in the files that `conflicts` names.
    tree: str
    conflicts: list[str]


@dataclass(frozen=True)
class Mirror:
    path: Path
    # The user's repository: a path or a URL.
    origin: str
    # It is asked only when git is about to need it.
    access: Callable[[], Awaitable[Access]] | None = None
    # Gives the branch that work starts from and merges into, or nothing for the origin's own default.
    work_branch: Callable[[], Awaitable[str]] | None = None

    @property
    def is_remote(self) -> bool:
        return not is_path(self.origin)

    async def text(self, *arguments: str, feed: bytes = b"") -> str:
        return (
            (await git(self.path, *arguments, feed=feed, accept=(0, 1))).decode(errors="replace").rstrip("\n")
        )

    async def _with_origin(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        await self._make()
        host = git_host(self.origin)
        access = await self.access() if self.access else Access()
        token = access.token
        try:
            answer = await git(
                self.path, *arguments, variables=variables or for_remote(host, token, access.config)
            )
            return answer.decode(errors="replace")
        except GitError as error:
            if busy := re.search(r"refusing to update checked out branch: refs/heads/(\S+)", error.complaint):
                message = f"The branch {busy[1]} is checked out in the repository. Switch to another one."
                raise Refusal(error.code, message) from None
            if host and _SHUT_OUT.search(error.complaint):
                message = f"{host} refused access. Save a token that can push: tallyworks key set {host}"
                raise Refusal(error.code, message) from None
            if host and _REDIRECTED.search(error.complaint):
                if self.origin.endswith(".git"):
                    raise Refusal(
                        error.code, f"{self.origin} has moved. Give the project its new URL."
                    ) from None
                # Where redirects are not followed, this is the one that GitLab would have made.
                whole = f"{self.origin.rstrip('/')}.git"
                again = (whole if word == self.origin else word for word in arguments)
                return await replace(self, origin=whole)._with_origin(*again)
            if token:
                # A server can say anything, and git repeats it.
                error = GitError(arguments[0], error.complaint.replace(token, "[token]"))
            if self.is_remote and _NETWORK_TROUBLE.search(error.complaint):
                raise Outage(error.code, error.message) from None
            raise error from None

    async def _make(self) -> None:
        if not self.path.exists():
            await make_bare(self.path)

    async def default_branch(self) -> str:
        """The branch that work starts from. Empty if the origin's HEAD is detached."""
        return (self.work_branch and await self.work_branch()) or await self.head_branch()

    async def head_branch(self) -> str:
        listed = await self._with_origin("ls-remote", "--symref", "--", self.origin, "HEAD")
        if not re.search(r"^[0-9a-f]+\tHEAD$", listed, re.MULTILINE):
            message = (
                f"{self.origin} has no commit on its current branch. Commit something there, then run again."
            )
            raise Refusal(ERROR_CODE_REPOSITORY, message)
        named = re.search(r"^ref: refs/heads/(.+)\tHEAD$", listed, re.MULTILINE)
        return named[1] if named else ""

    async def branches(self) -> dict[str, str]:
        """The origin's, with their commits."""
        listed = await self._with_origin("ls-remote", "--heads", "--", self.origin)
        return {name: tip for tip, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", listed, re.MULTILINE)}

    async def fetch(self, branch: str) -> str:
        """The commit of one of the origin's branches, or of its HEAD. Empty if there is no such branch."""
        source = f"refs/heads/{branch}" if branch else "HEAD"
        # Other processes fetch into this mirror too, and must not put another branch's commit here.
        target = f"refs/origin/{hashlib.sha256(source.encode()).hexdigest()}"
        options = (
            "--quiet",
            "--update-shallow",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-prune",
        )
        async with _fetching[self.path]:
            try:
                await self._with_origin("fetch", *options, "--", self.origin, f"+{source}:{target}")
            except GitError as error:
                if "couldn't find remote ref" in error.complaint:
                    return ""
                raise
            commit = await self.resolve(target)
            await self.keep(commit)
        return commit

    async def push(self, commit: str, branch: str, *, into_checkout: bool = False, new: bool = False) -> None:
        """Never forced. Only a merge moves a branch that is checked out, and with `new` none moves."""
        options = ["--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]
        if new:
            options.append(f"--force-with-lease=refs/heads/{branch}:")
        if not self.is_remote:
            rule = "updateInstead" if into_checkout else "refuse"
            options.append(f"--receive-pack=git -c receive.denyCurrentBranch={rule} receive-pack")
        await self._with_origin("push", *options, "--", self.origin, f"{commit}:refs/heads/{branch}")
        if not into_checkout:
            await git(self.path, "update-ref", f"refs/pushed/{branch}", commit)

    async def last_pushed(self, branch: str) -> str:
        return await self.resolve(f"refs/pushed/{branch}")

    async def resolve(self, name: str) -> str:
        """Empty if there is no such thing."""
        return await self.text("rev-parse", "--quiet", "--verify", name)

    async def has(self, commit: str) -> bool:
        return self.path.exists() and bool(await self.resolve(f"{commit}^{{commit}}"))

    async def recover(self, commit: str, *branches: str) -> bool:
        """Whether the mirror has a commit, if need be after fetching the branches that may hold it."""
        for branch in branches:
            if await self.has(commit):
                return True
            await self.fetch(branch)
        return await self.has(commit)

    async def keep(self, commit: str) -> str:
        """Gives a commit a ref, which protects it from collection for months and lets it go in a bundle."""
        ref = f"{kept_on(datetime.now(UTC))}/{commit}"
        await git(self.path, "update-ref", ref, commit)
        return ref

    async def move(self, ref: str, commit: str, *, seen: str) -> None:
        """Refuses unless the ref is still where it was seen. Empty means that it did not exist."""
        await git(self.path, "update-ref", ref, commit, seen)

    async def contains(self, commit: str, ancestor: str) -> bool:
        return await self.text("merge-base", commit, ancestor) == ancestor

    async def merge(self, ours: str, theirs: str) -> Merge:
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = (await self.text("merge-tree", *options, ours, theirs)).split("\0")
        return Merge(tree, [path for path in conflicts if path])

    async def commit(self, tree: str, parents: list[str], message: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        feed = message.replace("\0", "").strip().encode() + b"\n"
        made = await git(self.path, "commit-tree", "--no-gpg-sign", *options, tree, feed=feed)
        return made.decode().strip()

    async def with_files(self, commit: str, texts: Mapping[str, str]) -> str:
        """The tree of a commit, or of none, with these files added where it has none of that name."""
        present = set(await self.paths(commit)) if commit else set()
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            staging = partial(git, self.path, variables={"GIT_INDEX_FILE": f"{folder}/index"})
            await staging("read-tree", commit or "--empty")
            for path in texts.keys() - present:
                blob = await self.text("hash-object", "-w", "--stdin", feed=texts[path].encode())
                await staging("update-index", "--add", "--cacheinfo", "100644", blob, path)
            return (await staging("write-tree")).decode().strip()

    async def combine(self, ours: str, theirs: str, message: str) -> tuple[str, list[str]]:
        """A commit that contains both, or else the files in conflict."""
        if await self.contains(theirs, ours):
            return theirs, []
        if await self.contains(ours, theirs):
            return ours, []
        merge = await self.merge(ours, theirs)
        return (
            ("", merge.conflicts)
            if merge.conflicts
            else (await self.commit(merge.tree, [ours, theirs], message), [])
        )

    async def paths(self, commit: str) -> list[str]:
        return (await self.text("ls-tree", "-r", "-z", "--name-only", commit)).split("\0")[:-1]

    async def read(self, commit: str, path: str) -> str:
        return await self.text("cat-file", "blob", f"{commit}:{path}")

    async def write_bundle(self, commit: str, file: Path) -> list[str]:
        """Returns the commits at which history is cut off, if the origin is a shallow clone."""
        await git(self.path, "bundle", "create", "--quiet", str(file), await self.keep(commit), "--tags")
        shallow = self.path / "shallow"
        return shallow.read_text().split() if shallow.exists() else []

    async def read_pack(self, file: IO[bytes]) -> str:
        """Takes in a commit's id and pack from a sandbox, and returns its tree. `file` is unbuffered.

        Nothing else of it is believed: the platform makes the commit. A fetch would not check the objects.
        """
        tip = re.fullmatch(rb"([0-9a-f]{40})\n", file.read(41))
        if not tip:
            raise GitError("pack-objects", "the sandbox did not hand out a commit.")
        await git(self.path, "index-pack", "--stdin", "--strict", "--fix-thin", feed=file)
        return await self.resolve(f"{tip[1].decode()}^{{tree}}")
