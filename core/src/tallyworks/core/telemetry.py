"""Structured logs, and the trace context that follows a request across processes."""

import logging
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime

import orjson
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_tracer = trace.get_tracer("tallyworks")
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


def configure(service: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("tallyworks").setLevel(logging.INFO)

    exporting = "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ
    # An unsampled span still has a trace id, which ties an error to its log lines.
    resource = Resource.create({"service.name": f"tallyworks-{service}"})
    provider = TracerProvider(sampler=None if exporting else ALWAYS_OFF, resource=resource)
    if exporting:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def span(name: str, parent: Mapping[str, object] | None = None) -> AbstractContextManager[trace.Span]:
    """Starts a span under the `traceparent` in `parent`, or else under the current span."""
    context = _propagator.extract(parent) if parent else None
    return _tracer.start_as_current_span(name, context, record_exception=False)


def traceparent() -> str:
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent", "")


def trace_id() -> str:
    context = trace.get_current_span().get_span_context()
    return f"{context.trace_id:032x}" if context.is_valid else ""
