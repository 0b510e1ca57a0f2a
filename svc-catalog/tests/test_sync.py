import json
from pathlib import Path

import pytest
from aiohttp import web

from support.catalog import entry, price
from tallyworks.catalog import remote
from tallyworks.scripted import Model, ScriptedProvider
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"
DIALECTS = {"openai": pb.DIALECT_OPENAI, "anthropic": pb.DIALECT_ANTHROPIC, "ollama": pb.DIALECT_OLLAMA}


def recorded_lists():
    index = RECORDINGS / "index.json"
    recordings = json.loads(index.read_text())["recordings"] if index.exists() else []
    return [pytest.param(each, id=each["file"]) for each in recordings if each["kind"] == "models"]


def counts(line):
    return line.found, line.added, line.returned, line.made_unavailable


@pytest.mark.parametrize("recording", recorded_lists())
async def test_a_recorded_list_is_read_as_its_index_says(workspace, lists, recording):
    lists.answer = (RECORDINGS / recording["file"]).read_bytes()
    await workspace.provider(
        "own", lists.url, DIALECTS[recording["dialect"]], proxy_for=recording["provider"]
    )
    expected = recording["expected"]
    assert (await workspace.sync("own")).found == expected["model_count"]
    found = (await workspace.models(provider="own")).values()
    assert {one.name for one in found if one.price_varies} == set(expected.get("negative_price_ids", ()))
    assert {one.name for one in found if one.moving_alias} == set(expected.get("alias_ids", ()))
    assert all(one.alias_target for one in found if one.moving_alias)
    priced = recording["dialect"] == "openai"
    assert all(one.HasField("price") == (priced and not one.price_varies) for one in found)
    assert all(one.context_tokens for one in found) == (recording["dialect"] != "ollama")


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_each_dialects_list_is_asked_for_as_its_server_expects(workspace, dialect):
    async with ScriptedProvider(lambda request: "", models={"one": Model(), "two": Model()}) as server:
        await workspace.provider("own", server.url(dialect), DIALECTS[dialect])
        await workspace.key("own", server.key)
        assert counts(await workspace.sync("own")) == (2, 2, 0, 0)
    if dialect == "ollama":
        model = (await workspace.models())["own/one"]
        assert model.abilities.tools
        assert model.context_tokens


async def test_models_arrive_off_vanish_and_return_with_their_curation(workspace, lists):
    await workspace.provider(url=lists.url)
    await workspace.add("own/typed")
    lists.offer(entry("kept"), entry("flaky"))
    assert counts(await workspace.sync("own")) == (2, 2, 0, 0)
    assert list(await workspace.models(active_only=True)) == ["own/typed"]
    await workspace.SwitchModels(ids=["own/flaky"], active=True)

    lists.offer(entry("kept"))
    assert counts(await workspace.sync("own")) == (1, 0, 0, 1)
    assert counts(await workspace.sync("own")) == (1, 0, 0, 0)
    gone = (await workspace.models())["own/flaky"]
    assert gone.unavailable
    assert gone.active
    assert list(await workspace.models(active_only=True)) == ["own/typed"]

    lists.offer(entry("kept"), {"id": "flaky"})
    assert counts(await workspace.sync("own")) == (2, 0, 1, 0)
    back = (await workspace.models(active_only=True))["own/flaky"]
    assert (back.abilities.tools, back.price) == (True, price(1, 2))


