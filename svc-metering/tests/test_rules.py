"""The pure rules: prices, worst cases, sizes and errors."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.metering import TERMINAL, rates, result, user
from tallyworks.core.outbound import retry_after_s
from tallyworks.metering import embeddings, failures, pricing, sizing
from tallyworks.metering.admission import output_limit
from tallyworks.metering.dialects.ollama import window_tokens
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.catalog_pb2 import Price, Rates, Tier
from tallyworks.v1.metering_pb2 import CompleteRequest, Usage

TIERED = Price(
    rates=rates("1/2"),
    tiers=[
        Tier(above_input_tokens=1000, rates=rates("2/3/0.2/2.5")),
        Tier(from_minute=23 * 60, until_minute=60, rates=rates("0.5/4")),
    ],
)


@pytest.mark.parametrize(
    ("price", "usage", "micros"),
    [
        (
            rates("5/25/0.5/6.25"),
            Usage(input_tokens=10_100, cache_write_tokens=10_000, output_tokens=1000),
            88_000,
        ),
        (rates("1/9/0.10"), Usage(input_tokens=10_000, cached_tokens=9000), 1900),
        (rates("1/9"), Usage(input_tokens=100, cached_tokens=50, cache_write_tokens=50), 100),
        (rates("1/9/0"), Usage(input_tokens=100, cached_tokens=100), 0),
        (rates("1/0/0.1/2"), Usage(input_tokens=100, cached_tokens=90, cache_write_tokens=90), 189),
        (rates("0.1/0.1"), Usage(input_tokens=1, output_tokens=1), 1),
        (
            Rates(output_micros=10**6, reasoning_micros=3 * 10**6),
            Usage(output_tokens=9, reasoning_tokens=4),
            17,
        ),
        (rates("0/1"), Usage(output_tokens=16, reasoning_tokens=21), 16),
        (
            Rates(cache_write_micros=10**6, cache_write_hour_micros=2 * 10**6),
            Usage(input_tokens=10, cache_write_tokens=10, cache_write_hour_tokens=4),
            14,
        ),
    ],
)
def test_each_part_is_billed_once_at_its_own_rate(price, usage, micros):
    assert pricing.cost_micros(price, usage) == micros


@pytest.mark.parametrize(
    ("tokens", "hour", "output_usd"), [(1000, 12, 2), (1001, 12, 3), (5, 23, 4), (2000, 0, 4), (5, 1, 2)]
)
def test_the_last_tier_that_applies_prices_the_whole_call(tokens, hour, output_usd):
    moment = datetime(2027, 1, 1, hour, tzinfo=UTC)
    assert pricing.rates_for(TIERED, tokens, moment).output_micros == output_usd * 10**6


@given(st.lists(st.integers(0, 900), min_size=6, max_size=6), st.integers(0, 23))
def test_no_call_within_its_bounds_costs_more_than_its_ceiling(counts, hour):
    fresh, cached, written, slack, plain, reasoned = counts
    usage = Usage(
        input_tokens=fresh + cached + written,
        cached_tokens=cached,
        cache_write_tokens=written,
        output_tokens=plain + reasoned,
        reasoning_tokens=reasoned,
    )
    applied = pricing.rates_for(TIERED, usage.input_tokens, datetime(2027, 1, 1, hour, tzinfo=UTC))
    ceiling = pricing.ceiling_for(TIERED, usage.input_tokens + slack)
    assert pricing.cost_micros(applied, usage) <= ceiling.cost_micros(usage.output_tokens)


@pytest.mark.parametrize(
    ("price", "wanted", "unspent", "limit"),
    [
        ("1/10", 8192, 10**6, 8192),
        ("1/10", 8192, 11_009, 1000),
        ("1/10", 8192, 3560, 256),
        ("1/10", 8192, 3559, None),
        ("1/10", 20, 1200, 20),
        ("1/0", 0, 999, None),
        ("0/0", 8192, -5, 8192),
    ],
)
def test_the_output_limit_shrinks_to_what_is_affordable_down_to_a_floor(price, wanted, unspent, limit):
    assert output_limit(pricing.ceiling_for(Price(rates=rates(price)), 1000), wanted, unspent) == limit


def measured(*messages, counts=(), model="m", tools=(TERMINAL,)):
    """The bound of a prompt's tokens, and the keys of its starts."""
    outline, request = sizing.Outline(), CompleteRequest(tools=tools)
    for message in messages:
        outline.add(message)
    starts = outline.starts(request, model)
    return outline.size(request, starts, counts).bound, [*starts]


