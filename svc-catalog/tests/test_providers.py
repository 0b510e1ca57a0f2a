import asyncio
from ipaddress import ip_network

import pytest
from pydantic import SecretStr

from support.catalog import NOWHERE, code, entry, refusal
from tallyworks.catalog import keys, providers
from tallyworks.core.names import new_id
from tallyworks.core.sealing import Vault
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, ORIGIN_POLICY, Actor

OPENAI = "https://api.openai.com/v1"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({}, {"limit_name": pb.LIMIT_NAME_BOTH, "cache_marks": False, "needs_key": False, "routes": False}),
        ({"limit_name": pb.LIMIT_NAME_MAX_TOKENS}, {"limit_name": pb.LIMIT_NAME_MAX_TOKENS}),
        ({"dialect": pb.DIALECT_ANTHROPIC}, {"cache_marks": True, "embeds": False}),
        ({"url": f"{OPENAI}/"}, {"limit_name": pb.LIMIT_NAME_MAX_COMPLETION_TOKENS, "built_in": False}),
        (
            {"name": "openai", "url": OPENAI},
            {"built_in": True, "dialect": pb.DIALECT_OPENAI, "needs_key": True},
        ),
        ({"name": "openai"}, {"built_in": False, "key_variables": [], "default_model": ""}),
        ({"proxy_for": "openrouter"}, {"routes": True, "reports_cost": True, "needs_key": False}),
        ({"name": "openrouter", "proxy_for": "openrouter"}, {"built_in": False, "key_variables": []}),
    ],
)
def test_a_provider_by_url_gets_what_is_known_of_its_server(scope, typed, expected):
    fields = {"name": "own", "dialect": pb.DIALECT_OPENAI, "url": NOWHERE} | typed
    provider = providers.completed(providers.typed(rpc.SaveProviderRequest(scope=scope, **fields)))
    assert {name: getattr(provider, name) for name in expected} == expected


@pytest.mark.parametrize(
    "typed",
    [
        {"name": "a/b"},
        {"name": ""},
        {"url": "localhost:8080"},
        {"url": "file:///models"},
        {"url": "http://host:port/v1"},
        {"url": "http://user:secret@host/v1"},
        {"url": "http://host/v1?key=secret"},
        {"dialect": pb.DIALECT_LOCAL},
        {"proxy_for": "nobody"},
    ],
)
async def test_a_malformed_provider_is_refused(workspace, typed):
    found, message = await refusal(workspace.provider(**typed))
    assert found == "invalid"
    assert "secret" not in message


async def test_a_provider_belongs_to_its_workspace(workspace):
    await workspace.provider()
    await workspace.add("own/model")
    assert not (await workspace.resolve("own/model")).HasField("key")
    assert await code(workspace.other().resolve("own/model")) == "unknown_model"
    assert await code(workspace.other().add("own/model")) == "not_found"


async def test_a_key_does_not_follow_its_provider_to_another_url(workspace):
    await workspace.provider()
    await workspace.key("own", "secret")
    await workspace.add("own/model")
    await workspace.provider()
    assert workspace.vault.open((await workspace.resolve("own/model")).key, NOWHERE) == "secret"
    await workspace.provider(url=f"{NOWHERE}/elsewhere")
    assert not (await workspace.resolve("own/model")).HasField("key")
    await workspace.provider()
    assert not (await workspace.ListKeys()).keys


async def test_taking_a_built_in_name_hides_its_key_and_models_until_it_is_given_back(workspace):
    await workspace.key("ollama", "for-the-built-in")
    await workspace.add("ollama/model")
    await workspace.provider("ollama")
    assert not await workspace.models(provider="ollama")
    assert not (await workspace.add("ollama/model")).HasField("price")
    assert not (await workspace.resolve("ollama/model")).HasField("key")
    await workspace.RemoveProvider(name="ollama")
    assert (await workspace.resolve("ollama/model")).HasField("key")
    assert await code(workspace.RemoveProvider(name="ollama")) == "invalid"


async def test_agents_spend_the_creators_key_and_people_their_own(workspace):
    await workspace.provider()
    await workspace.add("own/model")
    await workspace.key("own", "creator")
    member = workspace.at(actor=Actor(id=new_id()))
    agent = member.at(actor=Actor(kind=ACTOR_KIND_AGENT))

    async def spent(caller):
        resolution = await caller.resolve("own/model")
        return workspace.vault.open(resolution.key, NOWHERE), resolution.key_owner_id

    assert await spent(member) == ("creator", workspace.scope.payer_id)
    await member.key("own", "member")
    assert await spent(member) == ("member", member.scope.actor.id)
    assert await spent(agent) == ("creator", workspace.scope.payer_id)


