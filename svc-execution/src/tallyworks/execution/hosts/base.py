"""What the platform asks of a git host."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from tallyworks.core.errors import invalid
from tallyworks.execution.hosts.api import HostError
from tallyworks.v1.execution_pb2 import PullRequestState

RECHECK_PAUSES_S = (1, 3)


class Pull(NamedTuple):
    number: int
    url: str
    state: PullRequestState.ValueType
    head: str
    target: str
    body: str


class Comment(NamedTuple):
    id: str
    at: str
    author: str
    # What `can_write` takes.
    author_id: str
    text: str
    # The file and line that it is on, if any.
    place: str


class Issue(NamedTuple):
    number: int
    title: str
    body: str
    is_open: bool


def segment(name: str) -> str:
    return quote(name, safe="")


def split_name(name: str, *, nested: bool) -> tuple[str, str]:
    """A repository's owner, who on GitLab may be a group within a group, and its own name."""
    parts = name.split("/")
    if len(parts) < 2 or (len(parts) > 2 and not nested) or {"", ".", "..", "-"} & set(parts):
        raise invalid("Give the repository's own URL, which ends in OWNER/NAME.")
    return "/".join(parts[:-1]), parts[-1]


class Host(ABC):
    """One repository there."""

    # Followed by its number, an issue's page.
    issue_pages: str

    @abstractmethod
    async def exists(self) -> bool: ...

    @abstractmethod
    async def create(self, *, public: bool) -> None:
        """An empty one."""

    @abstractmethod
    async def is_protected(self, branch: str) -> bool:
        """In any way. What someone else has set is never replaced."""

    @abstractmethod
    async def protect(self, branch: str) -> None: ...

    @abstractmethod
    async def open_pull(self, branch: str) -> Pull | None:
        """The open pull request from one of the repository's own branches, and not from a fork's."""

    @abstractmethod
    async def create_pull(self, branch: str, target: str, title: str, body: str) -> Pull: ...

    @abstractmethod
    async def pull(self, number: int) -> Pull: ...

    @abstractmethod
    async def describe(self, number: int, body: str) -> None: ...

    @abstractmethod
    async def close(self, number: int) -> None: ...

    @abstractmethod
    async def merge(self, number: int, commit: str) -> None:
        """The host refuses with 409 if its head is another commit."""

    @abstractmethod
    async def comments(self, number: int) -> list[Comment]:
        """What people have written there, oldest first. Approvals and the words of bots are left out."""

    @abstractmethod
    async def can_write(self, author_id: str) -> bool: ...

    @abstractmethod
    async def issues(self, labels: Sequence[str]) -> list[Issue]:
        """The open ones that have all these labels, oldest first."""

    @abstractmethod
    async def issue(self, number: int) -> Issue | None: ...

    async def offer(self, branch: str, target: str, title: str, body: str) -> Pull:
        """The branch's open pull request, which is made if there is none."""
        if pull := await self.open_pull(branch):
            return pull
        try:
            return await self.create_pull(branch, target, title, body)
        except HostError as error:
            if error.status in (409, 422) and (pull := await self.open_pull(branch)):
                return pull
            raise

    async def merge_once_checked(self, number: int, commit: str) -> None:
        """Just after a push or another merge, both hosts refuse until they have looked for conflicts."""
        for pause_s in RECHECK_PAUSES_S:
            try:
                return await self.merge(number, commit)
            except HostError as error:
                if error.status not in (405, 422):
                    raise
            await asyncio.sleep(pause_s)
        return await self.merge(number, commit)
