import pytest

from support.catalog import code, entry, price, refusal
from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import Page

SONNET = "anthropic/claude-sonnet-4-5"


def named(model_id, **facts):
    provider, _, name = model_id.partition("/")
    return pb.Model(provider=provider, name=name, **facts)


async def test_every_packaged_model_is_priced_and_every_default_has_tools(workspace):
    found = await workspace.models()
    for name, built_in in BUILT_INS.items():
        for model in (found[f"{name}/{each}"] for each in built_in.models):
            assert built_in.priced_by_list or (model.HasField("price") and model.context_tokens)
            assert not model.active
        if built_in.provider.default_model:
            assert found[f"{name}/{built_in.provider.default_model}"].abilities.tools


async def test_the_library_prices_a_typed_model_only_at_a_built_in_provider(workspace):
    model = await workspace.add(SONNET)
    assert (model.price.rates.input_micros, model.price_source) == (3_000_000, pb.PRICE_SOURCE_LIBRARY)
    await workspace.provider("anthropic", dialect=pb.DIALECT_ANTHROPIC)
    assert not (await workspace.add(SONNET)).HasField("price")


async def test_what_one_workspace_types_no_other_sees(workspace):
    other = workspace.other()
    await workspace.add("groq/private-name", price=price(1, 2))
    await workspace.add(SONNET, price=price(0, 0), context_tokens=5)
    assert not await other.models(search="private-name")
    assert await code(other.SwitchModels(ids=["groq/private-name"], active=True)) == "unknown_model"
    model = await other.add(SONNET)
    assert (model.price_source, model.context_tokens) == (pb.PRICE_SOURCE_LIBRARY, 200_000)
    assert [one.source for one in (await other.ListPriceChanges(model=SONNET)).changes] == [
        model.price_source
    ]


async def test_a_typed_price_replaces_every_rate_and_tier_until_it_is_cleared(workspace):
    listed = (await workspace.add(SONNET)).price
    assert listed.tiers
    for _ in range(2):
        assert (await workspace.add(SONNET, price=price(1, 0))).price == price(1, 0)
    assert (await workspace.add(SONNET, max_output_tokens=9)).price == price(1, 0)
    assert (await workspace.UpdateModel(model=named(SONNET), clear_price=True)).price == listed
    changes = (await workspace.ListPriceChanges(model=SONNET)).changes
    assert [(one.old_price, one.new_price, one.source) for one in changes] == [
        (pb.Price(), listed, pb.PRICE_SOURCE_LIBRARY),
        (listed, price(1, 0), pb.PRICE_SOURCE_TYPED),
        (price(1, 0), listed, pb.PRICE_SOURCE_LIBRARY),
    ]


async def test_a_batch_with_an_alias_or_an_unknown_id_is_refused_whole(workspace, lists):
    lists.offer(entry("fixed"), entry("~latest"))
    for name, proxy_for in (("hub", "openrouter"), ("plain", "")):
        await workspace.provider(name, lists.url, proxy_for=proxy_for)
        await workspace.sync(name)
    assert (await workspace.models())["hub/~latest"].moving_alias
    for offender, expected in (("hub/~latest", "moving_alias"), ("hub/absent", "unknown_model")):
        found, message = await refusal(workspace.SwitchModels(ids=["hub/fixed", offender], active=True))
        assert (found, offender in message, "hub/fixed" in message) == (expected, True, False)
    assert await code(workspace.add("hub/~latest")) == "moving_alias"
    assert not await workspace.models(active_only=True)
    await workspace.SwitchModels(ids=["plain/~latest"], active=True)
    assert list(await workspace.models(active_only=True)) == ["plain/~latest"]


async def test_switching_off_keeps_who_and_when_and_stops_calls_by_name(workspace):
    await workspace.provider()
    added = await workspace.add("own/model")
    (off,) = (await workspace.SwitchModels(ids=["own/model"], active=False)).models
    assert off.switched_by == workspace.scope.actor.id
    assert off.switched_at.ToNanoseconds() > added.switched_at.ToNanoseconds()
    assert await code(workspace.resolve("own/model")) == "model_not_active"


async def test_uses_replace_each_other_and_switch_nothing(workspace):
    model = named("deepseek/deepseek-flash")
    await workspace.UpdateModel(model=model, uses=rpc.Uses(uses=[pb.MODEL_USE_CODE, pb.MODEL_USE_IMAGE]))
    tagged = await workspace.UpdateModel(model=model, uses=rpc.Uses(uses=[pb.MODEL_USE_ANALYSIS] * 2))
    assert (tagged.uses, tagged.active) == ([pb.MODEL_USE_ANALYSIS], False)
    assert list(await workspace.models(use=pb.MODEL_USE_ANALYSIS)) == ["deepseek/deepseek-flash"]
    assert not await workspace.models(use=pb.MODEL_USE_CODE)
    assert await code(workspace.UpdateModel(model=model, uses=rpc.Uses(uses=[99]))) == "invalid"


async def test_abilities_filter_only_positively_and_pages_miss_nothing(workspace):
    await workspace.provider()
    for name in ("a", "B", "c_", "d%"):
        await workspace.add(f"own/{name}", abilities=pb.Abilities(reasoning=name != "a"))
    assert len(await workspace.models(provider="own", abilities=pb.Abilities(reasoning=False))) == 4
    assert list(await workspace.models(search="D%")) == ["own/d%"]
    filters = {"provider": "own", "abilities": pb.Abilities(reasoning=True)}
    first = await workspace.ListModels(page=Page(size=2), **filters)
    second = await workspace.ListModels(page=Page(size=2, after=first.next_cursor), **filters)
    assert [one.name for one in (*first.models, *second.models)] == ["B", "c_", "d%"]
    assert not second.next_cursor


async def test_a_filter_finds_models_far_down_a_long_list(workspace, lists):
    lists.offer(*(entry(f"m{number:03}", tools=number % 201 == 0) for number in range(450)))
    await workspace.provider(url=lists.url)
    await workspace.sync("own")
    found = await workspace.models(provider="own", abilities=pb.Abilities(tools=True))
    assert list(found) == ["own/m000", "own/m201", "own/m402"]


@pytest.mark.parametrize("name", ["", " padded", "two\nlines", "x" * 241], ids=range(4))
async def test_a_malformed_name_is_refused(workspace, name):
    assert await code(workspace.add(f"ollama/{name}")) == "invalid"
