import asyncio

import pytest

from support.gateway import start_gateway
from support.metering import eventually
from support.sockets import subscribed
from support.spend import new_project
from tallyworks.cli.output import Problem
from tallyworks.core.bus import STREAM, subject_of
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.announcements_pb2 import TextStreamed
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, Actor

AGENT = Actor(kind=ACTOR_KIND_AGENT, id="developer")


@pytest.fixture(scope="module")
async def gateway(stack):
    await stack.start("metering", "backlog")
    return await start_gateway(stack)


@pytest.fixture
def bus(stack, gateway):
    return stack.runtimes["backlog"].bus


@pytest.fixture
async def project_id(owner):
    return await new_project(owner, "p")


async def log(gateway, project_id, numbers):
    async with gateway.db.transaction() as tx:
        for number in numbers:
            event = pb.SessionEvent(session_id="run", number=number, actor=AGENT, model_asked=pb.ModelAsked())
            await tx.publish(event, project_id)


async def take(events, count):
    async with asyncio.timeout(20):
        return [await anext(events) for _ in range(count)]


async def test_a_subscription_resumes_on_a_second_gateway_with_nothing_missed(
    stack, gateway, owner, project_id
):
    second = await start_gateway(stack)
    cursor = await owner.ask("query($id: ID!) { eventCursor(projectId: $id) }", id=project_id)
    await log(gateway, project_id, range(1, 6))
    async with subscribed(owner, project_id, cursor) as events:
        heard = await take(events, 3)

    await log(gateway, await new_project(owner, "other"), [99])
    await log(gateway, project_id, range(6, 11))
    async with subscribed(second.caller(owner.token), project_id, heard[-1]["cursor"]) as events:
        heard += await take(events, 7)
        await log(gateway, project_id, [11])
        heard += await take(events, 1)
    assert [event["number"] for event in heard] == list(range(1, 12))


async def test_a_cursor_past_retention_is_told_to_reload(gateway, bus, owner, project_id):
    await log(gateway, project_id, [1, 2, 3])
    async with subscribed(owner, project_id, 0) as events:
        first, second, third = await take(events, 3)
    await bus.jetstream.purge_stream(STREAM, seq=second["cursor"] + 1)

    for cursor in (first["cursor"], 2**40):
        with pytest.raises(Problem, match="Reload") as problem:
            async with subscribed(owner, project_id, cursor) as events:
                await take(events, 1)
        assert problem.value.code == "CONFLICT"
    async with subscribed(owner, project_id, second["cursor"]) as events:
        assert await take(events, 1) == [third]


async def test_a_failure_inside_a_running_subscription_is_masked(bus, owner, project_id):
    garbled = await bus.jetstream.publish(subject_of(pb.SessionEvent, project_id), b"\xff")
    with pytest.raises(Problem, match="Something went wrong") as problem:
        async with subscribed(owner, project_id, garbled.seq - 1) as events:
            await take(events, 1)
    assert problem.value.code == "INTERNAL"


async def test_a_socket_needs_a_token_that_opens_the_project(gateway, project_id):
    for caller, code in ((gateway.caller(""), "UNAUTHENTICATED"), (await gateway.person(), "NOT_FOUND")):
        with pytest.raises(Problem) as problem:
            async with subscribed(caller, project_id, None) as events:
                await take(events, 1)
        assert problem.value.code == code


async def test_text_reaches_those_who_listen_to_its_project_and_is_not_stored(
    gateway, bus, owner, project_id
):
    _, cursor = await bus.retained()
    await log(gateway, project_id, [1])
    piece = TextStreamed(session_id="run", ticket_id="ticket", actor=AGENT, asked=1, text="Let me")
    async with subscribed(owner, project_id, cursor) as events:
        await take(events, 1)
        await bus.broadcast(TextStreamed(text="Elsewhere"), "other")
        await bus.broadcast(piece, project_id)
        assert await take(events, 1) == [
            {
                "type": "text",
                "text": "Let me",
                "detail": "",
                "actor": "agent:developer",
                "number": 1,
                "cursor": None,
            }
        ]

    await log(gateway, project_id, [2])
    async with subscribed(owner, project_id, cursor) as events:
        assert [event["type"] for event in await take(events, 2)] == ["model_asked"] * 2


async def test_a_subscriber_that_leaves_is_forgotten_by_the_bus(gateway, bus, owner, project_id):
    async def listeners():
        consumers = await bus.jetstream.consumers_info(STREAM)
        return [each for each in consumers if project_id in each.config.filter_subject and each.push_bound]

    async def none():
        return not await listeners()

    async with subscribed(owner, project_id, None):
        await eventually(listeners)
    await eventually(none)
