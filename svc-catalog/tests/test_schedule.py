import asyncio
from datetime import timedelta

import pytest

from support.catalog import entry, price
from tallyworks.catalog.facts import entries
from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.catalog.service import start
from tallyworks.catalog.sync import Syncer
from tallyworks.core.runtime import running

ALWAYS = timedelta(0)


@pytest.fixture
def syncer(stack, workspace, lists, monkeypatch):
    for name in list(BUILT_INS):
        lists.stand_in_for(name, monkeypatch)
    lists.offer(entry("model"))
    return Syncer(stack.runtimes["catalog"].db, stack.settings, workspace.vault)


async def test_one_replica_asks_and_only_providers_that_have_a_key_or_are_used(syncer, workspace, lists):
    await workspace.models()
    await workspace.provider("idle", f"{lists.url}/idle")
    await workspace.provider("used", f"{lists.url}/used")
    await workspace.add("used/model")
    await workspace.key("deepseek", "secret")
    await asyncio.gather(*(syncer.when_due(timedelta(hours=1)) for _ in range(3)))
    assert sorted(request.path for request in lists.requests) == ["/deepseek/models", "/used/models"]
    await workspace.RemoveProvider(name="used")


async def test_one_persons_dead_key_does_not_stop_the_shared_list(syncer, workspace, lists):
    await workspace.key("groq", "alive")
    await workspace.other().key("groq", "dead")
    lists.answer = lambda request: (
        {"data": [entry("new")]} if "alive" in request.headers["Authorization"] else 401
    )
    await syncer.when_due(ALWAYS)
    assert "groq/new" in await workspace.models()


async def test_library_prices_are_refreshed_where_there_is_no_list(syncer, workspace):
    model_id, current = (await workspace.models(provider="gemini")).popitem()
    stale = await entries.get(syncer.db, entries.c.id == model_id)
    stale.model.price.CopyFrom(price(9, 9))
    await entries.save(syncer.db, stale)
    await syncer.when_due(ALWAYS)
    last = (await workspace.ListPriceChanges(model=model_id)).changes[-1]
    assert (last.old_price, last.new_price) == (price(9, 9), current.price)


async def test_a_running_service_syncs_by_itself(stack, syncer, workspace, lists, monkeypatch):
    await workspace.provider(url=lists.url)
    await workspace.key("own", "secret")
    monkeypatch.setenv("TALLYWORKS_CATALOG_SYNC_HOURS", "0.00001")
    replica = stack.settings.model_copy(update={"listen_address": f"{stack.settings.catalog_address}2"})
    async with running("catalog", replica, start), asyncio.timeout(30):
        while not (found := await workspace.models(provider="own")):
            await asyncio.sleep(0.1)
    assert list(found) == ["own/model"]
