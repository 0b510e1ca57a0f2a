"""Small streams for the ways in which providers depart from their dialect."""

import json
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.metering.dialects import anthropic, ollama, openai, responses
from tallyworks.metering.dialects.reading import MALFORMED

DONE = b"data: [DONE]\n\n"


def sse(*events):
    return b"".join(
        each if isinstance(each, bytes) else f"data: {json.dumps(each, ensure_ascii=False)}\n\n".encode()
        for each in events
    )


def read(*pieces, kind=openai.Chunks):
    reading = kind()
    for piece in pieces:
        reading.feed(piece)
    reading.close()
    return reading


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    ("stream", "ended"),
    [
        (sse(b": keep-alive\n\n", delta(content="hé"), DONE), True),
        (sse(delta("stop", content="hé")), True),
        (sse(delta("insufficient_system_resource", content="hé")), True),
        (sse(delta(content="hé"), DONE).replace(b"\n", b"\r\n"), True),
        (sse(delta(content="hé"), b"data:[DONE]"), True),
        ('data: {"choices": [{"delta":\ndata: {"content": "hé"}}]}\n\n'.encode() + DONE, True),
        (sse(delta(content=[{"type": "text", "text": "hé"}]), DONE), True),
        (b'\n \n{"choices": [\n{"message": {"content": "h\\u00e9"}}]}', True),
        (sse(delta(content="hé")), False),
    ],
    ids=["comment", "no-done", "odd-finish", "crlf", "no-newline", "two-lines", "list", "whole", "truncated"],
)
def test_framing_at_every_split(stream, ended):
    for cut in range(len(stream)):
        reading = read(stream[:cut], stream[cut:])
        assert ("".join(reading.text), reading.ended) == ("hé", ended)


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("a", "", id="1", index=0), piece("b", "[2]", id="2", index=1), piece(None, "[1]", index=0)],
        [piece("a", "[", id="1"), piece(None, "1]"), piece("b", "[2]", id="2")],
        [piece("a", "[1]", id="1", index=0), piece("b", "[", id="2", index=0), piece(None, "2]", index=0)],
        [piece("a", "[1]", index=0), piece("b", "[2]", id="", index=1)],
        [piece("a", "[1]", id=""), piece("b", "[2]", id="")],
        [
            piece("a", "[", id="1", index=0),
            piece("", "1]", id="", index=0),
            piece("b", "[2]", id="2", index=1),
        ],
        [
            piece("a", "[", id="1", index=0),
            piece("a", "1]", id="1", index=0),
            piece("b", "[2]", id="2", index=1),
        ],
        [
            piece("a", "[1]", id="1", index=0),
            piece("b", "[", id="1", index=1),
            piece("b", "2]", id="1", index=1),
        ],
        [piece(None, "[1]", id="1", index=0), piece("a", index=0), piece("b", "[2]", id="2", index=1)],
    ],
    ids=[
        "interleaved",
        "no-index",
        "one-index",
        "no-id",
        "neither",
        "blank-id",
        "repeats",
        "one-id",
        "late-name",
    ],
)
def test_two_calls_are_told_apart(pieces):
    calls = read(sse(*pieces, delta("stop"))).tool_calls()
    assert [(call.name, call.arguments) for call in calls] == [("a", "[1]"), ("b", "[2]")]
    assert len({call.id for call in calls} - {""}) == 2


@pytest.mark.parametrize(
    ("given", "finish", "expected"),
    [
        (None, "tool_calls", "{}"),
        ("", "tool_calls", "{}"),
        ("null", "tool_calls", "{}"),
        ({"a": 1}, "tool_calls", '{"a":1}'),
        ('{"a', "tool_calls", '{"a'),
        ("", "length", ""),
    ],
)
def test_no_arguments_are_an_empty_object_unless_they_were_cut_off(given, finish, expected):
    assert read(sse(piece("a", given, id="1"), delta(finish))).tool_calls()[0].arguments == expected


