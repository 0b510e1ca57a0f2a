"""Moments that random kills would rarely hit, and what a worker does after it has lost its lease."""

import asyncio
from unittest.mock import Mock

import pytest
import sqlalchemy as sa

from support.chats import HAND_OVER, IDEA
from support.metering import eventually
from support.repositories import DONE, FILES, Repository, shell, team, write
from tallyworks.broker.bubblewrap.backend import Bubblewrap
from tallyworks.core.errors import Refusal
from tallyworks.execution import log
from tallyworks.execution.chat import handoffs
from tallyworks.execution.git import working_copy
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.jobs import Job
from tallyworks.execution.run.program import RunProgram
from tallyworks.execution.run.state import RunState
from tallyworks.execution.sandbox import Sandbox
from tallyworks.execution.services import Services
from tallyworks.metering.holds import Holds
from tallyworks.scripted import call
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import Scope


async def own_sandbox(shop):
    (found,) = await shop.sandboxes()
    return Sandbox(shop.stack.client("broker"), Scope(project_id=shop.project_id), found.kind, found.name)


@pytest.fixture
async def origin(tmp_path):
    repository = Repository.make(tmp_path / "origin")
    repository.git("branch", "earlier")
    repository.commit({"later.txt": "Later.\n"})
    return repository


@pytest.fixture
async def mirror(origin, tmp_path):
    mirror = Mirror(tmp_path / "mirror.git", str(origin.path))
    await mirror.default_branch()
    return mirror


async def test_snapshots_of_one_copy_at_the_same_time_all_hold_the_work(shop):
    mirror = Mirror(shop.stack.settings.data_dir / "mirrors" / f"{shop.project_id}.git", "")
    base, trees = shop.repository.git("rev-parse", "main"), []

    async def rivals(request):
        sandbox = await own_sandbox(shop)
        trees.extend(await asyncio.gather(*(working_copy.snapshot(sandbox, mirror, base) for _ in range(8))))
        return DONE

    ticket = await shop.run(team(write(), rivals))
    assert trees == [shop.repository.git("rev-parse", f"{ticket['branch']}^{{tree}}")] * 8


async def test_a_late_repeat_of_a_setup_keeps_no_later_work_out_of_the_commit(bare):
    shop = await bare.open(setup="touch built")

    async def stale_worker(request):
        answer = (await shop.events("model_answered"))[0]
        exec_id = f"{(await shop.report())['id']}/{answer['number']}.0"
        await working_copy.set_up(await own_sandbox(shop), 60, exec_id)
        return DONE

    ticket = await shop.run(team(call("run_setup"), write(), stale_worker))
    assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]


async def test_a_write_never_empties_the_old_content_and_still_follows_a_link(bare):
    shop = await bare.open(FILES | {"notes.txt": "Old.\n"})
    steps = [shell("ln notes.txt old.txt; ln -s notes.txt link"), write("link", "New.\n"), DONE]
    branch = (await shop.run(team(*steps)))["branch"]
    contents = [shop.repository.read(branch, name) for name in ("notes.txt", "old.txt", "link")]
    assert contents == [b"New.\n", b"Old.\n", b"notes.txt"]


async def test_a_sandbox_whose_start_was_abandoned_is_removed(shop, monkeypatch):
    start, starting, started = Bubblewrap.start, asyncio.Event(), asyncio.Event()

    async def slowly(self, record, spec):
        if record.scope.ticket_id:
            starting.set()
            await asyncio.sleep(1)
        await start(self, record, spec)
        if record.scope.ticket_id:
            started.set()

    monkeypatch.setattr(Bubblewrap, "start", slowly)
    await shop.start(team(write(), DONE))
    await starting.wait()
    await shop.do("stopRun", "{ id }")
    await shop.rest("BLOCKED")
    await started.wait()
    await eventually(
        lambda: not [*shop.stack.settings.data_dir.glob(f"*/*/sandboxes/{shop.project_id}-*")], 5
    )


async def test_an_outage_of_the_platform_uses_up_no_retry_of_the_provider(shop, monkeypatch):
    recall, outages = Holds.recall, [ConnectionError("PostgreSQL does not answer")] * 4

    async def flaky(self, *arguments):
        if outages:
            raise outages.pop()
        return await recall(self, *arguments)

    monkeypatch.setattr(Holds, "recall", flaky)
    assert (await shop.run(team(write(), DONE)))["outcome"] == "READY"
    assert not outages
    assert not await shop.events("retry_scheduled")


