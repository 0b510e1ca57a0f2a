import asyncio
import logging
import time

import grpc
import pytest
from pydantic import SecretStr, ValidationError

from support.certificates import self_signed
from tallyworks.cli.local.system import free_port
from tallyworks.core import telemetry
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.client import Channel
from tallyworks.core.rpc.server import serving
from tallyworks.core.settings import Settings
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.broker_pb2_grpc import BrokerServiceServicer, BrokerServiceStub

OLD_TOKEN = "the-token-before-rotation"


class Echo(BrokerServiceServicer):
    async def InspectSandboxes(self, request, context):
        match request.project_id:
            case "refuse":
                raise Refusal(common.ERROR_CODE_NO_SANDBOX, "Install bubblewrap: ünïcode stays.")
            case "crash":
                raise RuntimeError("a private detail")
            case "hang":
                await asyncio.sleep(10)
        return pb.InspectSandboxesResponse(sandboxes=[pb.Sandbox(name=telemetry.trace_id())])

    async def Exec(self, frames, context):
        async for frame in frames:
            yield pb.ExecResponse(output=frame.input)
        raise Refusal(common.ERROR_CODE_CONFLICT, "That was all.")


@pytest.fixture(scope="module")
async def settings(stack):
    settings = stack.settings.model_copy(update={"previous_service_token": SecretStr(OLD_TOKEN)})
    async with serving(settings, settings.broker_address, Echo()):
        yield settings


@pytest.fixture
async def call(settings):
    async def call(project_id, token=None, **options):
        changes = {"service_token": SecretStr(token)} if token else {}
        channel = Channel(settings.model_copy(update=changes), "broker")
        try:
            request = pb.InspectSandboxesRequest(project_id=project_id)
            return await BrokerServiceStub(channel).InspectSandboxes(request, **options)
        finally:
            await channel.close()

    return call


@pytest.mark.parametrize(
    ("project_id", "code", "words"),
    [
        ("refuse", common.ERROR_CODE_NO_SANDBOX, "ünïcode stays"),
        ("", common.ERROR_CODE_INVALID, "Invalid project id"),
        ("crash", common.ERROR_CODE_INTERNAL, "^Something went wrong"),
        ("hang", common.ERROR_CODE_TIMEOUT, r"InspectSandboxes\) did not answer within 1 s"),
    ],
)
async def test_a_failure_arrives_as_a_refusal(call, project_id, code, words):
    with pytest.raises(Refusal, match=words) as refusal:
        await call(project_id, timeout=1)
    assert refusal.value.code == code
    assert "private" not in refusal.value.message


async def test_a_stream_delivers_its_frames_and_then_its_refusal(stack, settings):
    frames = aiter(stack.client("broker").Exec(iter([pb.ExecRequest(input=b"a")])))
    assert (await anext(frames)).output == b"a"
    with pytest.raises(Refusal, match="That was all"):
        await anext(frames)


async def test_the_previous_token_is_accepted(call):
    assert (await call("p", token=OLD_TOKEN)).sandboxes


async def test_a_wrong_token_is_refused_and_logged_without_the_token(call, caplog):
    with caplog.at_level(logging.WARNING), pytest.raises(Refusal) as refusal:
        await call("p", token="a-wrong-token-that-is-long")
    assert refusal.value.code == common.ERROR_CODE_UNAUTHENTICATED
    (line,) = map(telemetry.JsonFormatter().format, caplog.records)
    assert "InspectSandboxes" in line
    assert "a-wrong-token" not in line


async def test_even_a_health_check_needs_the_token(settings):
    async with grpc.aio.insecure_channel(settings.broker_address) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as error:
            await channel.unary_unary("/grpc.health.v1.Health/Check")(b"")
    assert error.value.code() == grpc.StatusCode.UNAUTHENTICATED


async def test_the_trace_crosses_the_call(call):
    trace_id = "0af7651916cd43dd8448eb211c80319c"
    with telemetry.span("test", {"traceparent": f"00-{trace_id}-b7ad6b7169203331-01"}):
        assert (await call("p")).sandboxes[0].name == trace_id


@pytest.mark.parametrize("secret", ["", "too-short", "changeme-changeme-changeme"])
def test_a_weak_secret_stops_the_service_and_is_not_repeated(settings, secret):
    with pytest.raises(ValidationError, match="service_token") as error:
        Settings(**settings.model_dump() | {"service_token": secret})
    assert not secret or secret not in str(error.value)


async def test_tls_between_services_is_a_setting(settings, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    for file, text in zip((certificate, key), self_signed("localhost"), strict=True):
        file.write_text(text)
    plain = settings.model_copy(update={"broker_address": f"localhost:{free_port(0)}"})
    tls = plain.model_copy(
        update={"tls_certificate": certificate, "tls_key": key, "tls_authority": certificate}
    )

    async def ask(settings, timeout):
        channel = Channel(settings, "broker")
        try:
            return await BrokerServiceStub(channel).InspectSandboxes(
                pb.InspectSandboxesRequest(project_id="p"), timeout
            )
        finally:
            await channel.close()

    async with serving(tls, tls.broker_address, Echo()):
        assert (await ask(tls, 30)).sandboxes
        with pytest.raises(Refusal):
            await ask(plain, 0.5)


async def test_a_burst_of_calls_waits_its_turn(settings):
    channel = Channel(settings, "broker")
    inspect, request = BrokerServiceStub(channel).InspectSandboxes, pb.InspectSandboxesRequest(project_id="p")
    answers = await asyncio.gather(*(inspect(request) for _ in range(2000)), return_exceptions=True)
    await channel.close()
    assert not [each for each in answers if isinstance(each, Exception)]


@pytest.mark.long
async def test_a_call_without_a_deadline_waits_for_a_server_that_is_far_behind(settings):
    channel = Channel(settings, "broker")
    stub, request = BrokerServiceStub(channel), pb.InspectSandboxesRequest(project_id="p")
    await stub.InspectSandboxes(request)
    calls = [asyncio.create_task(stub.InspectSandboxes(request, timeout=None)) for _ in range(50)]
    await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    time.sleep(31)
    answers = await asyncio.gather(*calls, return_exceptions=True)
    await channel.close()
    assert not [each for each in answers if isinstance(each, Exception)]
