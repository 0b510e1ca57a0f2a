"""Every dialect, as its official SDK sees it."""

import json

import anthropic
import ollama
import openai
import pytest

from tallyworks.scripted import Call, Fault, Model, Reply, call

HELLO = [{"role": "user", "content": "Hello"}]
HTTP_ERRORS = (openai.APIStatusError, anthropic.APIStatusError, ollama.ResponseError)

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def only(*dialects):
    return pytest.mark.parametrize("dialect", dialects)


def refusal(client, history, **options):
    with pytest.raises(HTTP_ERRORS) as caught:
        client.ask(history, **options)
    return caught.value


@streamed_or_not
def test_a_tool_turn_round_trips_and_usage_equals_the_bill(provider, client, dialect, stream):
    calls = [Call("terminal", {"command": "ls"}), Call("terminal")]
    provider.script = lambda request: Reply("Done.") if request.step else Reply("Voilà ✓", calls)

    first = client.ask(HELLO, stream)
    results = [client.result(call_id, f"result {n}") for n, call_id in enumerate(first.call_ids)]
    second = client.ask(HELLO + first.turn + results, stream)

    assert (first.text, first.cut_off, second.text) == ("Voilà ✓", False, "Done.")
    assert first.calls == [("terminal", '{"command":"ls"}'), ("terminal", "{}")]
    request = provider.requests[1]
    assert (request.dialect, request.system, request.tools) == (dialect, "Be brief.", ["terminal"])
    assert (request.step, request.last_result, request.max_output) == (1, "result 1", 100)
    assert [message.role for message in request.messages] == ["user", "assistant", "tool", "tool"]
    assert request.messages[1].calls == calls
    assert [(entry.input_tokens, entry.output_tokens) for entry in provider.bill] == [
        first.tokens,
        second.tokens,
    ]
    assert provider.total_micros == sum(3 * seen.tokens[0] + 15 * seen.tokens[1] for seen in (first, second))


@streamed_or_not
@pytest.mark.parametrize(
    ("reply", "text", "cut_off", "billed"),
    [
        (Reply("x" * 80), "x" * 80, False, 20),
        (Reply("x" * 81), "x" * 80, True, 20),
        (Reply("✓" * 50), "✓" * 26, True, 20),
        (Reply("Short", output_tokens=18), "Short", False, 18),
        (Reply("x" * 8, output_tokens=21), "xxxx", True, 20),
        (Reply("Short", output_tokens=5000), "", True, 20),
    ],
)
def test_the_output_limit_holds(provider, client, stream, reply, text, cut_off, billed):
    provider.script = lambda request: reply
    seen = client.ask(HELLO, stream, limit=20)
    assert (seen.text, seen.cut_off, seen.tokens[1]) == (text, cut_off, billed)
    assert provider.bill[0].output_tokens == billed


@streamed_or_not
def test_the_output_limit_cuts_tool_arguments(provider, client, dialect, stream):
    provider.script = lambda request: call("terminal", command="x" * 500)
    seen = client.ask(HELLO, stream, limit=20)
    cut = '{"command":"' + "x" * 60
    expected = {"anthropic": [("terminal", "{}")], "ollama": []}.get(dialect, [("terminal", cut)])
    assert (seen.cut_off, seen.calls) == (True, expected)


def test_what_real_providers_refuse_is_refused_and_not_billed(provider, client):
    provider.script = lambda request: call("terminal", command="ls")
    first = client.ask(HELLO)
    result = client.result(first.call_ids[0], "ok")

    assert refusal(client, HELLO, model="absent").status_code == 404
    assert refusal(client, HELLO, limit=32_001).status_code == 400
    for unpaired in ([*first.turn], [*first.turn, *HELLO, result], [result], [*first.turn, result, result]):
        error = refusal(client, HELLO + unpaired)
        assert (error.status_code, first.call_ids[0] in str(error)) == (400, True)
    too_long = refusal(client, [{"role": "user", "content": "x" * 400}], model="small")
    assert too_long.status_code == 400
    assert "context" in str(too_long) or "prompt is too long" in str(too_long)
    provider.key = "another"
    assert refusal(client, HELLO).status_code == 401
    assert (len(provider.requests), len(provider.bill), len(provider.refusals)) == (1, 1, 8)


