"""GitHub, and GitHub Enterprise."""

from collections.abc import Sequence
from typing import Any

from tallyworks.core.names import github_api
from tallyworks.execution.hosts.api import Api, Connections
from tallyworks.execution.hosts.base import Comment, Host, Issue, Pull, segment, split_name
from tallyworks.v1 import execution_pb2 as pb

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
# A merge commit first: only that keeps the gated commit itself in the history.
_MERGE_METHODS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}


def _pull(found: Any) -> Pull:
    state = pb.PULL_REQUEST_STATE_OPEN if found["state"] == "open" else pb.PULL_REQUEST_STATE_CLOSED
    return Pull(
        found["number"],
        found["html_url"],
        pb.PULL_REQUEST_STATE_MERGED if found["merged_at"] else state,
        found["head"]["sha"],
        found["base"]["ref"],
        found["body"] or "",
    )


def _comment(kind: str, found: Any) -> Comment:
    at, login = found.get("created_at") or found["submitted_at"], found["user"]["login"]
    place = (found.get("path"), found.get("line") or found.get("original_line"))
    return Comment(
        f"{kind}/{found['id']}", at, login, login, found["body"], ":".join(map(str, filter(None, place)))
    )


def _issue(found: Any) -> Issue:
    return Issue(found["number"], found["title"], found.get("body") or "", found["state"] == "open")


class GitHub(Host):
    def __init__(self, connections: Connections, site: str, name: str, token: str) -> None:
        self._api = Api(connections, site, github_api(site), token, **_HEADERS)
        self._owner, self._name = split_name(name, nested=False)
        self._repo = f"/repos/{segment(self._owner)}/{segment(self._name)}"
        self.issue_pages = f"{site}/{name}/issues/"

    async def exists(self) -> bool:
        return bool(await self._api.find(self._repo))

    async def create(self, *, public: bool) -> None:
        own = (await self._api.call("GET", "/user"))["login"].lower() == self._owner.lower()
        path = "/user/repos" if own else f"/orgs/{segment(self._owner)}/repos"
        await self._api.call("POST", path, name=self._name, private=not public)

    async def is_protected(self, branch: str) -> bool:
        found = await self._api.find(f"{self._repo}/branches/{segment(branch)}")
        return bool(found and found["protected"])

    async def protect(self, branch: str) -> None:
        await self._api.call(
            "PUT",
            f"{self._repo}/branches/{segment(branch)}/protection",
            required_status_checks=None,
            enforce_admins=True,
            # The token's owner opens the pull requests, and GitHub lets nobody approve their own.
            required_pull_request_reviews={"required_approving_review_count": 0},
            restrictions=None,
            allow_force_pushes=False,
            allow_deletions=False,
        )

    async def open_pull(self, branch: str) -> Pull | None:
        # GitHub ignores a filter whose owner it does not know, as after a rename.
        owner = (await self._api.call("GET", self._repo))["owner"]["login"]
        found = await self._api.all(f"{self._repo}/pulls", head=f"{owner}:{branch}", state="open")
        return next((_pull(each) for each in found if each["head"]["ref"] == branch), None)

    async def create_pull(self, branch: str, target: str, title: str, body: str) -> Pull:
        fields = {"head": branch, "base": target, "title": title, "body": body}
        return _pull(await self._api.call("POST", f"{self._repo}/pulls", **fields))

    async def pull(self, number: int) -> Pull:
        return _pull(await self._api.call("GET", f"{self._repo}/pulls/{number}"))

    async def describe(self, number: int, body: str) -> None:
        await self._api.call("PATCH", f"{self._repo}/pulls/{number}", body=body)

    async def close(self, number: int) -> None:
        await self._api.call("PATCH", f"{self._repo}/pulls/{number}", state="closed")

    async def merge(self, number: int, commit: str) -> None:
        settings = await self._api.call("GET", self._repo)
        method = next((name for name, allowed in _MERGE_METHODS.items() if settings.get(allowed)), "merge")
        await self._api.call("PUT", f"{self._repo}/pulls/{number}/merge", sha=commit, merge_method=method)

    async def comments(self, number: int) -> list[Comment]:
        reviews = await self._api.all(f"{self._repo}/pulls/{number}/reviews")
        on_lines = await self._api.all(f"{self._repo}/pulls/{number}/comments")
        drafts = {each["id"] for each in reviews if each["state"] == "PENDING"}
        written = {
            "review": [each for each in reviews if each["state"] in ("COMMENTED", "CHANGES_REQUESTED")],
            "line": [each for each in on_lines if each["pull_request_review_id"] not in drafts],
            "issue": await self._api.all(f"{self._repo}/issues/{number}/comments"),
        }
        found = [
            _comment(kind, each)
            for kind, listed in written.items()
            for each in listed
            if each.get("body") and each["user"] and each["user"]["type"] == "User"
        ]
        return sorted(found, key=lambda comment: comment.at)

    async def can_write(self, author_id: str) -> bool:
        found = await self._api.find(f"{self._repo}/collaborators/{segment(author_id)}/permission")
        return bool(found) and found["permission"] in ("admin", "write")

    async def issues(self, labels: Sequence[str]) -> list[Issue]:
        having = {"labels": ",".join(labels)} if labels else {}
        found = await self._api.all(f"{self._repo}/issues", state="open", direction="asc", **having)
        return [_issue(each) for each in found if "pull_request" not in each]

    async def issue(self, number: int) -> Issue | None:
        found = await self._api.find(f"{self._repo}/issues/{number}")
        return _issue(found) if found and "pull_request" not in found else None
