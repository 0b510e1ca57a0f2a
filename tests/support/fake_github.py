"""GitHub Enterprise's REST API, as far as the platform uses it.

If GITHUB_API_DESCRIPTION names GitHub's published `api.github.com.json`, each exchange is checked against it.
"""

import math
import os

from support import openapi
from support.git_hosts import OWNER, READERS, WRITERS, FakeHost, Pull, Refused

REPO = "/repos/{owner}/{repo}"
PULL = REPO + "/pulls/{pull_number}"
AT = "2026-01-01T00:00:00Z"
ORGANIZATION = "acme"


def _invalid(resource, message):
    errors = [{"resource": resource, "code": "custom", "message": message}]
    return Refused(422, {"message": "Validation Failed", "errors": errors})


def _user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class FakeGitHub(FakeHost):
    kind, prefix, bot = "GITHUB", "/api/v3", "checks[bot]"
    unauthorized, not_found = {"message": "Bad credentials"}, {"message": "Not Found"}

    def routes(self):
        return [
            ("GET", "/user", lambda *_: {"login": OWNER}, 200),
            ("POST", "/user/repos", self._create, 201),
            ("POST", "/orgs/{org}/repos", self._create, 201),
            ("GET", REPO, lambda request, _: self._described(self._repo(request)), 200),
            ("GET", REPO + "/branches/{branch}", self._branch, 200),
            ("PUT", REPO + "/branches/{branch}/protection", self._protect, 200),
            ("GET", REPO + "/pulls", self._list_pulls, 200),
            ("POST", REPO + "/pulls", self._create_pull, 201),
            ("GET", PULL, lambda request, _: self._shown(*self._pull(request)), 200),
            ("PATCH", PULL, self._update_pull, 200),
            ("PUT", PULL + "/merge", self._merge, 200),
            ("GET", PULL + "/reviews", self._reviews, 200),
            ("GET", PULL + "/comments", self._line_comments, 200),
            ("GET", REPO + "/issues/{issue_number}/comments", self._issue_comments, 200),
            ("GET", REPO + "/collaborators/{username}/permission", self._permission, 200),
            ("GET", REPO + "/issues", self._list_issues, 200),
            ("GET", REPO + "/issues/{issue_number}", self._issue, 200),
        ]

    def limit(self):
        headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(math.ceil(self.limited_until))}
        return Refused(403, {"message": "API rate limit exceeded for user ID 1."}, **headers)

    def checked(self, request, sent, status, answer):
        if file := os.environ.get("GITHUB_API_DESCRIPTION"):
            path = request.match_info.route.resource.canonical.removeprefix(self.prefix)
            # These can come from any operation, and are described once, in prose.
            general = status in (401, 502) or "rate limit" in str(answer)
            openapi.check(
                file, request.method, path, request.query, sent, None if general else status, answer
            )

    def _repo(self, request):
        return self.get(self.repositories, "{owner}/{repo}".format(**request.match_info))

    def _pull(self, request, name="pull_number"):
        repo = self._repo(request)
        return repo, self.get(repo.pulls, int(request.match_info[name]))

    def _described(self, repo):
        merging = {"allow_merge_commit": repo.merge_commits, "allow_squash_merge": True}
        return {"full_name": repo.name, "owner": _user(repo.name.partition("/")[0]), **merging}

    def _create(self, request, sent):
        owner = request.match_info.get("org", OWNER)
        if request.match_info.get("org", ORGANIZATION) != ORGANIZATION:
            raise Refused(
                403, {"message": "You need admin access to the organization before adding a repository."}
            )
        if (name := f"{owner}/{sent['name']}") in self.repositories:
            raise _invalid("Repository", "name already exists on this account")
        return self._described(self.add(name, public=not sent.get("private")))

    def _branch(self, request, _):
        repo, branch = self._repo(request), request.match_info["branch"]
        if not repo.tip(branch):
            raise Refused(404, {"message": "Branch not found"})
        return {"name": branch, "protected": branch in repo.protected}

    def _protect(self, request, sent):
        self._branch(request, sent)
        if not self.may_protect:
            raise Refused(
                403,
                {"message": "Upgrade to GitHub Pro or make this repository public to enable this feature."},
            )
        needed = {"required_status_checks", "enforce_admins", "required_pull_request_reviews", "restrictions"}
        if needed - sent.keys():
            raise Refused(422, {"message": "Invalid request."})
        self._repo(request).protect(request.match_info["branch"])
        return {"enforce_admins": {"enabled": sent["enforce_admins"]}}

    def _shown(self, repo, pull):
        return {
            "number": pull.number,
            "html_url": f"{self.url}/{repo.name}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": AT if pull.state == "merged" else None,
            "head": {"ref": pull.branch, "sha": repo.head_of(pull)},
            "base": {"ref": pull.target},
            "body": pull.body or None,
        }

    def _list_pulls(self, request, _):
        repo = self._repo(request)
        found = repo.open_from(request.query["head"].partition(":")[2])
        return self.page(request, [self._shown(repo, pull) for pull in found])

    def _create_pull(self, request, sent):
        repo = self._repo(request)
        if repo.open_from(sent["head"]):
            raise _invalid("PullRequest", f"A pull request already exists for {OWNER}:{sent['head']}.")
        if not repo.git("rev-list", f"{sent['base']}..{sent['head']}"):
            raise _invalid("PullRequest", f"No commits between {sent['base']} and {sent['head']}")
        number = max([0, *repo.pulls, *repo.issues]) + 1
        repo.pulls[number] = Pull(number, sent["head"], sent["base"], sent["title"], sent["body"])
        return self._shown(repo, repo.pulls[number])

    def _update_pull(self, request, sent):
        repo, pull = self._pull(request)
        pull.body = sent.get("body", pull.body)
        if sent.get("state") == "closed":
            pull.head, pull.state = repo.head_of(pull), "closed"
        return self._shown(repo, pull)

    def _merge(self, request, sent):
        repo, pull = self._pull(request)
        if sent.get("merge_method", "merge") == "merge" and not repo.merge_commits:
            raise Refused(405, {"message": "Merge commits are not allowed on this repository."})
        if pull.state != "open" or not self.may_merge:
            raise Refused(405, {"message": "Pull Request is not mergeable"})
        if repo.rechecking:
            repo.rechecking = False
            raise Refused(405, {"message": "Base branch was modified. Review and try the merge again."})
        if sent.get("sha", repo.head_of(pull)) != repo.head_of(pull):
            raise Refused(409, {"message": "Head branch was modified. Review and try the merge again."})
        repo.merge(pull, squash=sent.get("merge_method") == "squash")
        return {"sha": repo.tip(pull.target), "merged": True, "message": "Pull Request successfully merged"}

    def _written(self, comment):
        return {"id": comment["id"], "user": _user(comment["author"]), "body": comment["text"]}

    def _reviews(self, request, _):
        found = [each for each in self._pull(request)[1].comments if "review" in each]
        return self.page(
            request, [self._written(each) | {"state": each["review"], "submitted_at": AT} for each in found]
        )

    def _line_comments(self, request, _):
        found = [
            self._written(each)
            | {"created_at": AT, "path": each["path"], "line": each["line"], "pull_request_review_id": None}
            for each in self._pull(request)[1].comments
            if "path" in each
        ]
        return self.page(request, found)

    def _issue_comments(self, request, _):
        found = [
            each
            for each in self._pull(request, "issue_number")[1].comments
            if not {"path", "review"} & each.keys()
        ]
        return self.page(request, [self._written(each) | {"created_at": AT} for each in found])

    def _permission(self, request, _):
        login = request.match_info["username"]
        writes = login in (*WRITERS, self.bot)
        return {"permission": "write" if writes else "read" if login in READERS else "none"}

    def _all_issues(self, repo):
        """To this API, each pull request is an issue too."""
        found = {
            number: {
                "title": each["title"],
                "body": each["body"],
                "labels": each["labels"],
                "state": "open" if each["open"] else "closed",
            }
            for number, each in repo.issues.items()
        }
        for number, pull in repo.pulls.items():
            shown = self._shown(repo, pull)
            link = {"html_url": shown["html_url"]}
            found[number] = {"title": pull.title, "labels": [], "state": shown["state"], "pull_request": link}
        return {number: found[number] | {"number": number} for number in sorted(found)}

    def _list_issues(self, request, _):
        labels = set(filter(None, request.query.get("labels", "").split(",")))
        every = self._all_issues(self._repo(request)).values()
        found = [
            each
            for each in every
            if each["state"] == request.query.get("state", "open") and labels <= set(each["labels"])
        ]
        return self.page(request, found if request.query.get("direction") == "asc" else found[::-1])

    def _issue(self, request, _):
        return self.get(self._all_issues(self._repo(request)), int(request.match_info["issue_number"]))
