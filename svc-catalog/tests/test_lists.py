import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.catalog import entry, price
from tallyworks.catalog import library_reader, lists
from tallyworks.v1 import catalog_pb2 as pb

TYPED = {"price_source": pb.PRICE_SOURCE_PROVIDER}


def read(**fields):
    (model,) = lists.read_page({"data": [{"id": "m", **fields}]})
    return model


def deepinfra(*tags, **pricing):
    return {"owned_by": "deepinfra", "metadata": {"tags": list(tags), "pricing": pricing, "max_tokens": 9}}


def tiers_of(*overrides, prompt="0.000001"):
    found = read(pricing={"prompt": prompt, "completion": "0.000002", "overrides": list(overrides)}).price
    return found.rates.input_micros, [
        (tier.above_input_tokens, tier.from_minute, tier.until_minute, tier.rates.input_micros)
        for tier in found.tiers
    ]


@pytest.mark.parametrize(
    ("fields", "facts"),
    [
        ({}, {}),
        ({"pricing": {"prompt": "0.0000003", "completion": "1.5e-6"}}, {"price": price(0.3, 1.5), **TYPED}),
        ({"pricing": {"prompt": "0", "completion": "0"}}, {"price": price(0, 0), **TYPED}),
        ({"pricing": {"prompt": "-1", "completion": "-1"}}, {"price_varies": True, **TYPED}),
        ({"pricing": {"prompt": "0", "completion": "0", "request": "0.01"}}, TYPED),
        ({"pricing": {"prompt": "NaN", "completion": "1"}, "context_length": 8}, {"context_tokens": 8}),
        ({"pricing": {"prompt": "0.000001"}}, {}),
        ({"pricing": {"input": "0.000003", "output": "0.000015"}}, {}),
        ({"pricing": {"prompt": 3, "completion": 15}}, {}),
        ({"context_window": 9, "max_completion_tokens": 4}, {"context_tokens": 9, "max_output_tokens": 4}),
        ({"meta": {"n_ctx": 4096, "n_ctx_train": 8192}}, {"context_tokens": 4096}),
        ({"max_model_len": 7, "context_length": None}, {"context_tokens": 7}),
        ({"context_length": 2**40}, {}),
        (deepinfra(input_tokens=0.2, output_tokens=2.5), {"price": price(0.2, 2.5), **TYPED}),
        (deepinfra("embed", input_tokens=0.01), {"price": price(0.01, 0), **TYPED}),
        (deepinfra(input_tokens=0.2), {}),
        (deepinfra(per_image_unit=0.005), {}),
        (deepinfra(input_tokens=0.2, output_tokens=2.5) | {"owned_by": "another"}, {}),
    ],
)
def test_an_entry_gives_only_the_facts_that_it_states(fields, facts):
    model = read(**fields)
    model.ClearField("abilities")
    assert model == pb.Model(name="m", **facts)


def test_an_absent_ability_is_silence_and_an_unlisted_one_is_false():
    assert not read().abilities.ListFields()
    assert read(supported_parameters=["reasoning"]).abilities == pb.Abilities(tools=False, reasoning=True)


def test_a_bare_array_has_prices_per_million_and_its_zeros_are_not_free():
    chat, hourly = lists.read_page(
        [
            {"id": "chat", "pricing": {"input": 0.060000000000000005, "output": 2, "cached_input": 0}},
            {"id": "hourly", "pricing": {"input": 0, "output": 0, "hourly": 3}},
        ]
    )
    assert chat.price == price(0.06, 2)
    assert not hourly.HasField("price")


def test_an_override_inherits_other_rates_and_one_with_an_unknown_condition_is_left_out():
    long = {"min_prompt_tokens": 200, "completion": "0.000009"}
    assert tiers_of(long, {"region": ["eu"], "prompt": "0"}) == (10**6, [(200, 0, 0, 10**6)])


def test_a_price_with_time_windows_reads_the_same_at_any_hour():
    day = {"utc_start": 30, "utc_end": 1630, "prompt": "0.000002"}
    night = {"utc_start": 1630, "utc_end": 30, "prompt": "0.000001"}
    expected = (2 * 10**6, [(0, 30, 990, 2 * 10**6), (0, 990, 30, 10**6)])
    assert tiers_of(day, night) == tiers_of(day, night, prompt="0.000002") == expected


def test_a_cheap_weekend_does_not_hide_a_weekdays_peak():
    peak = {"utc_days": ["monday"], "utc_start": 100, "utc_end": 400, "prompt": "0.000002"}
    weekend = {"utc_days": ["sunday"], "prompt": "0.000001"}
    assert tiers_of(peak, weekend)[1] == [(0, 0, 0, 10**6), (0, 60, 240, 2 * 10**6)]


NAMES = """pricing prompt completion overrides utc_start utc_days min_prompt_tokens input output request meta
    n_ctx context_length architecture input_modalities capabilities thinking supported alias_target slug"""
KEYS = st.sampled_from(NAMES.split())
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["1", "-1", "1e999999", "x"])
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=8
)


@given(st.dictionaries(KEYS, VALUES), VALUES)
def test_a_malformed_entry_costs_no_other_its_place(fields, junk):
    found = lists.read_page([{"id": "odd", **fields}, junk, entry("fine")])
    assert [model.name for model in found] == ["odd", "fine"]


def described(provider, name, year=2027, month=1):
    model = pb.Model(provider=provider, name=name)
    library_reader.describe(model, datetime(year, month, 1, tzinfo=UTC))
    return model


def test_the_librarys_tiers_windows_and_dates_carry_over():
    (long,) = described("anthropic", "claude-sonnet-4-5-20250929").price.tiers
    assert (long.above_input_tokens, long.rates.output_micros) == (200_000, 22_500_000)
    assert long.rates.cache_write_hour_micros == 12_000_000
    now = described("deepseek", "deepseek-v4-pro").price
    assert [(tier.from_minute, tier.until_minute) for tier in now.tiers] == [(60, 240), (360, 600)]
    assert (now.rates.input_micros, now.tiers[0].rates.input_micros) == (660_000, 1_320_000)
    assert described("deepseek", "deepseek-v4-pro", 2026, 7).price.rates.input_micros == 435_000


def test_a_model_that_the_library_bills_by_the_hour_is_not_free():
    assert not described("openai", "whisper-1").HasField("price")


def test_the_service_does_not_load_the_library():
    check = "import sys, tallyworks.catalog.service; print('genai_prices' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
