"""A server that speaks GitHub's and GitLab's OAuth, and refuses what they refuse."""

import base64
import hashlib
import secrets
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from yarl import URL

from tallyworks.core.names import new_id

PATHS = {
    "github": ("/login/oauth/authorize", "/login/oauth/access_token", "/api/v3/user", "login"),
    "gitlab": ("/oauth/authorize", "/oauth/token", "/api/v4/user", "username"),
}


class Host:
    def __init__(self, name):
        self.name = name
        self.user = {"id": secrets.randbelow(10**9), PATHS[name][3]: f"u{new_id()}"}
        self.codes, self.tokens = {}, {}

    async def authorize(self, request):
        asked = request.query
        assert (asked["client_id"], asked["response_type"], asked["code_challenge_method"]) == (
            "id",
            "code",
            "S256",
        )
        code = secrets.token_hex()
        self.codes[code] = (asked["redirect_uri"], asked["code_challenge"])
        raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"]))

    async def token(self, request):
        form = await request.post()
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(
            b"="
        )
        granted = self.codes.pop(form["code"], None) == (form["redirect_uri"], challenge.decode())
        if not granted or form["client_secret"] != "secret" or form["grant_type"] != "authorization_code":
            return web.json_response({"error": "invalid_grant"}, status=200 if self.name == "github" else 400)
        self.tokens[token := secrets.token_hex()] = self.user
        if self.name == "github" and request.headers["Accept"] != "application/json":
            return web.Response(text=f"access_token={token}")
        return web.json_response({"access_token": token, "token_type": "bearer"})

    async def me(self, request):
        user = self.tokens.get(request.headers["Authorization"].removeprefix("Bearer "))
        return web.json_response(user or {}, status=200 if user else 401)


@asynccontextmanager
async def registered(name, monkeypatch):
    """The host, with the settings that enable it."""
    host, app = Host(name), web.Application()
    authorize, token, user, _ = PATHS[host.name]
    app.add_routes([web.get(authorize, host.authorize), web.post(token, host.token), web.get(user, host.me)])
    async with Server(app) as server:
        for setting, value in {
            "URL": str(server.make_url("")),
            "CLIENT_ID": "id",
            "CLIENT_SECRET": "secret",
        }.items():
            monkeypatch.setenv(f"TALLYWORKS_{host.name.upper()}_{setting}", value)
        yield host
