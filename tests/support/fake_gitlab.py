"""GitLab's REST API, as far as the platform uses it."""

import math
import os
import re
import time

from support import openapi
from support.git_hosts import OWNER, READERS, WRITERS, FakeHost, Pull, Refused

PROJECT = "/projects/{id}"
PULL = PROJECT + "/merge_requests/{merge_request_iid}"
NAMESPACES = {OWNER: 1, "acme": 2, "acme/web": 3}
BOT = "project_1_bot_4ffca233d8298ea1"
USERS = [*WRITERS, *READERS, BOT, "stranger"]
# GitLab's description lists few refusals, allows no null, and calls these numbers texts.
# Labels are a list there, which a query spells with commas.
MISDESCRIBED = (
    r"[45]\d\d is not among",
    r"answer\.description may not be null",
    r"answer\.(source_project_id|target_project_id|access_level) may not be \d",
    r"query\.labels may not be",
)


class FakeGitLab(FakeHost):
    kind, prefix, bot, default_page_size = "GITLAB", "/api/v4", BOT, 20
    unauthorized, not_found = {"message": "401 Unauthorized"}, {"message": "404 Not found"}

    def routes(self):
        return [
            (
                "GET",
                "/namespaces/{id}",
                lambda request, _: {"id": self.get(NAMESPACES, request.match_info["id"])},
                200,
            ),
            ("POST", "/projects", self._create, 201),
            ("GET", PROJECT, lambda request, _: {"path_with_namespace": self._repo(request).name}, 200),
            ("GET", PROJECT + "/repository/branches/{branch}", self._branch, 200),
            ("POST", PROJECT + "/protected_branches", self._protect, 201),
            ("GET", PROJECT + "/merge_requests", self._list_pulls, 200),
            ("POST", PROJECT + "/merge_requests", self._create_pull, 201),
            ("GET", PULL, lambda request, _: self._shown(*self._pull(request)), 200),
            ("PUT", PULL, self._update_pull, 200),
            ("PUT", PULL + "/merge", self._merge, 200),
            ("GET", PULL + "/notes", self._notes, 200),
            ("GET", PROJECT + "/members/all/{user_id}", self._member, 200),
            ("GET", PROJECT + "/issues", self._list_issues, 200),
            ("GET", PROJECT + "/issues/{issue_iid}", self._issue, 200),
        ]

    def limit(self):
        headers = {
            "Retry-After": str(math.ceil(self.limited_until - time.time())),
            "RateLimit-Remaining": "0",
        }
        return Refused(
            429, {"message": {"error": "This endpoint has been requested too many times."}}, **headers
        )

    def checked(self, request, sent, status, answer):
        file, path = os.environ.get("GITLAB_API_DESCRIPTION"), request.match_info.route.resource.canonical
        # The description leaves notes out, and gives the list of issues as one issue.
        if file and not path.endswith("/notes"):
            for each in answer if path.endswith("/issues") and status == 200 else [answer]:
                openapi.check(file, request.method, path, request.query, sent, status, each, MISDESCRIBED)

    def _repo(self, request):
        return self.get(self.repositories, request.match_info["id"])

    def _pull(self, request):
        repo = self._repo(request)
        return repo, self.get(repo.pulls, int(request.match_info["merge_request_iid"]))

    def _create(self, request, sent):
        (owner,) = (name for name, number in NAMESPACES.items() if number == sent.get("namespace_id", 1))
        if (name := f"{owner}/{sent['path']}") in self.repositories:
            raise Refused(400, {"message": {"path": ["has already been taken"]}})
        return {"path_with_namespace": self.add(name, public=sent.get("visibility") == "public").name}

    def _branch(self, request, _):
        repo, branch = self._repo(request), request.match_info["branch"]
        if not repo.tip(branch):
            raise Refused(404, {"message": "404 Branch Not Found"})
        return {"name": branch, "protected": branch in repo.protected}

    def _protect(self, request, sent):
        repo = self._repo(request)
        if not self.may_protect:
            raise Refused(403, {"message": "403 Forbidden"})
        if sent["name"] in repo.protected:
            raise Refused(409, {"message": f"Protected branch '{sent['name']}' already exists"})
        if {sent["push_access_level"], sent["merge_access_level"]} - {0, 30, 40, 60}:
            raise Refused(400, {"error": "push_access_level does not have a valid value"})
        repo.protect(sent["name"])
        return {"name": sent["name"]}

    def _shown(self, repo, pull):
        return {
            "id": 9000 + pull.number,
            "iid": pull.number,
            "web_url": f"{self.url}/{repo.name}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "sha": repo.head_of(pull),
            "source_project_id": 1,
            "target_project_id": 1,
            "target_branch": pull.target,
            "description": pull.body or None,
        }

    def _list_pulls(self, request, _):
        """A fork's branch may have the same name."""
        repo, branch = self._repo(request), request.query["source_branch"]
        forked = self._shown(repo, Pull(999, branch, "main", "A fork's", "")) | {"source_project_id": 2}
        return self.page(request, [forked, *(self._shown(repo, pull) for pull in repo.open_from(branch))])

    def _describe(self, repo, pull, description):
        """A line of a description can be a command."""
        pull.body = description
        if re.search(r"^/close\b", description, re.MULTILINE):
            pull.state = "closed"
        return self._shown(repo, pull)

    def _create_pull(self, request, sent):
        repo = self._repo(request)
        for pull in repo.open_from(sent["source_branch"]):
            message = f"Another open merge request already exists for this source branch: !{pull.number}"
            raise Refused(409, {"message": [message]})
        number = len(repo.pulls) + 1
        repo.pulls[number] = Pull(number, sent["source_branch"], sent["target_branch"], sent["title"], "")
        return self._describe(repo, repo.pulls[number], sent["description"])

    def _update_pull(self, request, sent):
        repo, pull = self._pull(request)
        if sent.get("state_event") == "close":
            pull.head, pull.state = repo.head_of(pull), "closed"
        return self._describe(repo, pull, sent.get("description", pull.body))

    def _merge(self, request, sent):
        repo, pull = self._pull(request)
        rechecking, repo.rechecking = repo.rechecking, False
        if pull.state != "open" or not self.may_merge or rechecking:
            raise Refused(405, {"message": "405 Method Not Allowed"})
        if sent.get("sha", repo.head_of(pull)) != repo.head_of(pull):
            raise Refused(409, {"message": f"SHA does not match HEAD of source branch: {repo.head_of(pull)}"})
        repo.merge(pull, squash=not repo.merge_commits)
        return self._shown(repo, pull)

    def _notes(self, request, _):
        found = [
            {
                "id": each["id"],
                "body": each["text"],
                "author": {"id": USERS.index(each["author"]), "username": each["author"]},
                "created_at": "2026-01-01T00:00:00.000Z",
                "system": each.get("review") == "APPROVED",
                **(
                    {"position": {"new_path": each["path"], "new_line": each["line"]}}
                    if "path" in each
                    else {}
                ),
            }
            for each in self._pull(request)[1].comments
        ]
        return self.page(request, found if request.query.get("sort") == "asc" else found[::-1])

    def _member(self, request, _):
        levels = dict.fromkeys((*WRITERS, BOT), 30) | dict.fromkeys(READERS, 20)
        return {"access_level": self.get(levels, USERS[int(request.match_info["user_id"])])}

    def _issues(self, request):
        return {
            number: {
                "id": 5000 + number,
                "iid": number,
                "title": each["title"],
                "description": each["body"],
                "labels": each["labels"],
                "state": "opened" if each["open"] else "closed",
            }
            for number, each in self._repo(request).issues.items()
        }

    def _list_issues(self, request, _):
        labels, state = (
            set(filter(None, request.query.get("labels", "").split(","))),
            request.query.get("state"),
        )
        every = self._issues(request).values()
        found = [each for each in every if state in (None, each["state"]) and labels <= set(each["labels"])]
        return self.page(request, found if request.query.get("sort") == "asc" else found[::-1])

    def _issue(self, request, _):
        return self.get(self._issues(request), int(request.match_info["issue_iid"]))
