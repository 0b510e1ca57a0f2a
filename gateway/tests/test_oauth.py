"""Signing in through GitHub and GitLab."""

import aiohttp
import pytest
from yarl import URL

from support.gateway import start_gateway
from support.oauth import PATHS, registered
from tallyworks.cli.output import Problem


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_gateway(stack)


@pytest.fixture(params=PATHS)
async def host(request, monkeypatch):
    async with registered(request.param, monkeypatch) as serving:
        yield serving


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
        assert (await tab.get(f"{begin}?link=yes")).url.path == "/workspace/settings/account"
    async with browser() as tab:
        await tab.get(begin)
        assert (await me(tab, gateway))["name"] == name

        (linked,) = await person.ask("{ linkedUsers { host subject name } }")
        assert linked.pop("name") == name
        unlink = "mutation($host: String!, $subject: String!) { unlinkUser(host: $host, subject: $subject) }"
        assert not await (await gateway.person()).ask(unlink, **linked)
        with pytest.raises(Problem, match="Set a password first"):
            await person.ask(unlink, **linked)
        await person.ask('mutation { setPassword(password: "a long enough password") }')
        assert await person.ask(unlink, **linked)
        assert (await tab.get(begin)).status == 403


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
