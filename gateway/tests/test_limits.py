import asyncio
import json
import time
import tracemalloc

import graphql
import pytest

from support.gateway import start_gateway
from tallyworks.cli.output import Problem
from tallyworks.cli.reports import RUN_QUERY
from tallyworks.gateway.api.limits import decode_within_limits, parse_within_limits


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_gateway(stack)


def doubling(levels):
    fragments = (f"fragment f{n} on Me {{ ...f{n + 1} ...f{n + 1} }}" for n in range(levels))
    return f"{{ me {{ ...f0 }} }} {' '.join(fragments)} fragment f{levels} on Me {{ id }}"


def chain(length):
    fragments = (f"fragment f{n} on Me {{ a {{ ...f{n + 1} }} }}" for n in range(length))
    return f"{{ ...f0 }} {' '.join(fragments)}"


def page(fields):
    return '{ runs(projectId: "p", first: 200) { nodes { ' + "id " * fields + "} } }"


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("{ a " * 17 + "{ a }" + " }" * 17, "16 levels"),
        (chain(260), "16 levels"),
        ("{ me { " + " ".join(f"a{n}: id" for n in range(51)) + " } }", "50 aliases"),
        ("{ " + "me { id } " * 21 + "}", "at its root"),
        ("{ me { " + "id " * 401 + "} }", "400 fields"),
        (doubling(80), "400 fields"),
        (page(200), "largest answer"),
        ('{ me(projectId: "' + "x" * 5_000_000 + '") { id } }', "as variables"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_query_past_a_limit_is_refused_by_name(gateway, query, words):
    with pytest.raises(Problem, match=words) as problem:
        await gateway.caller("").ask(query)
    assert problem.value.code == "TOO_LARGE"


async def test_fragments_that_spread_each_other_are_refused(gateway):
    with pytest.raises(Problem, match="within itself"):
        await gateway.caller("").ask("{ me { ...a } } fragment a on Me { ...b } fragment b on Me { ...a }")


async def test_the_heaviest_ordinary_queries_pass(gateway):
    assert (await gateway.caller("").ask(graphql.get_introspection_query()))["types"]
    reports = RUN_QUERY.partition("$run) {")[2].rstrip().removesuffix("}")
    assert parse_within_limits(f'{{ runs(projectId: "p", first: 200) {{ nodes {{ {reports} }} }}')


async def test_a_huge_body_is_refused(gateway):
    response = await gateway.http.post(
        "/graphql", json={"query": "{ me { id } }", "padding": "x" * 17_000_000}
    )
    assert response.status == 413


@pytest.mark.parametrize("value", [[], "", {"a": "b"}])
async def test_too_many_values_are_refused_before_they_take_memory(gateway, value):
    body = json.dumps({"query": "{ me { id } }", "variables": {"many": [value] * 1_000_000}})
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="50,000 values"):
            decode_within_limits(body)
        assert tracemalloc.get_traced_memory()[1] < 2 * len(body) + 10_000_000
    finally:
        tracemalloc.stop()
    response = await gateway.http.post("/graphql", data=body, headers={"Content-Type": "application/json"})
    assert (response.status, "50,000 values" in await response.text()) == (400, True)


async def test_what_looks_like_values_inside_a_text_is_not_counted(gateway):
    person = await gateway.person()
    assert await person.ask("{ me { id } }", text='[{"a": "\\", 1}], ' * 100_000)


@pytest.mark.parametrize("body", [b"null", b"[" * 10_000, b'"\xff"'], ids=["null", "deep", "not UTF-8"])
async def test_a_body_that_is_no_request_is_the_sender_s_fault(gateway, body):
    response = await gateway.http.post("/graphql", data=body, headers={"Content-Type": "application/json"})
    assert response.status == 400


async def test_an_unreadable_origin_is_refused(gateway):
    assert (await gateway.http.post("/graphql", json={}, headers={"Origin": "http://["})).status == 403


async def test_a_subscription_in_a_plain_request_is_told_how_to_stream(gateway):
    with pytest.raises(Problem, match="text/event-stream"):
        await gateway.caller("").ask('subscription { projectEvents(projectId: "p") { type } }')


async def test_rapid_requests_are_refused_for_their_sender_alone(stack, monkeypatch):
    monkeypatch.setenv("TALLYWORKS_REQUESTS_PER_S", "0.5")
    gateway = await start_gateway(stack)
    hasty, patient = await gateway.person(), await gateway.person()
    for sender in (hasty, gateway.caller("a guess")):
        answers = await asyncio.gather(
            *(sender.ask("{ me { id } }") for _ in range(40)), return_exceptions=True
        )
        assert 20 <= sum(getattr(answer, "code", "") == "RATE_LIMITED" for answer in answers) <= 35
    assert await patient.ask("{ me { id } }")
    assert (await gateway.http.get("/healthz")).status == 200


@pytest.mark.long
async def test_a_connection_is_not_closed_while_a_busy_client_still_counts_on_it(gateway):
    stranger, query = gateway.caller(""), "{ signInHosts { title } }"
    await stranger.ask(query)
    # Blocks the loop for longer than uvicorn's default, so that the client would not see a close coming.
    time.sleep(5.5)
    assert await stranger.ask(query) == []
