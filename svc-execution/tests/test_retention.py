import os
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from support.metering import eventually
from support.repositories import DONE, Repository, team, write
from tallyworks.execution import log, retention
from tallyworks.execution.git.mirror import Mirror, kept_on


async def test_an_old_log_goes_once_nothing_needs_it_and_its_ticket_and_cost_stay(shop, stack):
    db = stack.runtimes["execution"].db

    async def is_forgotten(days_ago):
        await retention.forget_idle(db, datetime.now(UTC) - timedelta(days_ago))
        return not await log.read_where(db, log.events.c.project_id == shop.project_id)

    ticket = await shop.run(team(write(), DONE))
    assert not await is_forgotten(0)
    await shop.do("merge", "{ state }", ticket=ticket["ticketId"])
    await shop.rest("MERGED")
    assert not await is_forgotten(1)
    await eventually(lambda: is_forgotten(0), 30)

    assert len((await shop.get("calls", "{ nodes { callId } }"))["nodes"]) == len(shop.provider.bill)
    await shop.get("pullRequests", "{ nodes { state } }")
    assert (await shop.run(team(write("more.txt"), DONE), "Add more"))["outcome"] == "READY"
    with pytest.raises(sa.exc.DBAPIError, match="append-only"):
        await db.execute(log.events.delete())


async def test_a_mirror_loses_old_scratch_commits_and_keeps_branches_and_checkpoints(tmp_path):
    mirror = Mirror(tmp_path / "mirror.git", str(Repository.make(tmp_path / "origin").path))
    base, now = await mirror.fetch("main"), datetime.now(UTC)
    checkpoint, scratch = [await mirror.commit(f"{base}^{{tree}}", [base], name) for name in "ab"]
    await mirror.move("refs/work/ticket", checkpoint, seen="")
    await mirror.keep(scratch)
    (mirror.path / "tmpleft").mkdir()

    await retention.tidy(mirror.path, now)
    assert (mirror.path / "tmpleft").exists()
    (mirror.path / "packed-refs.lock").touch()
    await retention.tidy(mirror.path, now + timedelta(89))
    assert not (mirror.path / "tmpleft").exists()
    assert await mirror.text("for-each-ref", "--points-at", scratch)

    await retention.tidy(mirror.path, now + timedelta(92))
    await mirror.move(f"{kept_on(now)}/later", base, seen="")
    for file in mirror.path.glob("objects/*/*"):
        os.utime(file, (0, 0))
    await retention.tidy(mirror.path, now + timedelta(92))
    assert [await mirror.has(each) for each in (base, checkpoint, scratch)] == [True, True, False]


async def test_packing_loses_nothing_and_old_garbage_still_goes_each_week(tmp_path):
    mirror = Mirror(tmp_path / "mirror.git", str(Repository.make(tmp_path / "origin").path))
    base, now = await mirror.fetch("main"), datetime.now(UTC)

    async def checkpoints(name):
        made = [await mirror.commit(f"{base}^{{tree}}", [base], f"{name} {n}") for n in range(9)]
        for commit in made:
            await mirror.text("pack-objects", "-q", f"{mirror.path}/objects/pack/pack", feed=commit.encode())
        await mirror.move(f"refs/work/{name}", made[-1], seen="")
        await retention.pack(mirror.path)
        return made

    first = await checkpoints("first")
    assert len([*mirror.path.glob("objects/*/*.pack")]) == 1
    assert not [*mirror.path.glob("objects/??/*"), *mirror.path.glob("refs/work/*")]
    assert all([await mirror.has(each) for each in first])

    for file in mirror.path.glob("objects/*/*"):
        os.utime(file, ((now - timedelta(13)).timestamp(),) * 2)
    await retention.tidy(mirror.path, now)
    await checkpoints("second")
    assert await mirror.has(first[0])
    await mirror.text("config", "gc.pruneExpire", "12.days.ago")
    await retention.tidy(mirror.path, now + timedelta(8))
    assert [await mirror.has(each) for each in (first[0], first[-1])] == [False, True]
