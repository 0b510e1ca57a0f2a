"""Plants spend and keys through real calls, then crawls all that each role can reach to look for them."""

import base64
import logging
import re
from dataclasses import replace
from types import SimpleNamespace

import asyncpg
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from pydantic import SecretStr
from strawberry.types.field import StrawberryField
from strawberry.utils.str_converters import to_camel_case

from support.crawl import api, leaves, operations, recorded_spans, stream
from support.repositories import APPROVE, DONE, shell, team, write
from support.workshop import start_services, workshop
from tallyworks.core.errors import Refusal
from tallyworks.core.money import format_usd
from tallyworks.core.rpc.client import Channel
from tallyworks.core.telemetry import JsonFormatter
from tallyworks.gateway import app
from tallyworks.gateway.api import bindings, models, providers
from tallyworks.scripted import Fault, Reply, call
from tallyworks.v1 import accounts_pb2 as roles
from tallyworks.v1.catalog_service_pb2 import ListKeysRequest
from tallyworks.v1.catalog_service_pb2_grpc import CatalogServiceStub

PROVIDER, MODEL = "acme", "acme/scripted"
KEY, GIT_TOKEN = "planted-Qz7Lk2Vw9Xr4Tn6B", "planted-Hm3Jd8Yc5Pf1Gs0W"
# Micro-dollars for a token of output. Input is free.
PRICE = 1733
PROJECT_LIMIT, RUN_LIMIT, BALANCE = 913_570_000, 731_410_000, 417_930_000
# Providers and hosts quote secrets and amounts in their errors.
REFUSAL = Fault(403, f"The key {KEY} has used ${format_usd(BALANCE)} this month.")
ROLES = ["viewer", "developer", "maintainer"]
CATALOG = {
    to_camel_case(field.python_name)
    for feature in (providers, models, bindings)
    for field in vars(feature).values()
    if isinstance(field, StrawberryField)
}


def chat(person, project_id):
    body = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
    return visit(person, project_id, "POST", "/v1/chat/completions", json=body)


async def visit(person, project_id, method, path, **options):
    headers = person.headers
    if path.startswith("/v1"):
        made = await person.ask("mutation($id: ID) { createToken(projectId: $id) { token } }", id=project_id)
        headers = {"Authorization": f"Bearer {made['token']}"}
    async with person.http.request(method, path, headers=headers, allow_redirects=False, **options) as answer:
        return {"status": answer.status, "headers": dict(answer.headers), "body": await answer.text()}


async def send(person, query):
    async with person.http.post("/graphql", json={"query": query}, headers=person.headers) as response:
        assert response.status == 200, query
        answer = await response.json()
    # An error without a path means that the crawl never reached the field.
    assert all("path" in error for error in answer.get("errors", ())), (query, answer)
    return answer


async def ask_each(newcomer, root, known, only=None):
    """By root field. Someone new asks for each, since a mutation may end its caller's access."""
    found = {}
    for name in getattr(api(), f"{root}_type").fields:
        if only is None or name in only:
            person = await newcomer()
            found[name] = [await send(person, query) for query in operations(root, name, known)]
    return found


async def read_all(newcomer, known):
    found = await ask_each(newcomer, "query", known)
    whole_run = {name: value for name, value in known.items() if name != "ticketId"}
    found["events"] += (await ask_each(newcomer, "query", whole_run, {"events"}))["events"]
    for name in api().subscription_type.fields:
        (query,) = operations("subscription", name, known | {"after": 0})
        found[name] = await stream(await newcomer(), query, {}, rests=3 if name == "projectEvents" else 0)
    for route in app.ROUTES:
        path, method = re.sub(r"{.*?}", MODEL, route.path), min(route.methods)
        options = {"params": {"by": "actor", "projectId": known["projectId"]}}
        found[f"{method} {path}"] = await visit(await newcomer(), known["projectId"], method, path, **options)
    found["chat"] = await chat(await newcomer(), known["projectId"])
    return found


