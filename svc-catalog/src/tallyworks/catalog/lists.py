"""Reads the entries of providers' model lists. Whatever an entry does not say is left unset."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from tallyworks.catalog.facts import NAME
from tallyworks.core.money import to_micros
from tallyworks.v1 import catalog_pb2 as pb

Json = Mapping[str, Any]

# What reading a value of the wrong shape or size raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError)
MILLION = 1_000_000
# Limits travel in GraphQL's Int.
MAX_TOKENS = 2**31 - 1
MAX_TIERS = 50

_PER_TOKEN = {
    "input_micros": "prompt",
    "output_micros": "completion",
    "cache_read_micros": "input_cache_read",
    "cache_write_micros": "input_cache_write",
    "cache_write_hour_micros": "input_cache_write_1h",
    "reasoning_micros": "internal_reasoning",
}
_PER_MILLION = {"input_micros": "input", "output_micros": "output", "cache_read_micros": "cached_input"}
_IN_METADATA = {
    "input_micros": "input_tokens",
    "output_micros": "output_tokens",
    "cache_read_micros": "cache_read_tokens",
}
_CONDITIONS = {"min_prompt_tokens", "utc_start", "utc_end", "utc_days"}


def _rates(pricing: Json, names: Mapping[str, str], scale: int) -> pb.Rates:
    # Rounding first drops the noise of a binary float, as in 0.060000000000000005.
    given = {field: pricing[name] for field, name in names.items() if pricing.get(name) is not None}
    rates = {field: to_micros(round(Decimal(str(price)) * scale, 12)) for field, price in given.items()}
    # A zero here means that there is no such charge of its own, not that these tokens are free.
    return pb.Rates(**{field: micros for field, micros in rates.items() if micros})


def _dearness(tier: pb.Tier) -> tuple[int, int]:
    return tier.above_input_tokens, tier.rates.input_micros + tier.rates.output_micros


def _minute(clock: int) -> int:
    return (clock // 100 * 60 + clock % 100) % (24 * 60)


def _per_token_price(pricing: Json) -> pb.Price:
    # Prices are strings, so any other key that is not one is a condition which this code cannot judge.
    overrides = [
        override
        for override in (pricing.get("overrides") or ())[:MAX_TIERS]
        if all(key in _CONDITIONS or isinstance(value, str) for key, value in override.items())
    ]
    tiers = [
        pb.Tier(
            above_input_tokens=override.get("min_prompt_tokens"),
            from_minute=_minute(override.get("utc_start") or 0),
            until_minute=_minute(override.get("utc_end") or 0),
            rates=_rates({**pricing, **override}, _PER_TOKEN, MILLION),
        )
        for override in overrides
    ]
    if any("utc_days" in override for override in overrides):
        # A tier has no weekdays. Where the days differ, the dearest one wins.
        tiers.sort(key=_dearness)
    windows = [
        tier for tier in tiers if tier.from_minute != tier.until_minute and not tier.above_input_tokens
    ]
    # Beside windows, the top-level price is that of the moment, and would change at every sync.
    rates = max(windows, key=_dearness).rates if windows else _rates(pricing, _PER_TOKEN, MILLION)
    return pb.Price(rates=rates, tiers=tiers)


def _pricing(entry: Json, *, per_million: bool) -> pb.Model:
    """A price is read only in a shape whose unit is known: the same keys mean other units elsewhere."""
    pricing = entry["pricing"]
    model = pb.Model(price_source=pb.PRICE_SOURCE_PROVIDER)
    if isinstance(pricing.get("prompt"), str):
        if min(Decimal(pricing["prompt"]), Decimal(pricing["completion"])) < 0:
            model.price_varies = True
        elif not Decimal(pricing.get("request") or 0):
            model.price.CopyFrom(_per_token_price(pricing))
        return model
    # Together lists zeros for what it bills by the hour or by the image.
    if per_million and pricing["input"] > 0 and pricing["output"] >= 0:
        model.price.rates.CopyFrom(_rates(pricing, _PER_MILLION, 1))
        return model
    return pb.Model()


def _count(*candidates: object) -> int:
    return next((one for one in candidates if type(one) is int and 0 < one <= MAX_TOKENS), 0)


def _has(names: object, name: str) -> bool | None:
    return name in names if isinstance(names, list) else None


def _at(entry: Any, *path: str) -> Any:
    for key in path:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry


def _limits(entry: Json) -> pb.Model:
    windows = ("context_length", "context_window", "max_input_tokens", "max_model_len")
    return pb.Model(
        context_tokens=_count(_at(entry, "meta", "n_ctx"), *map(entry.get, windows)),
        max_output_tokens=_count(
            _at(entry, "top_provider", "max_completion_tokens"),
            entry.get("max_completion_tokens"),
            entry.get("max_tokens"),
        ),
    )


def _abilities(entry: Json) -> pb.Model:
    parameters = entry.get("supported_parameters")
    outputs = _at(entry, "architecture", "output_modalities")
    abilities = pb.Abilities(
        tools=_has(parameters, "tools"),
        reasoning=_has(parameters, "reasoning"),
        reads_images=_has(_at(entry, "architecture", "input_modalities"), "image"),
        makes_images=entry.get("type") == "image" or _has(outputs, "image"),
        embedding=entry.get("type") == "embedding" or _has(outputs, "embeddings"),
    )
    anthropic = pb.Abilities(
        reads_images=_at(entry, "capabilities", "image_input", "supported"),
        reasoning=_at(entry, "capabilities", "thinking", "supported"),
    )
    abilities.MergeFrom(anthropic)
    return pb.Model(abilities=abilities)


def _metadata(entry: Json) -> pb.Model:
    """DeepInfra's facts. Its `max_tokens` is often the whole window, which it would refuse as a limit."""
    said = entry["metadata"] if entry["owned_by"] == "deepinfra" else {}
    tags, pricing = said.get("tags"), said.get("pricing") or {}
    abilities = pb.Abilities(
        reads_images=_has(tags, "vision"), reasoning=_has(tags, "reasoning"), embedding=_has(tags, "embed")
    )
    model = pb.Model(abilities=abilities, context_tokens=_count(said.get("context_length")))
    if pricing.get("input_tokens") and (abilities.embedding or pricing.get("output_tokens")):
        model.price.rates.CopyFrom(_rates(pricing, _IN_METADATA, 1))
        model.price_source = pb.PRICE_SOURCE_PROVIDER
    return model


