"""The path of every call: resolve, then hold, attempt and settle until one attempt ends it."""

import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tallyworks.core import telemetry
from tallyworks.core.cache import Cache
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import as_refusal
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.metering import ledger, observing, pricing
from tallyworks.metering.admission import Admission, Grant
from tallyworks.metering.dialects.reading import Bill
from tallyworks.metering.failures import Failure
from tallyworks.metering.holds import Holds, Settlement
from tallyworks.metering.live import LiveCall
from tallyworks.metering.pauses import Pauses
from tallyworks.metering.settings import MeteringSettings
from tallyworks.metering.transcripts import Transcripts
from tallyworks.metering.upstream import Route, Upstream
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.catalog_pb2 import CatalogChanged
from tallyworks.v1.catalog_service_pb2 import ResolveRequest
from tallyworks.v1.catalog_service_pb2_grpc import CatalogServiceStub


@dataclass
class Attempt:
    """The work fills in `bill` however it ends, if it may have been billed."""

    grant: Grant
    bill: Bill | None = None
    operation: str = "chat"
    # Committed together with the ledger's row.
    memos: dict[str, bytes] = field(default_factory=dict)


class Meter:
    def __init__(self, runtime: Runtime, settings: MeteringSettings) -> None:
        self.settings = settings
        self.holds = Holds(runtime, settings.lease_s)
        self.admission = Admission(runtime.db, self.holds, settings.wait_s)
        self.upstream = Upstream(runtime.settings, settings.silence_s)
        self.transcripts = Transcripts()
        self._runtime = runtime
        self._pauses = Pauses(runtime, settings.wait_s)
        self._catalog = runtime.client(CatalogServiceStub, "catalog")
        self._vault = Vault(runtime.settings)
        self._routes: Cache[Route] = Cache()

    async def start(self) -> None:
        self._runtime.cleanup.push_async_callback(self.upstream.close)
        self.holds.start_upkeep()
        self._runtime.every(60, self.transcripts.expire)
        self._runtime.metrics.readers.append(lambda: observing.metrics(self._runtime.db))
        await self._runtime.bus.listen(CatalogChanged, lambda _: self._routes.clear())
        await self._runtime.bus.listen(pb.KeyPaused, self._pauses.hear)

    async def resolve(self, request: ResolveRequest) -> Route:
        async def load() -> Route:
            resolution = await self._catalog.Resolve(request)
            sealed = resolution.HasField("key")
            return Route(
                resolution, self._vault.open(resolution.key, resolution.provider.url) if sealed else ""
            )

        return await self._routes.get(request.SerializeToString(), load)

    def ceiling(self, route: Route, input_tokens: int) -> pricing.Ceiling | None:
        resolution = route.resolution
        if not resolution.model.HasField("price"):
            return None
        factor = self.settings.hub_ceiling if resolution.provider.routes else 1
        return pricing.ceiling_for(resolution.model.price, input_tokens, factor)

    async def run(
        self,
        call: LiveCall,
        route: Route,
        heading: pb.Call,
        ceiling: pricing.Ceiling | None,
        wanted_tokens: int,
        work: Callable[[Attempt], Awaitable[None]],
        *,
        outside: bool = False,
    ) -> Attempt:
        """Returns the attempt that succeeded. Each one has a hold, and a row if it may have been billed."""
        key = route.resolution.key_id or f"{heading.workspace_id}/{heading.provider}"
        attempts = 0
        while True:
            await self._pauses.wait(call, key, heading.provider)
            attempt = Attempt(await self.admission.admit(call, heading, ceiling, wanted_tokens))
            attempts += 1
            try:
                await self._perform(call, route, attempt, work)
            except Failure as failure:
                backoff_s = self.settings.backoff_s * 2 ** (attempts - 1) * random.uniform(1, 1.5)
                if failure.code == common.ERROR_CODE_RATE_LIMITED:
                    self._pauses.begin(key, failure.after_s or backoff_s)
                delay_s = max(backoff_s, failure.after_s)
                # An outside client builds its answer from the frames. Any other takes the completion.
                forwarded = outside and any(frame.ByteSize() for frame in call.frames)
                patient = attempts < self.settings.attempts and delay_s <= self.settings.wait_s
                if forwarded or not (failure.retry and patient):
                    raise
                await call.sleep(delay_s)
            else:
                return attempt

    async def _perform(
        self, call: LiveCall, route: Route, attempt: Attempt, work: Callable[[Attempt], Awaitable[None]]
    ) -> None:
        started_at, started = datetime.now(UTC), time.monotonic()
        failure: Refusal | None = None
        try:
            with call.interruptible():
                await work(attempt)
        except Exception as error:
            failure = as_refusal(error)
        draft, row = attempt.grant.draft, None
        if attempt.bill:
            row = pb.Call()
            row.CopyFrom(draft)
            for guessed in ("input_tokens", "output_tokens", "estimated", "cost_micros"):
                row.ClearField(guessed)
            row.MergeFrom(ledger.priced(attempt.bill, route.resolution, started_at))
            row.latency_ms = round((time.monotonic() - started) * 1000)
            row.over_hold = draft.cost_source == pb.COST_SOURCE_HOLD and row.cost_micros > row.held_micros
            if failure:
                row.error = failure.code
        if telemetry.EXPORTING:
            observing.trace_attempt(attempt.operation, draft, row, started_at, failure)
        await self.holds.settle(draft.project_id, Settlement(draft.id, row, attempt.memos, draft.call_id))
        if failure:
            raise failure
