"""The launcher's synchronous gRPC health client."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import grpc_testing
import pytest
from grpc_health.v1 import health_pb2

from tallyworks.cli.local import health

SERVICE = health_pb2.DESCRIPTOR.services_by_name["Health"]
Answer = health_pb2.HealthCheckResponse


@pytest.mark.parametrize(
    ("answer", "code", "healthy"),
    [
        (Answer(status=Answer.SERVING), grpc.StatusCode.OK, True),
        (Answer(status=Answer.NOT_SERVING), grpc.StatusCode.OK, False),
        (None, grpc.StatusCode.UNAUTHENTICATED, False),
        (None, grpc.StatusCode.UNAVAILABLE, False),
    ],
)
def test_a_service_is_healthy_only_when_it_says_serving_to_the_service_token(answer, code, healthy):
    channel = grpc_testing.channel([SERVICE], grpc_testing.strict_real_time())
    with ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(health.is_serving, channel, "the-token")
        metadata, request, call = channel.take_unary_unary(SERVICE.methods_by_name["Check"])
        call.terminate(answer, (), code, "")
    assert ("authorization", "Bearer the-token") in metadata
    assert request.service == ""
    assert verdict.result() is healthy
