"""Calls in progress in this process. A call outlives its callers, and any number may follow it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager

from tallyworks.core.errors import Refusal
from tallyworks.core.runtime import Runtime
from tallyworks.metering.settings import MeteringSettings
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

log = logging.getLogger(__name__)

SETTLE_AT_EXIT_S = 5

Key = tuple[str, str, str]


def key_of(scope: common.Scope, call_id: str) -> Key:
    return scope.workspace_id, scope.project_id, call_id


def cancelled() -> Refusal:
    return Refusal(common.ERROR_CODE_CANCELLED, "The call was cancelled.")


class LiveCall:
    def __init__(self, work: Callable[["LiveCall"], Awaitable[None]], runtime: Runtime) -> None:
        self.started_ns = time.time_ns()
        self.frames: list[pb.CompleteResponse] = []
        self._stopped: Refusal | None = None
        self._interruptible = False
        self._news = asyncio.Event()
        self.task = runtime.spawn(self._run(work))

    async def _run(self, work: Callable[["LiveCall"], Awaitable[None]]) -> None:
        try:
            await work(self)
        finally:
            self._news.set()

    def send(self, frame: pb.CompleteResponse) -> None:
        self.frames.append(frame)
        self._news.set()
        self._news.clear()

    async def follow(self) -> AsyncIterator[pb.CompleteResponse]:
        """Every frame from the first. Those that a slow reader has missed come as one."""
        seen = 0
        while seen < len(self.frames) or not self.task.done():
            frames = self.frames[seen:]
            seen += len(frames)
            if len(frames) > 1:
                yield pb.CompleteResponse(
                    text="".join(frame.text for frame in frames),
                    thinking="".join(frame.thinking for frame in frames),
                    calls=[piece for frame in frames for piece in frame.calls],
                    completion=frames[-1].completion if frames[-1].HasField("completion") else None,
                )
            elif frames:
                yield frames[0]
            else:
                await self._news.wait()

    def stop(self, reason: Refusal) -> None:
        if not self._stopped:
            self._stopped = reason
            if self._interruptible:
                self.task.cancel()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """A stop raises its reason here and nowhere else, so it never cuts into a hold or a settlement."""
        if self._stopped:
            raise self._stopped
        self._interruptible = True
        try:
            yield
        except asyncio.CancelledError:
            if not self._stopped or self.task.uncancel():
                raise
            raise self._stopped from None
        finally:
            self._interruptible = False

    async def sleep(self, seconds: float) -> None:
        with self.interruptible():
            await asyncio.sleep(seconds)


class LiveCalls:
    def __init__(self, runtime: Runtime, settings: MeteringSettings) -> None:
        self._runtime = runtime
        self._settings = settings
        self._calls: dict[Key, LiveCall] = {}

    def find(self, key: Key) -> LiveCall | None:
        call = self._calls.get(key)
        return call if call and not call.task.done() else None

    def start(self, key: Key, work: Callable[[LiveCall], Awaitable[None]]) -> LiveCall:
        call = self._calls[key] = LiveCall(work, self._runtime)
        deadline_s = self._settings.deadline_s
        late = Refusal(common.ERROR_CODE_TIMEOUT, f"The model did not finish within {deadline_s:g} s.")
        deadline = asyncio.get_running_loop().call_later(deadline_s, call.stop, late)

        def forget(_: object) -> None:
            deadline.cancel()
            if self._calls.get(key) is call:
                del self._calls[key]

        call.task.add_done_callback(forget)
        return call

    def cancel(self, event: pb.CallCancelled) -> None:
        call = self.find((event.workspace_id, event.project_id, event.call_id))
        if call and call.started_ns <= event.at.ToNanoseconds():
            call.stop(cancelled())

    async def drain(self) -> None:
        """At shutdown, lets calls finish, then settles the rest as estimates."""
        await self._wait(self._settings.drain_s)
        for call in self._calls.values():
            call.stop(Refusal(common.ERROR_CODE_UNAVAILABLE, "Metering is restarting. Try again."))
        await self._wait(SETTLE_AT_EXIT_S)
        if self._calls:
            log.warning("Leaving holds to lapse", extra={"holds": len(self._calls)})

    async def _wait(self, timeout_s: float) -> None:
        if self._calls:
            await asyncio.wait([call.task for call in self._calls.values()], timeout=timeout_s)