@pytest.mark.parametrize(("dialect", "stream"), [("openai", False), ("responses", True), ("anthropic", True)])
def test_signed_thinking_must_come_back_unaltered(provider, client, dialect, stream):
    provider.script = lambda request: Reply(calls=[Call("terminal")], thinking="Let me look.")
    first = client.ask(HELLO, stream)
    result = client.result(first.call_ids[0], "ok")
    assert client.ask([*HELLO, *first.turn, result]).calls

    target = first.turn[0]["encrypted_content"] if dialect == "responses" else "Let me look."
    altered = json.loads(json.dumps(first.turn).replace(target, "altered"))
    assert "signature" in str(refusal(client, [*HELLO, *altered, result]))

    match dialect:
        case "openai":
            del first.turn[0]["reasoning_details"]
        case "responses":
            del first.turn[0]
        case "anthropic":
            del first.turn[0]["content"][0]
    assert refusal(client, [*HELLO, *first.turn, result]).status_code == 400


def test_a_fault_is_an_unbilled_http_error(provider, client, dialect):
    provider.script = lambda request: Fault(429, "Slow down", retry_after=7)
    error = refusal(client, HELLO, stream=True)
    assert (error.status_code, "Slow down" in str(error), provider.bill) == (429, True, [])
    assert dialect == "ollama" or error.response.headers["retry-after"] == "7"


@only("openai", "anthropic", "ollama")
def test_an_error_in_the_stream_bills_what_came_before(provider, client):
    provider.script = lambda request: Reply("x" * 80, break_after=1, error=Fault(529))
    with pytest.raises((openai.APIError, *HTTP_ERRORS), match="Overloaded"):
        client.ask(HELLO, stream=True)
    assert provider.bill[0].output_tokens == 5


@only("responses")
def test_responses_events_are_valid_and_numbered(provider, client):
    provider.script = lambda request: Reply("Hello.", [Call("terminal")], thinking="Hmm.")
    events = list(client.sdk.responses.create(model="scripted", input="Hello", stream=True))
    for event in events:
        type(event).model_validate(event.to_dict())
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(event.delta for event in events if event.type.endswith(".delta")) == "Hmm.Hello.{}"


@only("openai")
def test_usage_is_streamed_only_when_asked_for_and_can_be_left_out(provider, client):
    create = client.sdk.chat.completions.create
    assert not any(chunk.usage for chunk in create(model="scripted", messages=HELLO, stream=True))
    provider.script = lambda request: Reply("Hello.", usage=False)
    assert create(model="scripted", messages=HELLO).usage is None
    assert len(provider.bill) == 2


@only("openai")
def test_a_hub_reports_its_host_and_bills_its_own_cost(provider, client):
    provider.script = lambda request: Reply("Hello.", cost_usd="0.0012341", host="DeepInfra")
    *_, last = client.sdk.chat.completions.create(model="scripted", messages=HELLO, stream=True)
    assert (last.provider, last.usage.cost, provider.total_micros) == ("DeepInfra", 0.0012341, 1235)


def test_models_are_listed(provider, client, dialect):
    provider.models |= {f"model-{number}": Model() for number in range(30)}
    if dialect == "ollama":
        names = [model.model for model in client.sdk.list().models]
        assert client.sdk.show("small").modelinfo["scripted.context_length"] == 100
    else:
        names = [model.id for model in client.sdk.models.list()]
    assert names == list(provider.models)


@only("openai", "ollama")
def test_texts_that_share_words_embed_close_together(provider, client, dialect):
    texts = ["rounding of totals", "totals rounding bug", "login page"]
    if dialect == "ollama":
        vectors = client.sdk.embed("scripted", texts).embeddings
    else:
        vectors = [
            item.embedding for item in client.sdk.embeddings.create(model="scripted", input=texts).data
        ]
    likeness = [sum(a * b for a, b in zip(vectors[0], vector, strict=True)) for vector in vectors]
    assert likeness == pytest.approx([1, 2 / 3, 0])
    assert (provider.bill[0].input_tokens, provider.total_micros) == (13, 39)