async def test_a_worker_that_lost_its_lease_can_write_nothing(shop):
    ticket = await shop.run(team(write(), DONE))
    db = shop.stack.runtimes["execution"].db
    session = await log.session_of(db, Scope(project_id=shop.project_id))
    current = sa.text("SELECT epoch FROM jobs WHERE ticket_id = :ticket_id")
    epoch = (await db.execute(current, {"ticket_id": ticket["ticketId"]})).scalar_one()
    stale = Job(db, session, log.Lease(session.id, ticket["ticketId"], epoch - 1), lambda job: None)
    before = await shop.events()

    with pytest.raises(log.LeaseLost):
        await stale.record(pb.Checkpointed())
    with pytest.raises(log.LeaseLost):
        async with stale.transaction():
            pass
    assert await shop.events() == before


async def test_a_write_that_its_worker_lost_sight_of_cannot_land_once_it_has_read_on(shop):
    ticket = await shop.run(team(write(), DONE))
    db = shop.stack.runtimes["execution"].db
    session = await log.session_of(db, Scope(project_id=shop.project_id))
    resting = sa.text(
        "SELECT ticket_id, epoch, wakes FROM jobs WHERE ticket_id = :ticket_id AND due_at IS NULL"
    )

    async def row():
        return (await db.execute(resting, {"ticket_id": ticket["ticketId"]})).first()

    writer = log.Writer(*await eventually(row))
    job = Job(db, session, log.Lease(session.id, writer.ticket_id, writer.epoch), lambda job: Mock())
    await job.record(pb.Checkpointed())
    with pytest.raises(log.Behind):
        await log.insert(db.hot_path, session, [log.event(pb.Checkpointed(), writer.ticket_id)], writer)
    numbers = [event.number for event in await log.read(db, session.id)]
    assert numbers == list(range(1, len(numbers) + 1))
    assert len(await shop.events("checkpointed")) == 1


@pytest.mark.parametrize("taken_over", [True, False])
async def test_a_run_s_worker_whose_lease_has_run_out_reopens_no_budget(shop, taken_over):
    await shop.run(team(write(), DONE))
    runtime = shop.stack.runtimes["execution"]
    session = await log.session_of(runtime.db, Scope(project_id=shop.project_id))
    lapse = sa.text(
        "UPDATE jobs SET lease_until = now() - interval '1 s' "
        "WHERE session_id = :id AND ticket_id = '' AND due_at IS NULL RETURNING epoch"
    )

    async def resting_epoch():
        return (await runtime.db.execute(lapse, {"id": session.id})).scalar()

    lease = log.Lease(session.id, log.RUN, await eventually(resting_epoch) - taken_over)
    stale = RunProgram(Services(runtime), Job(runtime.db, session, lease, lambda job: None))
    for event in await log.read(runtime.db, session.id, limit=2):
        stale.apply(event)
    limits = "{ nodes { amounts { limitUsd } } }"
    before = await shop.get("budgets", limits)

    with pytest.raises(log.LeaseLost if taken_over else Refusal):
        await stale.step()
    assert await shop.get("budgets", limits) == before


async def test_two_processes_that_fetch_at_once_each_get_their_own_branch(origin, mirror, tmp_path):
    # Under another name, it shares no lock with the first.
    (tmp_path / "alias.git").symlink_to(mirror.path)
    other = Mirror(tmp_path / "alias.git", mirror.origin)
    expected = origin.git("rev-parse", "main", "earlier").split()
    for _ in range(10):
        assert await asyncio.gather(mirror.fetch("main"), other.fetch("earlier")) == expected


@pytest.mark.parametrize("existed", [False, True])
async def test_a_late_checkpoint_does_not_replace_a_newer_one(mirror, existed):
    old, new = await mirror.fetch("earlier"), await mirror.fetch("main")
    await mirror.move("refs/work/branch", new, seen="")
    with pytest.raises(Refusal) as refusal:
        await mirror.move("refs/work/branch", old, seen=old if existed else "")
    assert refusal.value.passing
    assert await mirror.resolve("refs/work/branch") == new


def test_a_ticket_queued_just_before_the_run_rests_opens_the_budget_again():
    state = RunState()
    state.apply(log.event(pb.RunStarted(tickets=[{"ticket_id": "a", "outcome": pb.OUTCOME_NOT_STARTED}])))
    for outcome in (pb.OUTCOME_WORKING, pb.OUTCOME_BLOCKED, pb.OUTCOME_NOT_STARTED):
        state.apply(log.event(pb.TicketReport(ticket_id="a", outcome=outcome), "a"))
    assert not state.budget_open


async def test_an_offer_that_is_accepted_before_its_call_has_a_result_is_not_made_again(room, monkeypatch):
    offer = handoffs.offer

    async def dying(*arguments):
        monkeypatch.undo()
        await offer(*arguments)
        (made,) = await room.shop.get("handoffs", "{ id }")
        await room.shop.do("acceptHandoff", "{ warnings }", id=made["id"])
        raise ConnectionError

    monkeypatch.setattr(handoffs, "offer", dying)
    await room.start(IDEA, HAND_OVER)
    await room.quiet()
    assert (await room.events("tool_returned"))[-1]["detail"] == "Offered to product-owner."