async def plant_spend(shop):
    """Bo makes one call through /v1. A run is refused by the provider, then goes on and delivers."""
    bo = await shop.gateway.person(roles.MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    shop.provider.script = lambda _: Reply("Hello.", output_tokens=3313)
    assert (await chat(bo, shop.project_id))["status"] == 200
    await shop.start(lambda _: REFUSAL, budget=format_usd(RUN_LIMIT))
    await shop.rest()
    replies = (shell("env"), write(), DONE, call("read_file", path="notes.txt"), APPROVE)
    billed = [replace(reply, output_tokens=1237 + 211 * place) for place, reply in enumerate(replies)]
    shop.provider.script = team(*billed[:3], reviewer=billed[3:])
    await shop.do("resumeRun", "{ id }")
    run = await shop.rest("READY")
    shop.provider.script = lambda _: REFUSAL
    return run


async def plant_git_token(shop):
    """A run on a host that takes the token and then quotes it in an error. Returns that run's record."""
    offered = []

    async def serve(request):
        if "Authorization" not in request.headers:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        offered.append(base64.b64decode(request.headers["Authorization"].split()[1]).decode())
        return web.Response(status=404, text=f"No such repository for {offered[-1]}")

    host = web.Application()
    host.router.add_route("*", "/{path:.*}", serve)
    async with Server(host) as server:
        await shop.owner.ask(
            f'mutation {{ saveKey(provider: "{server.make_url("/")}", key: "{GIT_TOKEN}") }}'
        )
        await shop.do("updateProject", "{ id }", repository=str(server.make_url("/remote.git")))
        await shop.start(lambda _: REFUSAL, "Another note")
        record = [await shop.rest(), await shop.events()]
        await shop.do("updateProject", "{ id }", repository=str(shop.repository.path))
    assert GIT_TOKEN in offered[0]
    return record


async def misuse_the_key(settings):
    """A refused service token is logged, so the log is sure to have had the chance of quoting the key."""
    channel = Channel(settings.model_copy(update={"service_token": SecretStr(KEY)}), "catalog")
    with pytest.raises(Refusal, match="service token"):
        await CatalogServiceStub(channel).ListKeys(ListKeysRequest())
    await channel.close()


async def dump(url):
    connection = await asyncpg.connect(url)
    tables = await connection.fetch("SELECT relid::regclass::text AS name FROM pg_stat_user_tables")
    rows = [tuple(row) for (name,) in tables for row in await connection.fetch(f"SELECT * FROM {name}")]
    await connection.close()
    return rows


@pytest.fixture(scope="module")
def log_lines():
    lines, handler, own = [], logging.Handler(), logging.getLogger("tallyworks")
    handler.emit = lambda record: lines.append(JsonFormatter().format(record))
    logging.root.addHandler(handler)
    level = own.level
    own.setLevel(logging.DEBUG)
    yield lines
    own.setLevel(level)
    logging.root.removeHandler(handler)


@pytest.fixture(scope="module")
async def found(stack, tmp_path_factory, log_lines):
    def newcomer(role):
        return lambda: gateway.person(getattr(roles, f"MEMBER_ROLE_{role.upper()}"), beside=shop.owner)

    with recorded_spans() as exporter:
        gateway = await start_services(stack)
        async with workshop(stack, gateway, tmp_path_factory.mktemp("secrecy")) as shop:
            shop.provider.key = KEY
            await shop.open(price=("0", str(PRICE)), budget=format_usd(PROJECT_LIMIT))
            known = {"projectId": shop.project_id, "provider": PROVIDER, "model": MODEL, "first": 200}
            unspent = await ask_each(newcomer("viewer"), "query", known, CATALOG)
            run = await plant_spend(shop)
            seen = {"git": await plant_git_token(shop)}
            (ticket,) = run["tickets"]
            named = dict.fromkeys(("ticket", "ticketId", "ticketIds", "subject"), ticket["ticketId"])
            known |= named | {"runId": run["id"]}
            for role in (*ROLES, "owner"):
                seen[role] = await read_all(newcomer(role), known)
            for role in ROLES:
                seen[role] |= await ask_each(newcomer(role), "mutation", known | {"limitUsd": "999"})
            seen["key test"] = await send(shop.owner, f'mutation {{ testKey(provider: "{PROVIDER}") }}')
            # A test of a key also checks that the provider refuses a request without it.
            assert shop.provider.refusals.pop().status == 401
            await misuse_the_key(stack.settings)
            bo, *agents = [charge.output_tokens * PRICE for charge in shop.provider.bill]
    areas = [sum(agents[:3]), sum(agents[3:])]
    return SimpleNamespace(
        seen=seen,
        unspent=unspent,
        calls=[bo, *agents],
        totals=[PROJECT_LIMIT, RUN_LIMIT, sum(agents), sum(agents) + bo, *areas],
        logs=log_lines,
        spans=[span.to_json() for span in exporter.get_finished_spans()],
        database=await dump(stack.settings.database_url.get_secret_value()),
    )


def places(seen, micros):
    """Where an amount shows: in micro-dollars, or in dollars cut or rounded to cents or finer."""
    cents = {f"{micros // 10_000 / 100:.2f}", f"{micros / 1e6:.2f}"}
    spellings = [str(micros), f"{micros:,}", *(rf"{re.escape(each)}\d*" for each in cents)]
    amount = re.compile(rf"(?<![\w.:-])({'|'.join(spellings)})(?!\w)")
    return [(path, text) for path, text in leaves(seen) if amount.search(str(text))]


def test_the_crawl_finds_every_planted_amount_for_those_who_may_see_it(found):
    assert all(places(found.seen["owner"], micros) for micros in found.calls + found.totals)
    assert all(places(found.seen["maintainer"], micros) for micros in found.totals[:4])


@pytest.mark.parametrize("role", ROLES)
def test_no_amount_that_is_hidden_from_a_role_is_within_its_reach(found, role):
    hidden = [BALANCE, *found.calls, *([] if role == "maintainer" else found.totals)]
    assert [place for micros in hidden for place in places(found.seen[role], micros)] == []


@pytest.mark.parametrize("role", ROLES)
def test_a_provider_is_named_as_a_choice_and_never_as_where_money_went(found, role):
    """It is in the catalog, in the model that a run was given, and in the refusal of an unbilled call."""
    named = [
        (path, text)
        for path, text in leaves(found.seen[role])
        if PROVIDER in str(text) and path[0] not in CATALOG and not path[0].startswith("GET /v1/models")
    ]
    refusal = re.compile("does not allow this call")
    assert [(path, text) for path, text in named if path[-1] != "model" and not refusal.search(text)] == []
    holders = {api_field(path[0]) for path, _ in named if path[-1] == "model"}
    assert holders - {"Chat!", "ChatConnection!"} == {"Run!", "RunConnection!"}


def api_field(name):
    return str((api().query_type.fields | api().mutation_type.fields)[name].type)


def test_the_catalog_reads_the_same_before_and_after_the_spending(found):
    assert PROVIDER in str(found.unspent)
    assert {name: found.seen["viewer"][name] for name in found.unspent} == found.unspent


@pytest.mark.parametrize("where", ["seen", "logs", "spans", "database"])
def test_a_provider_key_and_a_git_token_are_in_no_response_log_span_or_row(found, where):
    text = str(getattr(found, where))
    assert text != "[]"
    for secret in (KEY, GIT_TOKEN, f"x-access-token:{GIT_TOKEN}"):
        for spelling in (
            secret[-12:],
            secret.encode().hex(),
            base64.b64encode(secret.encode()).decode()[:-4],
        ):
            assert spelling not in text
