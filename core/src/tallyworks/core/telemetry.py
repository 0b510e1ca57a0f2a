"""Structured logs, and the trace context that follows a request across processes."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from uuid import uuid4

import orjson
from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tallyworks.v1.common_pb2 import ErrorCode

EXPORTING = any(os.environ.get(f"OTEL_EXPORTER_OTLP{signal}_ENDPOINT") for signal in ("", "_TRACES"))

tracer = trace.get_tracer("tallyworks")
_NO_SPAN = nullcontext()
_propagator = TraceContextTextMapPropagator()
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonFormatter(logging.Formatter):
    """One object a line. What a call passes as `extra` becomes fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "trace_id": trace_id(),
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        return orjson.dumps({name: value for name, value in line.items() if value}, default=str).decode()


def configure(service: str) -> TracerProvider:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("tallyworks").setLevel(logging.INFO)

    # An unsampled span still has a trace id, which ties an error to its log lines.
    resource = Resource.create({"service.name": f"tallyworks-{service}", "service.instance.id": str(uuid4())})
    provider = TracerProvider(
        sampler=None if EXPORTING else ALWAYS_OFF, resource=resource, shutdown_on_exit=False
    )
    if EXPORTING:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider


def span(name: str, parent: Mapping[str, object] | None = None) -> AbstractContextManager[trace.Span]:
    """Starts a span under the `traceparent` in `parent`, or else under the current span."""
    above = _propagator.extract(parent) if parent else None
    # An exception's text may quote a prompt.
    return tracer.start_as_current_span(name, above, record_exception=False, set_status_on_exception=False)


def detail(name: str, parent: Mapping[str, object] | None = None) -> AbstractContextManager[object]:
    """A span that no log line needs, and so is made only for an exporter."""
    return span(name, parent) if EXPORTING else _NO_SPAN


@contextmanager
def resumed(stored: str) -> Iterator[None]:
    """Puts the spans inside under a stored `traceparent`, which may be from a process that is gone."""
    token = context.attach(_propagator.extract({"traceparent": stored}))
    try:
        yield
    finally:
        context.detach(token)


def mark_failed(failed: trace.Span, code: ErrorCode.ValueType) -> None:
    failed.set_status(trace.StatusCode.ERROR)
    failed.set_attribute("error.type", ErrorCode.Name(code).removeprefix("ERROR_CODE_"))


def traceparent() -> str:
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent", "")


def trace_id() -> str:
    current = trace.get_current_span().get_span_context()
    return f"{current.trace_id:032x}" if current.is_valid else ""
