"""An OTLP receiver, for what the real exporter sends."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as contract


@dataclass
class Span:
    trace: bytes
    id: bytes
    parent: bytes
    name: str
    resource: dict
    attributes: dict


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Receiver(contract.TraceServiceServicer):
    def __init__(self):
        self.spans = []
        self.received = b""

    def Export(self, request, context):
        self.received += request.SerializeToString()
        self.spans += [
            Span(
                s.trace_id,
                s.span_id,
                s.parent_span_id,
                s.name,
                _plain(sender.resource.attributes),
                _plain(s.attributes),
            )
            for sender in request.resource_spans
            for scope in sender.scope_spans
            for s in scope.spans
        ]
        return pb.ExportTraceServiceResponse()

    def ancestry(self, span):
        """From the root down to it, as far as they have arrived."""
        parent = next((each for each in self.spans if each.id == span.parent), None)
        return [*(self.ancestry(parent) if parent else ()), span]


@contextmanager
def receiving():
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(1))
    contract.add_TraceServiceServicer_to_server(receiver, server)
    receiver.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield receiver
    finally:
        server.stop(0)
