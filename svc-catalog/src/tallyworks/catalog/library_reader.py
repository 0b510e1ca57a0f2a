"""Translates genai-prices' data. As a program, it reads a list of models and writes those that it knows."""

import sys
from datetime import UTC, datetime, time
from decimal import Decimal

from genai_prices import data, types

from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.core.money import to_micros
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc

RATES = {
    "input_micros": "input_mtok",
    "output_micros": "output_mtok",
    "cache_read_micros": "cache_read_mtok",
    "cache_write_micros": "cache_write_mtok",
    "cache_write_hour_micros": "cache_write_1h_mtok",
    "reasoning_micros": "output_reasoning_mtok",
}


def _rate(price: Decimal | types.TieredPrices, above_tokens: int) -> int:
    if isinstance(price, types.TieredPrices):
        price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above_tokens)][-1]
    return to_micros(price)


def _tiers(prices: types.ModelPrice, from_minute: int = 0, until_minute: int = 0) -> list[pb.Tier]:
    """The base rates, then those for each longer input."""
    given = {field: price for field, name in RATES.items() if (price := vars(prices).get(name)) is not None}
    tiered = [price for price in given.values() if isinstance(price, types.TieredPrices)]
    return [
        pb.Tier(
            above_input_tokens=start,
            from_minute=from_minute,
            until_minute=until_minute,
            rates=pb.Rates(**{field: _rate(price, start) for field, price in given.items()}),
        )
        for start in sorted({0, *(tier.start for price in tiered for tier in price.tiers)})
    ]


def _minute(moment: time) -> int:
    return moment.hour * 60 + moment.minute


def price_of(model: types.ModelInfo, today: datetime) -> pb.Price | None:
    """None for a model that is billed by something other than tokens, which must not pass as free."""
    listed = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    standard, windows = listed[0].prices, []
    for entry in listed:
        when = entry.constraint
        if isinstance(when, types.TimeOfDateConstraint):
            windows += _tiers(entry.prices, _minute(when.start_time), _minute(when.end_time))
        elif when is None or when.active(today):
            standard, windows = entry.prices, []
    units = {name for name, price in vars(standard).items() if price is not None}
    if units and ("input_mtok" not in units or "requests_kcount" in units):
        return None
    base, *longer = _tiers(standard)
    return pb.Price(rates=base.rates, tiers=longer + windows)


def describe(model: pb.Model, today: datetime) -> bool:
    provider = next(one for one in data.providers if one.id == BUILT_INS[model.provider].library)
    known = provider.find_model(model.name)
    if known:
        model.MergeFrom(pb.Model(price=price_of(known, today), context_tokens=known.context_window or 0))
    return known is not None


if __name__ == "__main__":
    asked = rpc.ListModelsResponse.FromString(sys.stdin.buffer.read())
    found = [model for model in asked.models if describe(model, datetime.now(UTC))]
    sys.stdout.buffer.write(rpc.ListModelsResponse(models=found).SerializeToString())
