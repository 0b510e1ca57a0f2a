"""Cache rules and prices."""

import math
from decimal import Decimal

import anthropic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyworks.scripted import Model
from tallyworks.scripted.bill import charge
from tallyworks.scripted.cache import CacheUse

LONG = "x" * 8000
LONG_TOKENS = 2003

at_anthropic = pytest.mark.parametrize("dialect", ["anthropic"])


def text(words, ttl=None):
    return {"type": "text", "text": words} | (
        {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    )


def read_and_written(client, content, **more):
    messages = [{"role": "user", "content": content}]
    usage = client.sdk.messages.create(model="scripted", max_tokens=10, messages=messages, **more).usage
    return usage.cache_read_input_tokens, usage.cache_creation_input_tokens


@at_anthropic
@pytest.mark.parametrize(
    ("content", "more", "expected"),
    [
        ([text(LONG, "5m")], {}, (LONG_TOKENS, 0)),
        ([text(LONG)], {}, (0, 0)),
        (LONG, {"cache_control": {"type": "ephemeral"}}, (LONG_TOKENS, 0)),
        ([text(LONG), text("more", "5m")], {}, (LONG_TOKENS, 4)),
        ([text(LONG), *[text("more")] * 18, text("more", "5m")], {}, (LONG_TOKENS, 76)),
        ([text(LONG), *[text("more")] * 19, text("more", "5m")], {}, (0, LONG_TOKENS + 80)),
        ([text(LONG, "5m")], {"system": "News"}, (0, LONG_TOKENS + 4)),
        ([text(LONG, "5m")], {"tools": [{"name": "t", "input_schema": {}}]}, (0, LONG_TOKENS + 11)),
        ([text("x" * 4000, "5m")], {}, (0, 0)),
    ],
    ids=["same", "no mark", "string", "mark moved", "in reach", "out of reach", "system", "tools", "short"],
)
def test_anthropic_reads_a_marked_prefix_within_reach(client, content, more, expected):
    assert read_and_written(client, [text(LONG, "5m")]) == (0, LONG_TOKENS)
    assert read_and_written(client, content, **more) == expected


@at_anthropic
def test_anthropic_stores_only_at_marks(client):
    read_and_written(client, [text(LONG), text("this", "5m")])
    assert read_and_written(client, [text(LONG), text("that", "5m")]) == (0, LONG_TOKENS + 4)


@at_anthropic
def test_reads_and_writes_are_billed_at_their_own_prices(provider, client):
    for content in ([text(LONG, "5m")], [text(LONG, "5m")], [text(LONG), text("more", "1h")]):
        read_and_written(client, content)
    # Each answer costs 30. The inputs are 2003 x 3.75, then 2003 x 0.3, then that and 4 x 6.
    assert [entry.cost_micros for entry in provider.bill] == [7542, 631, 655]
    assert [entry.input_tokens for entry in provider.bill] == [2003, 2003, 2007]


@at_anthropic
@pytest.mark.parametrize(
    ("content", "more", "reason"),
    [
        ([text("a", "5m")] * 5, {}, "maximum of 4 blocks"),
        ([text("a", "5m"), text("b", "1h")], {}, "must not come after"),
        ([text("a"), text("")], {}, "must be non-empty"),
        ("", {}, "non-empty content"),
        ("Hello", {"extra_body": {"max_tokens": None}}, "max_tokens: Field required"),
        ([{"text": "a"}], {}, "Missing required parameter"),
    ],
)
def test_anthropic_refuses_malformed_prompts(client, content, more, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        read_and_written(client, content, **more)


@pytest.mark.parametrize("dialect", ["openai", "responses"])
@pytest.mark.parametrize(("opening", "cached"), [("x" * 7600, 1920), ("x" * 3000, 0)], ids=["long", "short"])
def test_openai_caches_long_prefixes_unasked(provider, client, opening, cached):
    for ending in ("this", "that"):
        client.ask([{"role": "user", "content": opening}, {"role": "user", "content": ending}])
    assert [entry.cached_tokens for entry in provider.bill] == [0, cached]


@settings(derandomize=True, max_examples=100)
@given(
    prices=st.lists(st.decimals(0, 1000, places=6), min_size=4, max_size=4),
    counts=st.lists(st.integers(0, 10**7), min_size=4, max_size=4),
)
def test_a_charge_is_exact_and_rounded_up_once(prices, counts):
    plain, output, read, written = counts
    entry = charge("m", Model(*map(str, prices)), plain + read + written, output, CacheUse(read, written))
    assert entry.cost_micros == math.ceil(sum(map(Decimal.__mul__, prices, counts)))
