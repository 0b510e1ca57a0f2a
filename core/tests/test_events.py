import asyncio
from contextlib import aclosing, suppress

import pytest

from support.metering import eventually
from tallyworks.core.bus import STREAM, Bus
from tallyworks.core.database import OUTBOX
from tallyworks.core.names import new_id
from tallyworks.v1.common_pb2 import Error


@pytest.fixture(scope="module")
async def runtime(stack):
    await stack.start("backlog")
    return stack.runtimes["backlog"]


async def publish(runtime, project_id, *texts):
    async with runtime.db.transaction() as tx:
        for text in texts:
            await tx.publish(Error(message=text), project_id)


async def first(runtime, project_id, count, after=0):
    async with aclosing(runtime.bus.follow(project_id, after)) as events, asyncio.timeout(20):
        found = [await anext(events) for _ in range(count)]
    return [(sequence, Error.FromString(payload).message) for sequence, _, payload in found]


async def test_a_stream_that_an_operator_has_changed_is_left_as_it_is(runtime, nats_url):
    config = (await runtime.bus.jetstream.stream_info(STREAM)).config
    await runtime.bus.jetstream.update_stream(config, max_msgs=5000)
    restarted = Bus()
    await restarted.connect(nats_url)
    assert (await restarted.jetstream.stream_info(STREAM)).config.max_msgs == 5000
    await restarted.close()


async def test_only_committed_events_go_out_and_in_order(runtime):
    project_id = new_id()
    with suppress(LookupError):
        async with runtime.db.transaction() as tx:
            await tx.publish(Error(message="rolled back"), project_id)
            raise LookupError
    await publish(runtime, new_id(), "another project's")
    await publish(runtime, project_id, "a", "b", "c")

    events = await first(runtime, project_id, 3)
    assert [text for _, text in events] == ["a", "b", "c"]
    assert await first(runtime, project_id, 2, after=events[0][0]) == events[1:]


async def test_a_quiet_follower_gets_no_old_events_when_its_consumer_is_made_anew(runtime):
    project_id = new_id()
    await publish(runtime, project_id, "old")
    ((old, _),) = await first(runtime, project_id, 1)
    following = asyncio.create_task(first(runtime, project_id, 1, after=old))

    async def consumers():
        return [each._jsi for each in runtime.bus.nats._subs.values() if each._jsi and each._jsi._ordered]

    (consumer,) = await eventually(consumers)
    # What the client does by itself after 20 s without a heartbeat.
    await consumer.reset_ordered_consumer(consumer._sseq + 1)
    await publish(runtime, project_id, "new")
    assert [text for _, text in await following] == ["new"]


async def test_a_row_that_is_sent_twice_arrives_once(runtime):
    project_id = new_id()
    row = {"id": "6f9619ff-8b86-4011-b42d-00c04fc964ff", "subject": f"events.{project_id}.Error"}
    for _ in range(2):
        await runtime.db.execute(
            OUTBOX.insert(), row | {"payload": Error(message="once").SerializeToString()}
        )
    await publish(runtime, project_id, "next")
    assert [text for _, text in await first(runtime, project_id, 2)] == ["once", "next"]


async def test_an_event_whose_handler_fails_comes_again(runtime):
    tries = asyncio.Queue()

    async def handle(event, envelope):
        if event.message == "fragile":
            tries.put_nowait((event, envelope))
            assert tries.qsize() > 1

    runtime.spawn(runtime.bus.consume("test", Error, handle))
    await publish(runtime, new_id(), "fragile")
    async with asyncio.timeout(20):
        while tries.qsize() < 2:
            await asyncio.sleep(0.05)
    assert tries.get_nowait() == tries.get_nowait()
