"""Signing in through a server that speaks GitHub's and GitLab's OAuth, and refuses what they refuse."""

import base64
import hashlib
import secrets

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from yarl import URL

from support.gateway import start_gateway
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


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_gateway(stack)


@pytest.fixture(params=PATHS)
async def host(request, monkeypatch):
    host, app = Host(request.param), web.Application()
    authorize, token, user, _ = PATHS[host.name]
    app.add_routes([web.get(authorize, host.authorize), web.post(token, host.token), web.get(user, host.me)])
    async with Server(app) as server:
        for name, value in {
            "URL": str(server.make_url("")),
            "CLIENT_ID": "id",
            "CLIENT_SECRET": "secret",
        }.items():
            monkeypatch.setenv(f"TALLYWORKS_{host.name.upper()}_{name}", value)
        yield host


def browser():
    return aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))


async def read(tab, url):
    return await (await tab.get(url)).text()


async def me(tab, gateway):
    answer = await tab.post(f"{gateway.url}/graphql", json={"query": "{ me { name role hasPassword } }"})
    return (await answer.json())["data"]["me"]


async def test_someone_joins_and_signs_in_again(gateway, host):
    link = await (await gateway.person()).ask("mutation { invite(role: VIEWER) }")
    begin = f"{gateway.url}/sign-in/{host.name}"
    async with browser() as tab:
        assert "Ask for an invitation" in await read(tab, begin)
        (offered,) = await gateway.caller("").ask("{ signInHosts { path } }")
        await tab.get(f"{gateway.url}{offered['path']}?invitation={URL(link).query['code']}")
        joined = await me(tab, gateway)
    host.user[PATHS[host.name][3]] = "renamed"
    async with browser() as tab:
        await tab.get(begin)
        assert await me(tab, gateway) == joined
    assert (joined["role"], joined["hasPassword"]) == ("VIEWER", False)


async def test_a_name_at_the_host_opens_no_account_until_it_is_linked(gateway, host):
    person = await gateway.person()
    host.user[PATHS[host.name][3]] = name = (await person.ask("{ me { name } }"))["name"]
    begin = f"{gateway.url}/sign-in/{host.name}"
    async with browser() as tab:
        assert (await tab.get(begin)).status == 403
        assert (await tab.get(f"{begin}?link=yes")).status == 401
        await tab.get(await person.ask("mutation { createSignInLink }"))
        await tab.get(f"{begin}?link=yes")
    async with browser() as tab:
        await tab.get(begin)
        assert (await me(tab, gateway))["name"] == name


@pytest.mark.parametrize("fault", ["another browser", "altered", "expired", "wrong code"])
async def test_a_callback_counts_only_whole_in_time_and_in_its_own_browser(gateway, host, fault, monkeypatch):
    if fault == "expired":
        monkeypatch.setattr(
            "tallyworks.gateway.oauth.time", type("Clock", (), {"time": iter([0, 601]).__next__})
        )
    code = URL(await (await gateway.person()).ask("mutation { invite(role: VIEWER) }")).query["code"]
    async with browser() as tab, browser() as other:
        url = f"{gateway.url}/sign-in/{host.name}?invitation={code}"
        for _ in range(2):
            url = URL((await tab.get(url, allow_redirects=False)).headers["Location"])
        if fault == "altered":
            url = url.update_query(state=url.query["state"][:90] + "AAAA" + url.query["state"][94:])
        if fault == "wrong code":
            url = url.update_query(code="guessed")
        assert (await (other if fault == "another browser" else tab).get(url)).status == 401


async def test_a_host_that_the_operator_has_not_enabled_is_not_there(gateway):
    assert (await gateway.http.get("/sign-in/github", allow_redirects=False)).status == 404
