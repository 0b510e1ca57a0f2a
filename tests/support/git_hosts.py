"""What the GitHub and GitLab fakes share: their state, and real repositories behind git's HTTP back end."""

import base64
import hashlib
import itertools
import os
import secrets
import subprocess
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import TestServer

from support.repositories import Repository

OWNER = "ana"
# What each account may do in every repository. Anyone else is no member.
WRITERS, READERS = (OWNER, "wes"), ("rae",)
_HEADERS = web.RequestKey("headers", dict)
_HOOK = """#!/bin/sh
while read old new ref; do
    ! grep -qx "${ref#refs/heads/}" protected 2>/dev/null || { echo "$ref is protected" >&2; exit 1; }
done
"""


class Refused(Exception):
    def __init__(self, status, body, **headers):
        self.status, self.body, self.headers = status, body, headers


@dataclass
class Pull:
    number: int
    branch: str
    target: str
    title: str
    body: str
    state: str = "open"
    # Fixed once it is no longer open.
    head: str = ""
    # Each has an id, an author, a text, and perhaps a path with a line, or a review's state.
    comments: list = field(default_factory=list)


@dataclass
class Hosted(Repository):
    name: str = ""
    public: bool = False
    pulls: dict = field(default_factory=dict)
    # Each has a title, a body, labels and `open`.
    issues: dict = field(default_factory=dict)
    merge_commits: bool = True
    # A merge has moved a branch, and no other is allowed until the host has looked for conflicts again.
    rechecking: bool = False

    @property
    def protected(self):
        file = self.path / "protected"
        return file.read_text().split() if file.exists() else []

    def protect(self, branch):
        (self.path / "protected").write_text("\n".join([*self.protected, branch]))

    def tip(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def head_of(self, pull):
        return pull.head or self.tip(pull.branch)

    def open_from(self, branch):
        return [pull for pull in self.pulls.values() if (pull.branch, pull.state) == (branch, "open")]

    def merge(self, pull, *, squash=False):
        """As the site's button does."""
        self.rechecking = True
        pull.head, pull.state = self.head_of(pull), "merged"
        tree = self.git("merge-tree", "--write-tree", pull.target, pull.head)
        parents = ["-p", pull.target, *([] if squash else ["-p", pull.head])]
        self.git(
            "update-ref", f"refs/heads/{pull.target}", self.git("commit-tree", *parents, "-m", "Merge", tree)
        )


async def serve_git(request, root, path):
    variables = {
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "PATH_INFO": path,
        "QUERY_STRING": request.query_string,
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.content_type,
    }
    answer = subprocess.check_output(
        ["git", "http-backend"], input=await request.read(), env=os.environ | variables
    )
    head, _, body = answer.partition(b"\r\n\r\n")
    return web.Response(body=body, headers=dict(line.split(": ") for line in head.decode().splitlines()))


class FakeHost:
    """A subclass gives `kind`, `prefix`, `routes`, `unauthorized`, `not_found` and `limit`."""

    default_page_size = 30

    def __init__(self, folder):
        self.folder = folder
        self.token = f"token-{secrets.token_hex(12)}"
        self.repositories = {}
        self.ids = itertools.count(1)
        # Each API request's method, path and status.
        self.calls = []
        self.limited_until = 0
        # Whether the account's plan includes protection, and whether a reviewer is still awaited.
        self.may_protect, self.may_merge = True, True
        # Takes a request before it is served. It may raise `Refused`, or do what another client might.
        self.before = lambda request: None

    def add(self, name, source=None, public=False):
        path = self.folder / f"{name}.git"
        path.mkdir(parents=True)
        made = self.repositories[name] = Hosted(path, name, public)
        made.git("init", "--bare", "--initial-branch=main")
        made.git("config", "http.receivepack", "true")
        if source:
            source.git("push", str(path), "main")
        (path / "hooks" / "pre-receive").write_text(_HOOK)
        (path / "hooks" / "pre-receive").chmod(0o755)
        return made

    def comment(self, pull, author, text, **more):
        pull.comments.append({"id": next(self.ids), "author": author, "text": text, **more})

    def get(self, held, key):
        if key not in held:
            raise Refused(404, self.not_found)
        return held[key]

    def page(self, request, items):
        size = min(int(request.query.get("per_page", self.default_page_size)), 100)
        number = int(request.query.get("page", 1))
        if number * size < len(items):
            request[_HEADERS]["Link"] = f'<{request.url.update_query(page=number + 1)}>; rel="next"'
        return items[(number - 1) * size : number * size]

    def checked(self, request, sent, status, answer):
        """For a subclass that can compare an exchange with its host's description."""

    def _endpoint(self, handler, success):
        async def serve(request):
            request[_HEADERS] = headers = {}
            sent = await request.json() if request.can_read_body else {}
            try:
                if request.headers.get("Authorization") != f"Bearer {self.token}":
                    raise Refused(401, self.unauthorized)
                if time.time() < self.limited_until:
                    raise self.limit()
                self.before(request)
                status, answer = success, handler(request, sent)
            except Refused as refused:
                status, answer, headers = refused.status, refused.body, refused.headers
            self.checked(request, sent, status, answer)
            response = web.json_response(answer, status=status, headers=headers)
            if request.method == "GET" and status == 200:
                response.headers["ETag"] = f'W/"{hashlib.sha256(response.body).hexdigest()}"'
                if request.headers.get("If-None-Match") == response.headers["ETag"]:
                    response = web.Response(status=304)
            self.calls.append((request.method, request.raw_path.partition("?")[0], response.status))
            return response

        return serve

    async def _git(self, request):
        name, rest = request.match_info["name"], request.match_info["rest"]
        if not name.endswith(".git") and self.kind == "GITLAB":
            raise web.HTTPMovedPermanently(f"/{name}.git/{rest}?{request.query_string}")
        offered = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if offered.partition(b":")[2] != self.token.encode():
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        if (name := name.removesuffix(".git")) not in self.repositories:
            return web.Response(status=404, text="Repository not found.")
        return await serve_git(request, self.folder, f"/{name}.git/{rest}")

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        for method, path, handler, success in self.routes():
            app.router.add_route(method, self.prefix + path, self._endpoint(handler, success))
        app.router.add_route("*", "/{name:.+}/{rest:info/refs|git-upload-pack|git-receive-pack}", self._git)
        async with TestServer(app) as server:
            self.url = str(server.make_url("")).rstrip("/")
            yield self
