"""GitLab, whose pull requests are called merge requests."""

import re
from collections.abc import Sequence
from typing import Any

from tallyworks.execution.hosts.api import Api, Connections
from tallyworks.execution.hosts.base import Comment, Host, Issue, Pull, segment, split_name
from tallyworks.v1 import execution_pb2 as pb

NOBODY, DEVELOPER, MAINTAINER = 0, 30, 40
# The other states are `opened`, and `locked` for the moment of a merge.
_ENDED = {"merged": pb.PULL_REQUEST_STATE_MERGED, "closed": pb.PULL_REQUEST_STATE_CLOSED}
# A note does not say whether a bot wrote it, but GitLab gives its bots these names.
_BOT = re.compile(r"(project|group)_\d+_bot|service_account_|GitLabDuo$")


def _pull(found: Any) -> Pull:
    state = _ENDED.get(found["state"], pb.PULL_REQUEST_STATE_OPEN)
    return Pull(
        found["iid"],
        found["web_url"],
        state,
        found["sha"] or "",
        found["target_branch"],
        found["description"] or "",
    )


def _comment(found: Any) -> Comment:
    author, on = found["author"], found.get("position") or {}
    place = ":".join(map(str, filter(None, (on.get("new_path"), on.get("new_line") or on.get("old_line")))))
    return Comment(
        str(found["id"]), found["created_at"], author["username"], str(author["id"]), found["body"], place
    )


def _issue(found: Any) -> Issue:
    return Issue(found["iid"], found["title"], found["description"] or "", found["state"] == "opened")


class GitLab(Host):
    def __init__(self, connections: Connections, site: str, name: str, token: str) -> None:
        self._api = Api(connections, site, f"{site}/api/v4", token)
        self._owner, self._name = split_name(name, nested=True)
        self._project = f"/projects/{segment(name)}"
        self._pulls = f"{self._project}/merge_requests"
        self.issue_pages = f"{site}/{name}/-/issues/"

    async def exists(self) -> bool:
        return bool(await self._api.find(self._project))

    async def create(self, *, public: bool) -> None:
        namespace = await self._api.call("GET", f"/namespaces/{segment(self._owner)}")
        visibility = "public" if public else "private"
        await self._api.call(
            "POST", "/projects", path=self._name, namespace_id=namespace["id"], visibility=visibility
        )

    async def is_protected(self, branch: str) -> bool:
        """The branch itself also knows of wildcards and of its group's rules."""
        found = await self._api.find(f"{self._project}/repository/branches/{segment(branch)}")
        return bool(found and found["protected"])

    async def protect(self, branch: str) -> None:
        await self._api.call(
            "POST",
            f"{self._project}/protected_branches",
            name=branch,
            push_access_level=NOBODY,
            merge_access_level=MAINTAINER,
            allow_force_push=False,
        )

    async def open_pull(self, branch: str) -> Pull | None:
        found = await self._api.all(self._pulls, source_branch=branch, state="opened")
        own = (each for each in found if each["source_project_id"] == each["target_project_id"])
        return next(map(_pull, own), None)

    async def create_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        fields = {"source_branch": branch, "target_branch": target, "title": title, "description": body}
        return _pull(await self._api.call("POST", self._pulls, **fields))

    async def pull(self, number: int) -> Pull:
        return _pull(await self._api.call("GET", f"{self._pulls}/{number}"))

    async def describe(self, number: int, body: str) -> None:
        await self._api.call("PUT", f"{self._pulls}/{number}", description=body)

    async def close(self, number: int) -> None:
        await self._api.call("PUT", f"{self._pulls}/{number}", state_event="close")

    async def merge(self, number: int, commit: str) -> None:
        await self._api.call("PUT", f"{self._pulls}/{number}/merge", sha=commit)

    async def comments(self, number: int) -> list[Comment]:
        notes = await self._api.all(f"{self._pulls}/{number}/notes", sort="asc")
        return [
            _comment(each)
            for each in notes
            if not each["system"] and not _BOT.match(each["author"]["username"])
        ]

    async def can_write(self, author_id: str) -> bool:
        member = await self._api.find(f"{self._project}/members/all/{segment(author_id)}")
        return bool(member) and member["access_level"] >= DEVELOPER

    async def issues(self, labels: Sequence[str]) -> list[Issue]:
        having = {"labels": ",".join(labels)} if labels else {}
        found = await self._api.all(f"{self._project}/issues", state="opened", sort="asc", **having)
        return [_issue(each) for each in found]

    async def issue(self, number: int) -> Issue | None:
        found = await self._api.find(f"{self._project}/issues/{number}")
        return _issue(found) if found else None