async def test_a_typed_price_beats_the_lists_which_beats_the_librarys(workspace, lists, monkeypatch):
    lists.stand_in_for("groq", monkeypatch)
    name, model_id = "openai/gpt-oss-20b", "groq/openai/gpt-oss-20b"
    other = workspace.other()
    await workspace.key("groq", "secret")

    async def after(listed):
        lists.offer(listed, entry("ft:someones-own"))
        await workspace.sync("groq")
        return [(await each.models())[model_id] for each in (workspace, other)]

    assert (await after({"id": name}))[1].price_source == pb.PRICE_SOURCE_LIBRARY
    assert not await other.models(search="ft:")
    await workspace.add(model_id, price=price(7, 7))
    for listed in (entry(name), entry(name), {"id": name}):
        assert [one.price for one in await after(listed)] == [price(7, 7), price(1, 2)]
    varying = (await after(entry(name, "-1", "-1")))[1]
    assert (varying.price_varies, varying.HasField("price")) == (True, False)
    sources = [one.source for one in (await other.ListPriceChanges(model=model_id)).changes]
    assert sources == [pb.PRICE_SOURCE_LIBRARY, pb.PRICE_SOURCE_PROVIDER, pb.PRICE_SOURCE_PROVIDER]


@pytest.mark.parametrize(
    ("more", "query"),
    [
        ({"has_more": True, "last_id": "first"}, {"after_id": "first"}),
        ({"links": {"next": "/elsewhere?offset=1&limit=1"}}, {"offset": "1", "limit": "1"}),
    ],
)
async def test_every_page_is_read_from_the_providers_own_address(workspace, lists, more, query):
    lists.answer = lambda request: (
        {"data": [entry("last")]} if request.query else {"data": [entry("first")]} | more
    )
    await workspace.provider(url=lists.url)
    assert (await workspace.sync("own")).found == 2
    assert [(one.path, dict(one.query)) for one in lists.requests] == [("/models", {}), ("/models", query)]


FAILURES = {
    "status": 500,
    "rejected": 401,
    "html": b"<html>",
    "not a list": {"data": {"error": "no"}},
    "empty": {"data": []},
    "too large": b" " * 200_000 + b'{"data": [{"id": "new"}]}',
    "redirect": lambda request: web.Response(status=307, headers={"Location": "/moved"}),
    "endless": {"data": [entry("new")], "has_more": True, "last_id": "new"},
    "second page": lambda request: 500 if request.query else FAILURES["endless"],
}


@pytest.mark.parametrize("failure", FAILURES)
async def test_a_provider_that_fails_changes_nothing(workspace, lists, monkeypatch, failure):
    monkeypatch.setattr(remote, "MAX_PAGES", 5)
    monkeypatch.setattr(remote, "MAX_BYTES", 100_000)
    await workspace.provider(url=lists.url)
    await workspace.key("own", "sk-secret")
    lists.offer(entry("old"))
    await workspace.sync("own")
    before = await workspace.models(provider="own")
    lists.answer = FAILURES[failure]
    line = await workspace.sync("own")
    assert (line.skipped, line.failure.origin) == (pb.SYNC_SKIP_FAILED, common.ORIGIN_INFRA)
    assert "sk-secret" not in line.failure.reason
    assert await workspace.models(provider="own") == before
    assert {request.path for request in lists.requests} == {"/models"}


async def test_the_report_has_a_line_for_each_provider_and_one_failure_stops_no_other(workspace, lists):
    lists.answer = lambda request: {"data": [entry("model")]} if request.path == "/good/models" else 503
    for name in ("bad", "good"):
        await workspace.provider(name, f"{lists.url}/{name}")
    lines = {line.provider: line for line in (await workspace.SyncModels()).lines}
    assert lines.keys() == {one.name for one in (await workspace.ListProviders()).providers}
    assert lines["good"].found == 1
    assert [lines[name].skipped for name in ("bad", "openrouter", "gemini", "ollama")] == [
        pb.SYNC_SKIP_FAILED,
        pb.SYNC_SKIP_NO_KEY,
        pb.SYNC_SKIP_CANNOT_LIST,
        pb.SYNC_SKIP_NOT_USED,
    ]


async def test_the_operators_proxy_is_used(workspace, lists, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", lists.url)
    lists.offer(entry("model"))
    await workspace.provider(url="http://lists.invalid/v1")
    assert (await workspace.sync("own")).found == 1
    assert [request.host for request in lists.requests] == ["lists.invalid"]