def test_a_hubs_native_reason_tells_of_a_cut():
    assert read(sse({"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "length"}]})).cut_off


BASE = {"prompt_tokens": 10, "completion_tokens": 5}


@pytest.mark.parametrize(
    ("events", "counts"),
    [
        ([{"x_groq": {"usage": BASE}}], {}),
        ([{"usage": BASE | {"completion_tokens": 1}}, {"usage": BASE}, {"usage": None}], {}),
        ([{"usage": BASE | {"total_tokens": 40}}], {"output_tokens": 30}),
        ([{"usage": BASE | {"prompt_cache_hit_tokens": 8}}], {"cached_tokens": 8}),
        ([{"usage": BASE | {"reasoning_tokens": 0}}], {"reasoning_tokens": 0}),
        ([{"usage": BASE | {"completion_tokens_details": {"reasoning_tokens": 9}}}], {"reasoning_tokens": 9}),
        ([{"usage": BASE | {"prompt_tokens_details": {"cached_tokens": -1, "cache_write_tokens": "2"}}}], {}),
    ],
)
def test_usage_after_the_finish(events, counts):
    assert read(sse(delta("stop"), *events)).bill.counts == {"input_tokens": 10, "output_tokens": 5} | counts


@pytest.mark.parametrize(
    ("usage", "charged", "fee_only"),
    [
        ({"cost": 0.1, "cost_details": {"upstream_inference_cost": 0.1}}, "0.1", False),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, "0.21", False),
        ({"cost": 0, "is_byok": True}, "0", True),
        *(({"cost": cost}, None, False) for cost in (float("nan"), float("inf"), -1, "free", True, None, {})),
    ],
)
def test_a_reported_cost(usage, charged, fee_only):
    bill = read(sse({"usage": BASE | usage})).bill
    assert (bill.charged_usd, bill.fee_only) == (charged and Decimal(charged), fee_only)


@pytest.mark.parametrize(
    ("kind", "stream", "status"),
    [
        (openai.Chunks, sse(delta("length"), {"error": {"code": 400}, "usage": BASE}), 400),
        (openai.Chunks, sse(b"event: error\n", {"error": {"type": "invalid_request_error"}}), 400),
        (openai.Chunks, sse(delta("error")), 502),
        (anthropic.Events, sse({"type": "error", "error": {"type": "overloaded_error"}}), 500),
        (responses.Events, sse({"type": "error", "code": "rate_limit_exceeded"}), 429),
        (responses.Events, sse({"type": "response.failed", "response": {"error": {"code": "x"}}}), 500),
        (ollama.Lines, b'{"message": {"content": "a"}}\n{"error": "out of memory"}\n', 500),
    ],
)
def test_an_error_inside_a_200(kind, stream, status):
    assert read(stream, kind=kind).complaint.status == status


def test_a_hubs_reasoning_is_joined_and_its_encrypted_part_is_untouched():
    text = {"type": "reasoning.text", "index": 0, "format": "f"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    details = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "s"}, sealed]
    material = read(sse(*(delta(reasoning_details=[each]) for each in details))).material()
    assert material["message"] == {"reasoning_details": [text | {"text": "ab", "signature": "s"}, sealed]}


def test_a_thought_signature_stays_on_its_call_even_from_a_delta_of_its_own():
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    stream = sse(piece("a", "{}", id="1"), delta(tool_calls=[signed]), piece("b", "{}", id="2"))
    assert read(stream).material()["calls"] == [signed, {}]


def test_only_reasoning_content_goes_back():
    assert read(sse(delta(reasoning_content="a"))).material()["message"] == {"reasoning_content": "a"}
    assert read(sse(delta(reasoning="a"))).material() is None


def block(index, **fields):
    return {"type": "content_block_start", "index": index, "content_block": fields}


def test_anthropic_counts_are_totals_overwritten_field_by_field_with_extra_iterations():
    opening = {
        "input_tokens": 3,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 20,
        "cache_creation": {"ephemeral_1h_input_tokens": 15},
    }
    iterations = [{"type": "compaction", "input_tokens": 1000, "output_tokens": 50}, {"type": "message"}]
    closing = {
        "input_tokens": 5,
        "cache_read_input_tokens": None,
        "output_tokens": 7,
        "iterations": iterations,
    }
    stream = sse(
        {"type": "message_start", "message": {"usage": opening}},
        {"type": "something_new"},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "model_context_window_exceeded"},
            "usage": closing,
        },
    )
    reading = read(stream, kind=anthropic.Events)
    assert reading.cut_off
    assert reading.bill.counts == {
        "input_tokens": 1125,
        "output_tokens": 57,
        "cached_tokens": 100,
        "cache_write_tokens": 20,
        "cache_write_hour_tokens": 15,
    }


