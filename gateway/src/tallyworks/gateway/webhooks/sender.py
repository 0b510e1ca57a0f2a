"""Turns events into deliveries, and makes the requests."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import aiohttp
from pydantic import NonNegativeFloat, PositiveFloat

from tallyworks.core import outbound
from tallyworks.core.bus import Envelope
from tallyworks.core.errors import Refusal
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.core.settings import Environment
from tallyworks.gateway.webhooks import deliveries, messages
from tallyworks.gateway.webhooks.deliveries import Outcome
from tallyworks.gateway.webhooks.endpoints import webhooks
from tallyworks.v1 import webhooks_pb2 as pb
from tallyworks.v1.announcements_pb2 import MilestoneReached
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN
from tallyworks.v1.metering_pb2 import BudgetThresholdReached

MAX_AT_ONCE = 100
# Retries, and what another replica left behind, wake nobody. It is just over the first retry's delay.
SWEEP_S = 6
# How long after an attempt's timeout its replica is taken for dead.
GRACE_S = 15


class WebhookSettings(Environment):
    # The longest attempt at a delivery.
    webhook_timeout_s: PositiveFloat = 15
    # The waits between attempts, each lengthened by up to 10%.
    webhook_retry_delays_s: list[NonNegativeFloat] = [5, 60, 300, 1800, 7200, 18000, 57600]  # noqa: RUF012


def answered(status: int, retry_after_s: float) -> Outcome:
    if 200 <= status < 300:
        return Outcome(http_status=status)
    if 300 <= status < 400:
        return Outcome("The receiver redirected the request. Add the URL that it redirects to.", status)
    error = f"The receiver answered with status {status}."
    return Outcome(error, status, worth_retrying=status != 410, retry_after_s=retry_after_s)


class Sender:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._db = runtime.db
        self._vault = Vault(runtime.settings)
        self._limits = WebhookSettings()
        self._attempts: set[asyncio.Task[None]] = set()
        self._news = asyncio.Event()
        # A burst of attempts must leave the pool's connections to people's requests.
        self._db_turn = asyncio.Lock()

    def start(self) -> None:
        runtime = self._runtime
        runtime.every(1, partial(runtime.bus.consume, "webhooks", MilestoneReached, self._enqueue))
        runtime.every(1, partial(runtime.bus.consume, "webhooks", BudgetThresholdReached, self._enqueue))
        runtime.every(1, self._dispatch)
        runtime.every(3600, partial(deliveries.forget_old, self._db))

    async def _enqueue(self, source: messages.Source, envelope: Envelope) -> None:
        await deliveries.enqueue(self._db, source, envelope)
        self._news.set()

    async def _dispatch(self) -> None:
        lease_s = self._limits.webhook_timeout_s + GRACE_S
        while True:
            self._news.clear()
            for delivery in await deliveries.claim(self._db, MAX_AT_ONCE - len(self._attempts), lease_s):
                attempt = self._runtime.spawn(self._attempt(delivery))
                self._attempts.add(attempt)
                attempt.add_done_callback(self._ended)
            with suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_S):
                    await self._news.wait()

    def _ended(self, attempt: asyncio.Task[None]) -> None:
        self._attempts.discard(attempt)
        self._news.set()

    async def _attempt(self, delivery: pb.Delivery) -> None:
        async with self._db_turn:
            webhook = await webhooks.find(self._db, webhooks.c.id == delivery.webhook_id)
        if webhook:
            outcome = await self._send(webhook, delivery)
            async with self._db_turn:
                await deliveries.settle(self._db, delivery, outcome, self._limits.webhook_retry_delays_s)

    async def _send(self, webhook: pb.Webhook, delivery: pb.Delivery) -> Outcome:
        """An error is told in our own words, since the client's may quote the receiver or the proxy."""
        timeout_s = self._limits.webhook_timeout_s
        try:
            async with asyncio.timeout(timeout_s):
                return await self._post(webhook, delivery)
        except Refusal as refusal:
            return Outcome(refusal.message, worth_retrying=refusal.code != ERROR_CODE_FORBIDDEN)
        except TimeoutError:
            return Outcome(f"The receiver did not answer within {timeout_s:g} s.")
        except aiohttp.ClientSSLError:
            return Outcome("No TLS connection could be made. Check the receiver's certificate.")
        except (aiohttp.ClientError, UnicodeError) as error:
            if private := outbound.refusal_of(error):
                return Outcome(private.message, worth_retrying=False)
            return Outcome("The receiver could not be reached, or did not answer in HTTP.")

    async def _post(self, webhook: pb.Webhook, delivery: pb.Delivery) -> Outcome:
        """The answer's body is never read."""
        settings, url = self._runtime.settings, self._vault.open(webhook.url, webhook.id)
        if not webhook.made_by_owner:
            settings = settings.model_copy(update={"local": False})
        headers = messages.headers(self._vault.open(webhook.secret, url), delivery, int(time.time()))
        async with (
            await outbound.session(settings, url, auto_decompress=False) as http,
            http.post(url, data=delivery.payload, headers=headers, allow_redirects=False) as response,
        ):
            return answered(response.status, outbound.retry_after_s(response.headers))