def _read(name: object, entry: Json, *readers: Callable[[Json], pb.Model]) -> pb.Model | None:
    """A malformed fact is silence: it costs neither the entry's other facts nor the list."""
    if not isinstance(name, str) or not NAME.fullmatch(name):
        return None
    model = pb.Model(name=name)
    for reader in readers:
        with suppress(*MALFORMED):
            model.MergeFrom(reader(entry))
    return model


def read_page(page: Any) -> list[pb.Model]:
    """A page of `/models`, in the OpenAI or the Anthropic dialect."""
    bare = isinstance(page, list)
    listed = page if bare else page["data"]
    if not isinstance(listed, list):
        raise TypeError("not a list of models")
    found = (
        _read(
            _at(entry, "id"),
            entry,
            _limits,
            _abilities,
            _metadata,
            lambda entry: _pricing(entry, per_million=bare),
            lambda entry: pb.Model(alias_target=entry["alias_target"]["slug"][:300]),
        )
        for entry in listed
        if _at(entry, "active") is not False
    )
    return [model for model in found if model]


def _shown(details: Json) -> pb.Model:
    capabilities = details.get("capabilities")
    architecture = _at(details, "model_info", "general.architecture")
    abilities = pb.Abilities(
        tools=_has(capabilities, "tools"),
        reads_images=_has(capabilities, "vision"),
        makes_images=_has(capabilities, "image"),
        reasoning=_has(capabilities, "thinking"),
        embedding=_has(capabilities, "embedding"),
    )
    window = _count(_at(details, "model_info", f"{architecture}.context_length"))
    return pb.Model(abilities=abilities, context_tokens=window)


def read_ollama(name: object, details: Json) -> pb.Model | None:
    """A name from `/api/tags`, with what `/api/show` says of it."""
    return _read(name, details, _shown)
