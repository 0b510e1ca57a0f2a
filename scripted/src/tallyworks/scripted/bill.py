"""The provider's own account of what each request cost."""

import math
import time
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from tallyworks.scripted.cache import CacheUse
from tallyworks.scripted.script import Model

HOUR_WRITE_MULTIPLIER = 2

_exact = cache(Fraction)


@dataclass(frozen=True, slots=True)
class Charge:
    """One billed request. `input_tokens` is a total that includes cache reads and writes."""

    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost_micros: int
    finished_at: float


def charge(
    name: str,
    model: Model,
    input_tokens: int,
    output_tokens: int,
    cached: CacheUse,
    reported_usd: str | None = None,
) -> Charge:
    if reported_usd is not None:
        micros = Fraction(reported_usd) * 1_000_000
    else:
        # Dollars per million tokens are micro-dollars per token.
        lines = [
            (input_tokens - cached.read_tokens - cached.write_tokens, model.input),
            (cached.read_tokens, model.cache_read or model.input),
            (cached.write_tokens - cached.hour_write_tokens, model.cache_write or model.input),
            (cached.hour_write_tokens * HOUR_WRITE_MULTIPLIER, model.input),
            (output_tokens, model.output),
        ]
        micros = sum((_exact(price) * tokens for tokens, price in lines if tokens), Fraction())
    return Charge(
        model=name,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=cached.read_tokens,
        cache_write_tokens=cached.write_tokens,
        cost_micros=math.ceil(micros),
        finished_at=time.monotonic(),
    )
