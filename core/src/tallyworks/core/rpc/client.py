"""The calling side."""

import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from tallyworks.core import telemetry
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc import ERROR_TRAILER, SIZE_OPTIONS
from tallyworks.core.settings import Settings
from tallyworks.v1 import common_pb2 as common

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT_S = 30
_OPTIONS = [
    *SIZE_OPTIONS,
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]
_LOCAL_OPTIONS = [("grpc.enable_retries", 0)]
# With no retry policy, gRPC repeats only a call that no handler has seen, as when a replica is leaving.
_CLUSTER_OPTIONS = [
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A stream has no timeout, so only a ping tells that the machine at its other end is gone.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class Channel:
    """What a generated stub takes as its channel. grpc.aio's own interceptors would add a task to each call.

    A call waits for a restarting service. A unary call has a default timeout; a stream has none.
    """

    def __init__(self, settings: Settings, service: str) -> None:
        self._service = service
        self._authorization = ("authorization", f"Bearer {settings.service_token.get_secret_value()}")
        address = settings.address_of(service)
        options = _OPTIONS + (_LOCAL_OPTIONS if settings.local else _CLUSTER_OPTIONS)
        if settings.tls_authority:
            credentials = grpc.ssl_channel_credentials(settings.tls_authority.read_bytes())
            named = [("grpc.ssl_target_name_override", settings.tls_name)] if settings.tls_name else []
            self._channel = grpc.aio.secure_channel(address, credentials, [*options, *named])
        else:
            self._channel = grpc.aio.insecure_channel(address, options)

    async def close(self) -> None:
        await self._channel.close()

    def unary_unary(self, method: str, **codec: Any) -> Callable[..., Any]:
        start = self._channel.unary_unary(method, **codec)

        async def invoke(request: Any, timeout: float = DEFAULT_TIMEOUT_S) -> Any:
            try:
                return await start(request, **self._options(timeout))
            except grpc.aio.AioRpcError as error:
                raise self.refusal(error, method, timeout) from None

        return invoke

    def unary_stream(self, method: str, **codec: Any) -> Callable[..., "Stream"]:
        return self._streaming(self._channel.unary_stream(method, **codec), method)

    def stream_stream(self, method: str, **codec: Any) -> Callable[..., "Stream"]:
        return self._streaming(self._channel.stream_stream(method, **codec), method)

    def _streaming(self, start: Callable[..., Any], method: str) -> Callable[..., "Stream"]:
        def invoke(request: Any, timeout: float | None = None) -> Stream:
            call = start(request, **self._options(timeout))
            return Stream(call, lambda error: self.refusal(error, method, timeout))

        return invoke

    def _options(self, timeout: float | None) -> dict[str, Any]:
        metadata = (self._authorization, ("traceparent", telemetry.traceparent()))
        return {"metadata": metadata, "timeout": timeout, "wait_for_ready": True}

    def refusal(self, error: grpc.aio.AioRpcError, method: str, timeout: float | None) -> Refusal:
        if trailer := (error.trailing_metadata() or grpc.aio.Metadata()).get(ERROR_TRAILER):
            assert isinstance(trailer, bytes)
            return Refusal.of(common.Error.FromString(trailer))
        operation = f"The {self._service} service ({method.rpartition('/')[2]})"
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            return Refusal(common.ERROR_CODE_TIMEOUT, f"{operation} did not answer within {timeout:g} s.")
        if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return Refusal(common.ERROR_CODE_TOO_LARGE, f"{operation} refused a message that is too large.")
        log.warning("%s failed with %s: %s", operation, error.code().name, error.details())
        return Refusal(common.ERROR_CODE_UNAVAILABLE, f"{operation} is unavailable. Try again in a moment.")


class Stream:
    """The frames of a streaming call."""

    def __init__(self, call: Any, translate: Callable[[grpc.aio.AioRpcError], Refusal]) -> None:
        self._call = call
        self._translate = translate

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        try:
            frame = await self._call.read()
        except grpc.aio.AioRpcError as error:
            raise self._translate(error) from None
        if frame is grpc.aio.EOF:
            raise StopAsyncIteration
        return frame

    def cancel(self) -> None:
        self._call.cancel()
