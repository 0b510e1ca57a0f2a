"""Limits how fast one sender's requests come, in this process."""

import time

from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_RATE_LIMITED

BURST_S = 10
MAX_SENDERS = 10_000


class Throttle:
    """Each request puts its sender further into debt, which time pays off."""

    def __init__(self, per_s: float) -> None:
        self._per_s = per_s
        self._clear_at: dict[str, float] = {}

    def take(self, sender: str, weight: float) -> None:
        now = time.monotonic()
        debt_s = max(self._clear_at.get(sender, now) - now, 0) + weight / self._per_s
        if weight and debt_s > BURST_S:
            raise Refusal(ERROR_CODE_RATE_LIMITED, "Too many requests. Wait a moment, and send fewer.")
        self._clear_at.pop(sender, None)
        if len(self._clear_at) >= MAX_SENDERS:
            del self._clear_at[next(iter(self._clear_at))]
        self._clear_at[sender] = now + debt_s
