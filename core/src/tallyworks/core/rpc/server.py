"""The answering side."""

import hmac
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any, NoReturn

import asyncpg
import grpc
import nats.errors
import protovalidate
from google.protobuf.message import Message
from grpc_health.v1 import _async as health
from grpc_health.v1 import health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from opentelemetry import trace

from tallyworks.core import telemetry
from tallyworks.core.database import caused_by, is_outage
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc import ERROR_TRAILER, SIZE_OPTIONS
from tallyworks.core.settings import Settings
from tallyworks.v1 import common_pb2 as common

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
_OPTIONS = [
    *SIZE_OPTIONS,
    ("grpc.so_reuseport", 0),
    # By default, calls are cancelled at random once 1,000 have arrived that Python has yet to take up.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 20_000),
    # So is one that has waited for 30 s, whatever its deadline. This is in seconds.
    ("grpc.server_max_unrequested_time_in_server", 600),
]
# Callers look up the replicas again only when a connection ends, so new ones would get no calls without an
# age limit. Calls under way are not cut off by it.
_CLUSTER_OPTIONS = [
    ("grpc.max_connection_age_ms", 120_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]
MAX_ERROR_CHARACTERS = 1500
_STATUS = {
    common.ERROR_CODE_INTERNAL: grpc.StatusCode.INTERNAL,
    common.ERROR_CODE_INVALID: grpc.StatusCode.INVALID_ARGUMENT,
    common.ERROR_CODE_UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    common.ERROR_CODE_FORBIDDEN: grpc.StatusCode.PERMISSION_DENIED,
    common.ERROR_CODE_NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    common.ERROR_CODE_ALREADY_EXISTS: grpc.StatusCode.ALREADY_EXISTS,
    common.ERROR_CODE_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
}


def is_service_token(settings: Settings, token: str) -> bool:
    accepted = (settings.service_token, settings.previous_service_token)
    return any(
        hmac.compare_digest(token.encode(), one.get_secret_value().encode()) for one in accepted if one
    )


def as_refusal(error: BaseException) -> Refusal:
    """What a caller may learn of an exception. An unexpected one is logged and masked."""
    if isinstance(error, Refusal):
        return error
    if is_outage(error):
        return Refusal(common.ERROR_CODE_UNAVAILABLE, "The database is out of reach. Try again in a moment.")
    if isinstance(error, nats.errors.Error):
        return Refusal(common.ERROR_CODE_UNAVAILABLE, "The event bus is out of reach. Try again in a moment.")
    if caused_by(error, asyncpg.CharacterNotInRepertoireError):
        return Refusal(common.ERROR_CODE_INVALID, "A name or id contains a NUL character. Remove it.")
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        return Refusal(common.ERROR_CODE_INVALID, "A text is not valid UTF-8. Convert it and send it again.")
    log.error("A request failed", exc_info=error)
    return Refusal(
        common.ERROR_CODE_INTERNAL,
        f"Something went wrong. The logs have it under trace {telemetry.trace_id()}.",
    )


def _validated(request: Message) -> Message:
    for violation in protovalidate.collect_violations(request, fail_fast=True):
        path = violation.proto.field
        field = path.elements[-1].field_name if path and path.elements else "request"
        raise Refusal(
            common.ERROR_CODE_INVALID, f"Invalid {field.replace('_', ' ')}: {violation.proto.message}."
        )
    return request


async def _abort(context: Context, refusal: Refusal) -> NoReturn:
    telemetry.mark_failed(trace.get_current_span(), refusal.code)
    # Trailers are limited to 8 KiB.
    error = common.Error(code=refusal.code, message=refusal.message[:MAX_ERROR_CHARACTERS])
    status = _STATUS.get(error.code, grpc.StatusCode.FAILED_PRECONDITION)
    await context.abort(status, error.message[:100], ((ERROR_TRAILER, error.SerializeToString()),))


def _guarded(method: str, handler: Any) -> Any:
    codec = (handler.request_deserializer, handler.response_serializer)

    async def unary(request: Message, context: Context) -> Any:
        with telemetry.span(method, dict(context.invocation_metadata() or ())):
            try:
                return await handler.unary_unary(_validated(request), context)
            except Exception as error:
                await _abort(context, as_refusal(error))

    async def streaming(request: Any, context: Context) -> None:
        with telemetry.span(method, dict(context.invocation_metadata() or ())):
            try:
                if handler.request_streaming:
                    frames = handler.stream_stream((_validated(frame) async for frame in request), context)
                else:
                    frames = handler.unary_stream(_validated(request), context)
                async with aclosing(frames):
                    async for frame in frames:
                        await context.write(frame)
            except grpc.aio.BaseError:
                log.debug("The caller left", extra={"method": method})
            except Exception as error:
                await _abort(context, as_refusal(error))

    if handler.request_streaming:
        return grpc.stream_stream_rpc_method_handler(streaming, *codec)
    if handler.response_streaming:
        return grpc.unary_stream_rpc_method_handler(streaming, *codec)
    return grpc.unary_unary_rpc_method_handler(unary, *codec)


async def _refuse(request: Any, context: Context) -> None:
    await _abort(
        context, Refusal(common.ERROR_CODE_UNAUTHENTICATED, "The service token is missing or wrong.")
    )


class _Guard(grpc.aio.ServerInterceptor):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._handlers: dict[str, Any] = {}

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        method = details.method
        token = dict(details.invocation_metadata).get("authorization", "").removeprefix("Bearer ")
        if not is_service_token(self._settings, token):
            log.warning("Refused a call without the service token", extra={"method": method})
            return grpc.stream_stream_rpc_method_handler(_refuse)
        if method not in self._handlers:
            handler = await continuation(details)
            if handler is None or not method.startswith("/tallyworks."):
                return handler
            self._handlers[method] = _guarded(method, handler)
        return self._handlers[method]


@asynccontextmanager
async def serving(settings: Settings, address: str, *servicers: object) -> AsyncIterator[None]:
    """Serves subclasses of generated servicers, with health checks and reflection."""
    options = _OPTIONS + ([] if settings.local else _CLUSTER_OPTIONS)
    server = grpc.aio.server(interceptors=[_Guard(settings)], options=options)
    names = [reflection.SERVICE_NAME]
    for servicer in servicers:
        contract = next(base for base in type(servicer).__mro__ if base.__name__.endswith("ServiceServicer"))
        names.append(f"tallyworks.v1.{contract.__name__.removesuffix('Servicer')}")
        getattr(sys.modules[contract.__module__], f"add_{contract.__name__}_to_server")(servicer, server)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    reflection.enable_server_reflection(names, server)
    if settings.tls_key and settings.tls_certificate:
        pair = (settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes())
        server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(address)
    await server.start()
    try:
        yield
    finally:
        await server.stop(settings.drain_s)
