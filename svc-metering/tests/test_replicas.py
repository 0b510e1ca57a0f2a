"""The promises across processes: a second replica, signals, and a database out of reach."""

import asyncio
import signal
from contextlib import asynccontextmanager, suppress

import pytest
from yarl import URL

from support.metering import eventually, replica, user
from tallyworks.core.errors import Refusal
from tallyworks.scripted import Fault, Reply
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

SLOW = Reply("word " * 400, chunks=400, chunk_delay_s=0.1)


@pytest.fixture(scope="module")
def tuning():
    return {"lease_s": 2}


@pytest.fixture(scope="module")
async def second(services):
    async with replica(services) as (process, client):
        yield process, client


@pytest.fixture
async def project(project):
    return await project.open()


def held_back(provider):
    """Makes the provider wait until the event is set."""
    release = asyncio.Event()

    async def script(request):
        await release.wait()
        return Reply("At last.")

    provider.script = script
    return release


async def test_an_id_repeated_on_another_replica_waits_for_the_answer_past_a_lease(project, provider, second):
    release, request = held_back(provider), project.request()
    both = asyncio.gather(project.send(request), project.send(request, second[1]))
    await asyncio.sleep(3)
    release.set()
    assert [each.message.text for each in await both] == ["At last."] * 2
    (row,) = await project.settled()
    assert (row.cost_source, len(provider.requests)) == (pb.COST_SOURCE_CATALOG, 1)


async def test_a_call_is_cancelled_from_another_replica(project, provider, second):
    provider.script = lambda _: SLOW
    running = asyncio.create_task(project.complete(call_id="one", via=second[1]))
    await eventually(lambda: provider.requests)
    await project.cancel("one")
    assert (await project.settled())[0].estimated
    assert (await running).error.code == common.ERROR_CODE_CANCELLED


async def test_a_rate_limit_reaches_the_other_replica(project, provider, second):
    provider.script = lambda _: Fault(429, retry_after=250)
    await project.complete()
    await asyncio.sleep(0.5)
    assert (await project.complete(via=second[1])).error.code == common.ERROR_CODE_RATE_LIMITED
    assert len(provider.requests) == 1


async def test_a_frozen_process_that_comes_back_books_nothing_twice(project, provider, second):
    process, client = second
    release = held_back(provider)
    running = asyncio.create_task(project.complete(via=client))
    await eventually(lambda: provider.requests)
    process.send_signal(signal.SIGSTOP)
    try:
        release.set()
        await eventually(project.rows)
    finally:
        process.send_signal(signal.SIGCONT)
    assert (await running).message.text == "At last."
    (row,) = await project.settled()
    assert (row.cost_source, row.cost_micros) == (pb.COST_SOURCE_HOLD, row.held_micros)


async def test_sigkill_loses_no_row_and_no_answer(services, project, provider):
    requests = [project.request() for _ in range(5)]
    async with replica(services) as (process, client):
        answers = [await project.send(request, client) for request in requests]
        provider.script = lambda _: SLOW
        lost = asyncio.create_task(project.complete(call_id="lost", via=client))
        await eventually(lambda: len(provider.requests) == 6)
        process.kill()
        with pytest.raises(Refusal):
            await lost
    assert len(await project.rows()) == 5
    assert [await project.send(request) for request in requests] == answers

    provider.script = lambda _: Reply("Again.")
    assert (await project.complete(call_id="lost")).message.text == "Again."
    sources = [row.cost_source for row in await project.settled()]
    assert sources == [pb.COST_SOURCE_CATALOG] * 5 + [pb.COST_SOURCE_HOLD, pb.COST_SOURCE_CATALOG]
    assert len(provider.requests) == 7


async def test_sigterm_lets_a_short_call_finish_and_settles_a_long_one(services, project, provider):
    replies = [Reply("Soon.", delay_s=0.5), SLOW]
    provider.script = lambda _: replies.pop()
    async with replica(services) as (process, client):
        abandoned = client.Complete(project.request(stream=True))
        await anext(abandoned)
        abandoned.cancel()
        short = asyncio.create_task(project.complete(via=client))
        await eventually(lambda: not replies)
        process.terminate()
        assert (await short).message.text == "Soon."
        assert await asyncio.to_thread(process.wait) == 0
    long, finished = await project.settled()
    assert (long.estimated, long.cost_source, finished.estimated) == (True, pb.COST_SOURCE_CATALOG, False)


class Cable:
    """Carries connections to PostgreSQL, and can be pulled out."""

    def __init__(self, url):
        self.url = URL(url)
        self.port = 0
        self.ends = []

    async def plug(self):
        self.server = await asyncio.start_server(self.carry, "127.0.0.1", self.port)
        self.port = self.server.sockets[0].getsockname()[1]

    def pull(self):
        self.server.close()
        for end in self.ends:
            end.close()

    async def carry(self, reader, writer):
        async def copy(source, target):
            self.ends.append(target)
            with suppress(ConnectionError):
                while data := await source.read(2**16):
                    target.write(data)
            target.close()

        far_reader, far_writer = await asyncio.open_connection(self.url.host, self.url.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@asynccontextmanager
async def on_a_cable(services):
    cable = Cable(services.settings.database_url.get_secret_value())
    await cable.plug()
    url = str(cable.url.with_port(cable.port))
    try:
        async with replica(services, TALLYWORKS_DATABASE_URL=url, TALLYWORKS_METERING_LEASE_S="30") as (
            _,
            client,
        ):
            yield cable, client
    finally:
        cable.pull()


async def test_without_the_database_no_call_starts_and_a_finished_one_keeps_settling(
    services, project, provider
):
    release = held_back(provider)
    async with on_a_cable(services) as (cable, client):
        running = asyncio.create_task(project.complete(via=client))
        await eventually(lambda: provider.requests)
        cable.pull()
        release.set()
        assert (await project.complete(via=client)).error.code == common.ERROR_CODE_UNAVAILABLE
        await asyncio.sleep(0.6)
        assert (running.done(), len(provider.requests)) == (False, 1)
        await cable.plug()
        assert (await running).message.text == "At last."
    assert [row.cost_micros for row in await project.settled()] == [provider.total_micros]


async def test_only_the_latest_call_of_a_series_leaves_anything_and_none_is_paid_twice(
    project, provider, second
):
    provider.script = lambda _: Reply(f"Answer {len(provider.requests)}")

    async def ask(call_id, via=None):
        return await project.complete(user(call_id * 1000), call_id=call_id, via=via)

    async def displaced():
        left = await project.sql("SELECT place FROM memos WHERE project_id = :project ORDER BY place")
        # An answer and a count of input each.
        return [row.place for row in left] == [3, 3, 10, 10, None, None]

    answers = {call_id: await ask(call_id) for call_id in ("a#9", "b#3", "a#10", "plain")}
    await eventually(displaced)
    assert (await ask("a#9", second[1])).error.code == common.ERROR_CODE_UNAVAILABLE
    for call_id in ("b#3", "a#10", "plain"):
        assert await ask(call_id, second[1]) == answers[call_id]
    assert len(await project.settled()) == len(provider.requests) == 4
