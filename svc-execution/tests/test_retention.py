from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from support.metering import eventually
from support.repositories import DONE, team, write
from tallyworks.execution import log, retention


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
