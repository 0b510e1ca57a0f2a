"""What a call costs, and the most that it could."""

import math
from datetime import datetime
from typing import NamedTuple

from tallyworks.v1.catalog_pb2 import Price, Rates, Tier
from tallyworks.v1.metering_pb2 import Usage

MILLION = 1_000_000


def rates_for(price: Price, input_tokens: int, started_at: datetime) -> Rates:
    minute = started_at.hour * 60 + started_at.minute
    for tier in reversed(price.tiers):
        if input_tokens > tier.above_input_tokens and _is_open(tier, minute):
            return tier.rates
    return price.rates


def _is_open(tier: Tier, minute: int) -> bool:
    if tier.from_minute < tier.until_minute:
        return tier.from_minute <= minute < tier.until_minute
    return minute >= tier.from_minute or minute < tier.until_minute


def cost_micros(rates: Rates, usage: Usage) -> int:
    """Bills each part of the input and the output once, at its own rate, and rounds up once."""
    said = {field.name: value for field, value in rates.ListFields()}
    write_rate = said.get("cache_write_micros", rates.input_micros)
    hour_writes = min(usage.cache_write_hour_tokens, usage.cache_write_tokens)
    reasoning = min(usage.reasoning_tokens, usage.output_tokens)
    total = (
        max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * rates.input_micros
        + usage.cached_tokens * said.get("cache_read_micros", rates.input_micros)
        + (usage.cache_write_tokens - hour_writes) * write_rate
        + hour_writes * said.get("cache_write_hour_micros", write_rate)
        + (usage.output_tokens - reasoning) * rates.output_micros
        + reasoning * said.get("reasoning_micros", rates.output_micros)
    )
    return -(-int(total) // MILLION)


class Ceiling(NamedTuple):
    """The dearest rates that could apply to a call, in micro-dollars per million tokens."""

    input_tokens: int
    # What a hub compares its hosts' prices with. It leaves out the premium on cache writes.
    plain_input_micros: int
    input_micros: int
    output_micros: int

    def cost_micros(self, output_tokens: int) -> int:
        return -(-(self.input_tokens * self.input_micros + output_tokens * self.output_micros) // MILLION)

    def affordable(self, micros: int, wanted_tokens: int) -> int:
        """How many of the wanted output tokens this sum pays for. Negative if not even the input."""
        left = max(0, micros) * MILLION - self.input_tokens * self.input_micros
        if left < 0:
            return -1
        return min(wanted_tokens, left // self.output_micros) if self.output_micros else wanted_tokens


def ceiling_for(price: Price, input_tokens: int, factor: float = 1) -> Ceiling:
    """Cache writes that last an hour are left out, as no request asks for one."""
    possible = [price.rates, *(tier.rates for tier in price.tiers if input_tokens > tier.above_input_tokens)]
    dearest = (
        max(rates.input_micros for rates in possible),
        max(max(rates.input_micros, rates.cache_read_micros, rates.cache_write_micros) for rates in possible),
        max(max(rates.output_micros, rates.reasoning_micros) for rates in possible),
    )
    return Ceiling(input_tokens, *(math.ceil(rate * factor) for rate in dearest))
