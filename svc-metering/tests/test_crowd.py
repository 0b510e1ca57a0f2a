"""The cap under a burst of calls."""

import asyncio
from collections import Counter

import pytest

from support.metering import replica
from tallyworks.scripted import Model, Reply
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb


@pytest.fixture(scope="module")
def tuning():
    """However slow the machine, no hold lapses and no caller gives up its wait for room."""
    return {"lease_s": 3600, "wait_s": 3600}


async def test_the_cap_holds_with_two_processes_and_a_thousand_callers(services, project, provider):
    await project.open()
    provider.models["dear"] = Model(input="10", output="10")
    provider.script = lambda _: Reply("ok", output_tokens=50 + len(provider.requests) % 200, delay_s=0.02)
    await project.add_model("10/10", "dear")
    await project.set_budget("1")
    async with replica(services) as (_, second):
        replicas = [project.metering, second] * 500
        done = await asyncio.gather(
            *(project.complete(model="acme/dear", max_output_tokens=256, via=via) for via in replicas)
        )
        reached = await project.events(pb.BudgetThresholdReached)
        refused = await project.events(pb.BudgetRefused)
    rows = await project.settled()
    assert Counter(each.error.code for each in done) == {
        0: len(rows),
        common.ERROR_CODE_BUDGET: 1000 - len(rows),
    }
    assert 995_000 < sum(row.cost_micros for row in rows) == provider.total_micros <= 1_000_000
    assert [event.percent for event in reached] == [70, 90]
    assert len(refused) == 1