async def test_a_key_keeps_its_id_until_its_secret_changes_and_is_never_shown(workspace):
    ids = []
    for secret in ("first", "first", "second"):
        await workspace.key("groq", secret)
        (key,) = (await workspace.ListKeys()).keys
        assert not key.HasField("sealed")
        ids.append(key.id)
    assert ids[0] == ids[1] != ids[2]
    await workspace.DeleteKey(provider="groq")
    assert await code(workspace.DeleteKey(provider="groq")) == "not_found"


@pytest.mark.parametrize("secret", ["", "two\nlines", "“quoted”", "x" * 5000], ids=range(4))
async def test_a_key_that_fits_no_header_is_refused(workspace, secret):
    assert await code(workspace.key("groq", secret)) == "invalid"


async def test_a_key_is_tested_only_where_the_answer_depends_on_it(workspace, lists):
    await workspace.provider(url=lists.url, proxy_for="openrouter")
    assert await code(workspace.TestKey(provider="own")) == "no_key"
    await workspace.key("own", "sk-right")
    lists.answer = lambda request: {} if request.headers.get("Authorization") == "Bearer sk-right" else 401
    await workspace.TestKey(provider="own")
    assert {request.path for request in lists.requests} == {"/key"}

    await workspace.key("own", "sk-wrong")
    found, message = await refusal(workspace.TestKey(provider="own"))
    assert found == "key_rejected"
    assert "sk-wrong" not in message
    lists.offer(entry("public"))
    assert await code(workspace.TestKey(provider="own")) == "not_supported"


@pytest.mark.parametrize("path", ["/api/v3/user", "/api/v4/user", "/api/v1/user"])
async def test_a_git_hosts_token_is_tested_at_whichever_api_it_has(workspace, lists, path):
    async def tried(token):
        await workspace.SaveKey(provider=lists.url, key=workspace.vault.seal(token, lists.url))
        await workspace.TestKey(provider=lists.url)

    statuses = {"Bearer right": {}, "Bearer git-only": 403}
    lists.answer = lambda request: (
        statuses.get(request.headers.get("Authorization"), 401) if request.path == path else 404
    )
    await tried("right")
    assert await code(tried("wrong")) == "key_rejected"
    assert await code(tried("git-only")) == "not_supported"
    lists.answer = {}
    assert await code(tried("wrong")) == "not_supported"


async def test_rewrapping_lets_the_previous_master_key_go(stack, workspace):
    def vault(current, previous=None):
        return Vault(
            stack.settings.model_copy(update={"master_key": current, "previous_master_key": previous})
        )

    await workspace.key("groq", "secret")
    db, old, new = stack.runtimes["catalog"].db, stack.settings.master_key, SecretStr(new_id())
    total = len(await keys.keys.all(db))
    assert (await keys.rewrap(db, vault(new))).unreadable == total
    assert (await keys.rewrap(db, vault(new, old))).rewrapped == total
    key = await keys.keys.get(db, keys.keys.c.owner_id == workspace.scope.actor.id)
    assert vault(new).open(key.sealed, key.url) == "secret"
    await keys.rewrap(db, vault(old, new))


async def test_a_change_is_announced(stack, workspace):
    heard = asyncio.Queue()
    await stack.runtimes["catalog"].bus.listen(pb.CatalogChanged, heard.put_nowait)
    await workspace.provider()
    async with asyncio.timeout(10):
        while (event := await heard.get()).workspace_id != workspace.scope.workspace_id:
            pass
    assert event == pb.CatalogChanged(workspace_id=workspace.scope.workspace_id)


async def test_a_private_address_is_refused_when_saved_and_when_connected_to(
    stack, workspace, lists, monkeypatch
):
    await workspace.provider(url=lists.url)
    lists.offer(entry("model"))
    monkeypatch.setattr(stack.settings, "local", False)
    for url in (lists.url, lists.url.replace("127.0.0.1", "localhost")):
        found, message = await refusal(workspace.provider("new", url))
        assert found == "forbidden"
        assert "TALLYWORKS_ALLOWED_NETWORKS" in message
    failure = (await workspace.sync("own")).failure
    assert (failure.origin, failure.reason) == (ORIGIN_POLICY, message)
    assert not lists.requests

    monkeypatch.setattr(stack.settings, "allowed_networks", [ip_network("127.0.0.1")])
    await workspace.provider("new", lists.url)
    assert (await workspace.sync("new")).found == 1
