"""Hubs, cache marks, rate limits, the network and embeddings."""

import asyncio
import itertools

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from support.metering import Project, eventually, system, user
from tallyworks.core.errors import Refusal
from tallyworks.metering.failures import Failure
from tallyworks.metering.upstream import Exchange, Route, Upstream
from tallyworks.scripted import Fault, Model, Raw, Reply
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

EMBEDS = catalog.Abilities(embedding=True)


@pytest.fixture(scope="module")
def tuning():
    return {"silence_s": 0.7, "deadline_s": 2, "attempts": 2}


@pytest.fixture
async def hub(project):
    return await project.open(proxy_for="openrouter")


async def test_a_hub_is_sent_its_ceiling_and_its_charge_is_the_cost(hub, provider):
    provider.script = lambda _: Reply("ok", cost_usd="0.0012341", host="Elsewhere")
    binding = rpc.BindModelRequest(
        scope=hub.scope,
        level=catalog.BINDING_LEVEL_PROJECT,
        model="acme/scripted",
        routing=catalog.ROUTING_LATENCY,
    )
    await hub.catalog.BindModel(binding)
    await hub.complete(model="", max_output_tokens=1000)
    (row,) = await hub.settled()
    assert provider.requests[0].body["provider"] == {
        "sort": "latency",
        "max_price": {"prompt": 6, "completion": 30},
    }
    assert (row.cost_micros, row.cost_source) == (1235, pb.COST_SOURCE_PROVIDER)
    assert (row.host, row.routing) == ("Elsewhere", catalog.ROUTING_LATENCY)
    assert row.catalog_cost_micros == row.input_tokens * 3 + row.output_tokens * 15
    assert row.held_micros > 1000 * 30


async def test_a_bill_above_the_hold_is_recorded_marked_and_announced(hub, provider):
    provider.script = lambda _: Reply("ok", cost_usd="500")
    await hub.complete()
    (row,) = await hub.settled()
    assert (row.cost_micros, row.over_hold) == (500_000_000, True)
    assert [event.row_id for event in await hub.events(pb.HoldExceeded)] == [row.id]
    assert (await hub.complete()).error.code == common.ERROR_CODE_BUDGET


async def test_a_fee_for_the_users_own_key_is_added_to_the_catalogs_cost(hub, provider):
    usage = b'{"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.00002, "is_byok": true}'
    provider.script = lambda _: Raw([b'data: {"usage": %b}\n\ndata: [DONE]\n\n' % usage])
    await hub.complete()
    assert (await hub.settled())[0].cost_micros == 20 + 450


async def test_a_cost_from_a_provider_not_known_to_report_one_is_ignored(project, provider):
    provider.script = lambda _: Reply("ok", cost_usd="0")
    await (await project.open()).complete()
    assert (await project.settled())[0].cost_source == pb.COST_SOURCE_CATALOG
    assert "provider" not in provider.requests[0].body


@pytest.mark.parametrize(("name", "marked"), [("anthropic/claude", [0, 1]), ("google/gemini", [])])
async def test_through_a_hub_only_anthropics_models_are_marked(hub, provider, name, marked):
    provider.models[name] = Model()
    await hub.add_model("3/15", name)
    await hub.complete(system("Be brief."), user("Hello"), note="Hurry.", model=f"acme/{name}")
    messages = provider.requests[0].body["messages"]
    assert [place for place, message in enumerate(messages) if "cache_control" in str(message)] == marked


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        (catalog.LIMIT_NAME_MAX_TOKENS, {"max_tokens"}),
        (catalog.LIMIT_NAME_MAX_COMPLETION_TOKENS, {"max_completion_tokens"}),
        (catalog.LIMIT_NAME_UNSPECIFIED, {"max_tokens", "max_completion_tokens"}),
    ],
)
async def test_the_limit_goes_under_the_name_that_the_provider_obeys(project, provider, name, sent):
    await project.open(limit_name=name)
    await project.add_model("3/15", max_output_tokens=500)
    await project.complete()
    limits = {key: value for key, value in provider.requests[0].body.items() if key.startswith("max_")}
    assert limits == dict.fromkeys(sent, 500)


async def test_ollama_is_never_left_to_truncate(project, provider):
    await project.open("ollama")
    await project.add_model("0/0", context_tokens=2000)
    await project.complete()
    body = provider.requests[0].body
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (2000, False, False)
    assert (await project.complete(user("word " * 2000))).error.code == common.ERROR_CODE_CONTEXT_TOO_LONG
    assert len(await project.settled()) == len(provider.requests) == 1


async def test_a_changed_price_reaches_the_next_calls(project):
    async def repriced():
        await project.complete()
        return (await project.rows())[-1].rates.input_micros == 1_000_000

    await (await project.open()).complete()
    await project.add_model("1/1")
    await eventually(repriced, timeout_s=5)
    assert (await project.settled())[0].rates.input_micros == 3_000_000


async def test_a_rate_limit_pauses_every_caller_on_the_key(project, provider):
    faults = [Fault(429, retry_after=0.5)]
    provider.script = lambda _: faults.pop() if faults else Reply("ok")
    await project.open()
    neighbour = Project(project.stack, project.scope, provider)
    first = asyncio.create_task(project.complete())
    await eventually(lambda: not faults)
    await asyncio.sleep(0.1)
    assert [each.message.text for each in await asyncio.gather(first, neighbour.complete())] == ["ok", "ok"]
    limited, *others = (request.received_at for request in provider.requests)
    assert min(others) >= limited + 0.49