def test_anthropic_keeps_signed_thinking_in_order_and_leaves_its_own_tools_alone():
    empty = {"type": "thinking", "thinking": "", "signature": "s"}
    redacted = {"type": "redacted_thinking", "data": "xyz"}
    stream = sse(
        block(0, **empty),
        block(1, type="server_tool_use", id="1", name="search"),
        block(2, type="tool_use", id="2", name="a", input={}),
        block(3, **redacted),
        block(4, type="thinking", thinking="cut o"),
    )
    reading = read(stream, kind=anthropic.Events)
    assert reading.material() == [empty, "call", redacted]
    assert [(call.name, call.arguments) for call in reading.tool_calls()] == [("a", "{}")]


def test_ollama_calls_need_no_id_and_a_count_of_zero_is_left_out():
    line = b'{"message": {"tool_calls": [{"function": {"name": "a", "arguments": {"x": 1}}}]}}\n'
    reading = read(line, line, b'{"done": true, "prompt_eval_count": 4}', kind=ollama.Lines)
    assert [call.arguments for call in reading.tool_calls()] == ['{"x":1}'] * 2
    assert reading.bill.counts == {"input_tokens": 4, "output_tokens": 0}


WORDS = """type choices delta content usage error message index tool_calls function name arguments response
item text content_block content_block_start message_start response.completed done prompt_tokens"""
NAMES = st.sampled_from(WORDS.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
)


@given(st.lists(st.dictionaries(NAMES, VALUES), max_size=3))
def test_any_json_is_read_or_called_malformed_and_what_was_read_can_be_billed(events):
    lines = b"\n".join(json.dumps(event).encode() for event in events)
    for kind in (openai.Chunks, responses.Events, anthropic.Events, ollama.Lines):
        reading = kind()
        with suppress(*MALFORMED):
            reading.feed(lines if kind is ollama.Lines else sse(*events))
            reading.close()
        assert all(type(count) is int and count >= 0 for count in reading.bill.counts.values())
        assert all(type(text) is str for text in reading.text + reading.thinking)


def completed(output_tokens):
    usage = {"input_tokens": 9, "output_tokens": output_tokens}
    return {"type": "response.completed", "response": {"status": "completed", "usage": usage}}


def unnumbered_call(call_id, arguments):
    item = {"type": "function_call", "call_id": call_id, "name": "add", "arguments": ""}
    return (
        {"type": "response.output_item.added", "item": item},
        {"type": "response.function_call_arguments.delta", "item_id": call_id, "delta": arguments},
        {"type": "response.output_item.done", "item": item | {"arguments": arguments}},
    )


def test_llama_servers_responses_have_no_output_index():
    text = {"type": "response.output_item.done", "item": {"type": "message", "id": "msg_1"}}
    events = (text, *unnumbered_call("a", '{"n":1}'), *unnumbered_call("b", '{"n":2}'), completed(9))
    calls = read(sse(*events), kind=responses.Events).tool_calls()
    assert [(call.id, call.arguments) for call in calls] == [("a", '{"n":1}'), ("b", '{"n":2}')]


@pytest.mark.parametrize(
    ("events", "cut_off"),
    [
        ([completed(15)], False),
        ([completed(16)], True),
        ([*unnumbered_call("a", '{"n":'), completed(16)], True),
        ([*unnumbered_call("a", '{"n":1}'), completed(16)], False),
    ],
)
def test_a_completed_response_that_used_its_whole_limit_is_cut_off(events, cut_off):
    reading = read(sse(*events), kind=responses.Events)
    reading.limit_tokens = 16
    assert reading.cut_off == cut_off
