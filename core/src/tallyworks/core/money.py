"""Money is a whole number of micro-dollars inside, and a decimal string outside."""

import math
import re
from decimal import Decimal

MICROS_PER_USD = 1_000_000
MAX_USD = 1_000_000_000


def parse_usd(text: str) -> int:
    """Reads an amount that a person typed. Nothing is rounded or guessed."""
    match = re.fullmatch(r"(?:US)?\$? ?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})", text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not an amount in US dollars. Write it like 2 or 0.50.")
    amount = Decimal(match[1])
    if amount > MAX_USD:
        raise ValueError(f"{text} is more than the largest amount, {MAX_USD} US dollars.")
    if amount * MICROS_PER_USD % 1:
        raise ValueError(f"{text} has more than six decimal places.")
    return to_micros(amount)


def to_micros(usd: Decimal) -> int:
    """Rounds up, so that a cost or a price is never understated."""
    return math.ceil(usd * MICROS_PER_USD)


def format_usd(micros: int) -> str:
    """Exact, with two to six decimal places."""
    if micros < 0:
        return f"-{format_usd(-micros)}"
    digits = str(micros).zfill(7)
    return f"{digits[:-6]}.{digits[-6:-4]}{digits[-4:].rstrip('0')}"
