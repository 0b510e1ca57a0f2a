"""A rate limit pauses every caller on its key, on every replica."""

import random
import time

from tallyworks.core.runtime import Runtime
from tallyworks.metering.failures import Failure
from tallyworks.metering.live import LiveCall
from tallyworks.v1.common_pb2 import ERROR_CODE_RATE_LIMITED
from tallyworks.v1.metering_pb2 import KeyPaused

# Callers that were refused together need not each tell the other replicas, nor all come back at once.
SLACK_S = 0.1
# Past this, the provider is asked again, in case its limit has been raised.
MAX_PAUSE_S = 300


class Pauses:
    def __init__(self, runtime: Runtime, wait_s: float) -> None:
        self._runtime = runtime
        self._wait_s = wait_s
        self._until: dict[str, float] = {}

    def begin(self, key: str, seconds: float) -> None:
        until = time.time() + min(seconds, MAX_PAUSE_S)
        if until > self._until.get(key, 0) + SLACK_S:
            event = KeyPaused(key=key)
            event.until.FromMilliseconds(int(until * 1000))
            self.hear(event)
            self._runtime.spawn(self._tell(event))

    async def _tell(self, event: KeyPaused) -> None:
        async with self._runtime.db.transaction() as tx:
            await tx.publish(event)

    def hear(self, event: KeyPaused) -> None:
        self._until[event.key] = max(event.until.ToMilliseconds() / 1000, self._until.get(event.key, 0))

    async def wait(self, call: LiveCall, key: str, provider: str) -> None:
        give_up_at = time.time() + self._wait_s
        while (left_s := self._until.get(key, 0) - time.time()) > 0:
            if self._until[key] > give_up_at:
                message = f"{provider} is limiting the rate of calls. Try again in {left_s:.0f} s."
                raise Failure(ERROR_CODE_RATE_LIMITED, message, after_s=left_s)
            await call.sleep(left_s + random.uniform(0, SLACK_S))
        self._until.pop(key, None)