async def test_silence_times_out_and_each_attempt_is_estimated(project, provider):
    provider.script = lambda _: Reply("late", delay_s=30)
    assert (await (await project.open()).complete()).error.code == common.ERROR_CODE_TIMEOUT
    assert [row.estimated for row in await project.settled()] == [True, True]


async def test_the_estimate_for_a_reasoning_model_counts_the_time_that_it_thought(project, provider):
    provider.script = lambda _: Reply("late", delay_s=30)
    await project.open()
    await project.add_model("3/15", abilities=catalog.Abilities(reasoning=True))
    await project.complete()
    assert min(row.output_tokens for row in await project.settled()) >= 60


async def test_keep_alives_do_not_defeat_the_deadline(project, provider):
    async def comments():
        for _ in itertools.count():
            yield b": keep-alive\n\n"
            await asyncio.sleep(0.05)

    provider.script = lambda _: Raw(comments())
    assert "did not finish within 2 s" in (await (await project.open()).complete()).error.message
    assert len(await project.settled()) == 1


async def test_a_stream_that_stays_open_after_its_end_does_not_hold_the_answer_back(project, provider):
    async def lingering():
        yield b'data: {"choices": [{"delta": {"content": "ok"}}]}\n\ndata: [DONE]\n\n'
        await asyncio.sleep(30)

    provider.script = lambda _: Raw(lingering())
    assert (await (await project.open()).complete()).message.text == "ok"


async def test_an_error_in_place_of_the_first_chunk_costs_nothing(project, provider):
    provider.script = lambda _: Raw([b'data: {"error": {"code": 400, "message": "No."}}\n\n'])
    assert (await (await project.open()).complete()).error.code == common.ERROR_CODE_BAD_REQUEST
    assert await project.settled() == []


async def test_a_refused_connection_costs_nothing(project):
    async with RawTestServer(web.Response) as gone:
        url = str(gone.make_url("/v1"))
    assert "cannot be reached" in (await (await project.open(url=url)).complete()).error.message
    assert await project.settled() == []


async def test_a_redirect_is_never_followed(project, provider):
    async def redirect(request):
        return web.Response(status=307, headers={"Location": f"{provider.url('openai')}/chat/completions"})

    async with RawTestServer(redirect) as server:
        await project.open(url=str(server.make_url("/v1")))
        assert "redirect" in (await project.complete()).error.message
    assert await project.settled() == provider.requests == []


async def test_the_proxy_variables_are_honoured(project, monkeypatch):
    async def proxy(request):
        return web.json_response({"choices": [{"message": {"content": request.host}}]})

    async with RawTestServer(proxy) as server:
        monkeypatch.setenv("http_proxy", str(server.make_url("")))
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        await project.open(url="http://models.invalid/v1")
        assert (await project.complete()).message.text == "models.invalid"


async def test_a_shared_installation_does_not_connect_to_a_private_address(services, provider):
    upstream = Upstream(services.settings.model_copy(update={"local": False}), 1)
    route = Route(catalog.Resolution(provider=catalog.Provider(url=provider.url("openai"))), provider.key)
    exchange = Exchange("/chat/completions", b"{}")
    with pytest.raises(Refusal, match="private address") as refused:
        await upstream.post(route, exchange).__aenter__()
    await upstream.close()
    assert (isinstance(refused.value, Failure), exchange.billable, provider.refusals) == (False, False, [])


async def embed(project, *texts, model="acme/vectors"):
    choice = catalog.ModelChoice(model=model)
    return await project.metering.Embed(pb.EmbedRequest(scope=project.scope, choice=choice, texts=texts))


@pytest.mark.parametrize("dialect", ["openai", "responses", "ollama"])
async def test_embedding_is_metered_and_capped(project, provider, dialect):
    provider.models["vectors"] = Model(input="2")
    await project.open(dialect)
    await project.add_model("2/0", "vectors", abilities=EMBEDS)
    one, two, again = (await embed(project, "one", "two", "one")).vectors
    assert one == again != two
    (row,) = await project.settled()
    assert (row.cost_micros, row.output_tokens, row.estimated) == (provider.total_micros, 0, False)

    await project.set_budget("0")
    for texts, words in ((["one"], "budget"), (["one", " "], "Text 2 is empty"), ([], "texts")):
        with pytest.raises(Refusal, match=words):
            await embed(project, *texts)


async def test_a_short_batch_is_refused_but_paid_for(project):
    async def short(request):
        return web.json_response({"data": [{"embedding": [1.0]}], "usage": {"prompt_tokens": 7}})

    async with RawTestServer(short) as server:
        await project.open(url=str(server.make_url("/v1")))
        await project.add_model("2/0", "vectors", abilities=EMBEDS)
        with pytest.raises(Refusal, match="1 vectors for 2 texts"):
            await embed(project, "one", "two")
    assert (await project.settled())[0].cost_micros == 14


async def test_an_earlier_answer_goes_to_the_responses_api_with_its_type(project, provider):
    await project.open("responses")
    answer = (await project.complete()).message
    await project.complete(user("Hello"), answer, user("Again"))
    assert provider.requests[1].body["input"][1]["type"] == "message"