def test_a_count_bounds_only_the_unchanged_start_of_the_same_conversation():
    start = user("x" * 40_000)
    counts = {measured(start)[1][-1]: 9000}
    step = (chat.Message(role=chat.ROLE_ASSISTANT, calls=[chat.ToolCall(id="1")]), result("1", "é" * 500))
    assert 10_000 < measured(start, *step, counts=counts)[0] < 10_400
    for bound, _ in (
        measured(user("y" * 40_000), *step, counts=counts),
        measured(start, *step, counts=counts, model="n"),
        measured(start, counts=counts, tools=()),
    ):
        assert bound > 40_000


def test_an_image_is_bounded_by_its_tokens_and_not_its_bytes():
    image = chat.Message(parts=[chat.Part(image_url="data:image/png;base64," + "A" * 10**6)])
    assert 50_000 < measured(image, tools=())[0] < 51_000


@pytest.mark.parametrize(
    ("needed", "most", "window"), [(9000, 0, 32_768), (9000, 8192, 8192), (40_000, 262_144, 65_536)]
)
def test_ollamas_window_grows_with_the_conversation(needed, most, window):
    assert window_tokens(needed, most) == window


@pytest.mark.parametrize(
    ("status", "body", "code", "retry"),
    [
        (429, b'{"error": {"type": "insufficient_quota"}}', "PROVIDER_CREDIT", False),
        (
            429,
            b'{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}',
            "PROVIDER_CREDIT",
            False,
        ),
        (400, b'{"error": {"message": "Your credit balance is too low"}}', "PROVIDER_CREDIT", False),
        (429, b"{}", "RATE_LIMITED", True),
        (400, b'[{"error": {"code": 400, "message": "API key not valid."}}]', "KEY_REJECTED", False),
        (403, b"null", "KEY_REJECTED", False),
        (403, b'{"error": "This model requires moderation. Your input was flagged"}', "BAD_REQUEST", False),
        (403, b'{"error": "`inputs` tokens + `max_new_tokens` must be <= 4097"}', "CONTEXT_TOO_LONG", False),
        (429, b'{"error": "Request too large for gpt-4o on tokens per min"}', "CONTEXT_TOO_LONG", False),
        (400, b'{"error": {"code": "tool_use_failed"}}', "UNAVAILABLE", True),
        (400, b'{"error": {"code": "context_length_exceeded"}}', "CONTEXT_TOO_LONG", False),
        (500, b'{"error": {"message": "Context size has been exceeded."}}', "CONTEXT_TOO_LONG", False),
        (500, b'{"error": "input (2002 tokens) is too large to process."}', "CONTEXT_TOO_LONG", False),
        (413, b"", "CONTEXT_TOO_LONG", False),
        (404, b'{"error": "no such model"}', "BAD_REQUEST", False),
        *((status, b"<html>Oops</html>", "UNAVAILABLE", True) for status in (408, 409, 500, 502, 529)),
    ],
)
def test_errors_are_classified(status, body, code, retry):
    failure = failures.classify(failures.read_response(status, body), "acme", "a-key")
    assert (common.ErrorCode.Name(failure.code), failure.retry) == (f"ERROR_CODE_{code}", retry)
    assert "<html>" not in failure.message


@pytest.mark.parametrize(
    "private",
    [
        "our own key",
        "member 77",
        "sk-proj-ab***yz12",
        "org-Ab12Cd34",
        "user_2abCD3ef",
        "ann@example.com",
        "$12.50",
    ],
)
def test_a_providers_words_lose_keys_ids_and_amounts(private):
    complaint = failures.read_complaint(
        {"error": f"Bad user_message for {private} here", "user_id": "member 77"}
    )
    message = failures.classify(complaint, "acme", "our own key").message
    assert message.endswith("Bad user_message for [removed] here")


@pytest.mark.parametrize(
    ("header", "seconds"), [("2.5", 2.5), ("-1", 0), ("soon", 0), ("Fri, 01 Jan 2100 00:00:00 GMT", 86_400)]
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after_s({"Retry-After": header}) == seconds


@pytest.mark.parametrize(
    ("vectors", "fault"),
    [
        ([[1], [2]], ""),
        ([[1]], "1 vectors for 2 texts"),
        ([[1], []], "an empty vector"),
        ([[1], [1, 2]], "vectors of different sizes"),
        ([[1], [float("nan")]], "a vector that is not finite"),
    ],
)
def test_two_texts_give_two_vectors_of_one_size(vectors, fault):
    assert embeddings.fault_in(vectors, 2) == fault


def test_vectors_are_ordered_by_their_index():
    data = [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]
    assert embeddings.read_vectors({"data": data}) == [[1], [2]]
