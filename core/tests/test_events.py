import asyncio
from contextlib import aclosing, suppress

import pytest

from support.metering import eventually
from tallyworks.core.bus import RETENTION_BYTES, STREAM, Bus
from tallyworks.core.database import OUTBOX
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1.accounts_pb2 import RolesChanged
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


async def ordered_consumer(runtime):
    async def consumers():
        return [each._jsi for each in runtime.bus.nats._subs.values() if each._jsi and each._jsi._ordered]

    (consumer,) = await eventually(consumers)
    return consumer


async def flood(runtime):
    """Pushes everything out of the stream, and checks that this keeps to its size."""

    async def sent():
        return not (await runtime.db.execute(OUTBOX.select())).all()

    await eventually(sent)
    for _ in range(RETENTION_BYTES // 2**19 + 1):
        await runtime.bus.publish("events.busy.Error", bytes(2**19), {})
    assert (await runtime.bus.jetstream.stream_info(STREAM)).state.bytes <= RETENTION_BYTES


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


async def test_a_backlog_of_small_and_large_events_keeps_its_order(runtime):
    project_id = new_id()
    texts = [f"{number}{' ' * (500_000 if number % 20 == 0 else 0)}" for number in range(250)]
    await publish(runtime, project_id, *texts)
    assert [int(text) for _, text in await first(runtime, project_id, 250)] == list(range(250))


async def test_a_quiet_follower_gets_no_old_events_when_its_consumer_is_made_anew(runtime):
    project_id = new_id()
    await publish(runtime, project_id, "old")
    ((old, _),) = await first(runtime, project_id, 1)
    following = asyncio.create_task(first(runtime, project_id, 1, after=old))

    consumer = await ordered_consumer(runtime)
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


async def test_an_event_outlasts_a_flood_of_others_and_a_failing_handler(runtime):
    tries = asyncio.Queue()

    async def handle(event, envelope):
        tries.put_nowait((event, envelope))
        assert tries.qsize() > 1

    async with runtime.db.transaction() as tx:
        await tx.publish(RolesChanged(workspace_id="fragile"))
    await flood(runtime)
    runtime.spawn(runtime.bus.consume("test", RolesChanged, handle))
    async with asyncio.timeout(20):
        while tries.qsize() < 2:
            await asyncio.sleep(0.05)
    assert tries.get_nowait() == tries.get_nowait()


async def test_a_follower_that_the_stream_has_overtaken_is_told_so(runtime, monkeypatch):
    monkeypatch.setattr("tallyworks.core.bus.FOLLOWER_CHECK_S", 0)
    project_id = new_id()
    async with aclosing(runtime.bus.follow(project_id, (await runtime.bus.retained())[1])) as events:
        await publish(runtime, project_id, "a", "b")
        await anext(events)
        await flood(runtime)
        with pytest.raises(Refusal, match="Reload"):
            await anext(events)


async def test_a_quiet_follower_outlasts_the_stream_unless_an_outage_may_have_cost_it_events(runtime):
    project_id = new_id()
    async with aclosing(runtime.bus.follow(project_id, (await runtime.bus.retained())[1])) as events:
        coming = asyncio.create_task(anext(events))
        consumer = await ordered_consumer(runtime)
        await flood(runtime)
        await publish(runtime, project_id, "a")
        await coming

        await flood(runtime)
        await consumer.reset_ordered_consumer(consumer._sseq + 1)
        await publish(runtime, project_id, "b")
        with pytest.raises(Refusal, match="Reload"):
            await anext(events)
