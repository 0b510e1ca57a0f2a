"""The retrospective and the profiler."""

import asyncio
import re
from unittest.mock import AsyncMock

import pytest
import sqlalchemy as sa

from support.chats import HAND_OVER, IDEA, plan
from support.metering import eventually
from support.repositories import together
from support.workshop import start_services
from tallyworks.cli.output import Problem
from tallyworks.core.errors import Refusal
from tallyworks.execution.learning import schedule
from tallyworks.execution.services import Services
from tallyworks.scripted import Reply, call
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.common_pb2 import ERROR_CODE_UNAVAILABLE

NOTHING = call("nothing_to_report", because="All went well.")
WEEK_S = 7 * 24 * 3600


@pytest.fixture(scope="module")
async def gateway(stack):
    return await start_services(stack, TALLYWORKS_LEARNING_DELAY_S=str(WEEK_S))


@pytest.fixture(scope="module")
async def sweep(stack, gateway):
    """One look of the schedule's, at a time when every session has been quiet for long enough."""
    services = Services(stack.runtimes["execution"])
    services.settings.learning_delay_s = 0

    async def once():
        await schedule.sweep(services)
        await settled(stack)

    return once


async def settled(stack):
    async def idle():
        await asyncio.sleep(0.05)
        due = await stack.runtimes["execution"].db.execute(
            sa.text("SELECT 1 FROM jobs WHERE due_at <= now()")
        )
        return not due.all()

    await eventually(idle, 60)


def hypothesis(*evidence):
    said = {"observation": "It asked in prose.", "suggestion": "Always use a form.", "confidence": 0.7}
    return said | {"target": "ideation", "evidence": evidence}


def rating(skill="testing", evidence=(1,)):
    return call(
        "record_profile",
        skills=[{"skill": skill, "level": 4, "reason": "Asks for tests.", "evidence": evidence}],
    )


def asked(room, tool):
    return [each for each in room.requests if tool in each.tools]


async def interact(room, count=5):
    for number in range(count):
        await room.do("sendMessage", text=f"Test case {number}.")
    await room.quiet()


async def test_a_closed_session_is_read_once_and_an_idle_week_costs_nothing(room, sweep, monkeypatch):
    room.lines["retrospective"].append(NOTHING)
    room.lines["profiler"].append(NOTHING)
    await room.start()
    await interact(room)
    await sweep()
    assert [len(asked(room, tool)) for tool in ("record_hypotheses", "record_profile")] == [0, 1]
    await room.do("closeChat", "{ id }")
    with monkeypatch.context() as patch, pytest.raises(Refusal):  # noqa: PT012
        patch.setattr(Services, "project", AsyncMock(side_effect=Refusal(ERROR_CODE_UNAVAILABLE, "Down.")))
        await sweep()
    await sweep()
    assert len(asked(room, "record_hypotheses")) == 1
    budgets = await room.shop.get("budgets", "{ nodes { kind amounts { limitUsd } } }")
    assert [each["amounts"]["limitUsd"] for each in budgets["nodes"] if each["kind"] == "ROUND"] == [
        "0.05"
    ] * 2

    paid = len(room.shop.provider.bill)
    for _ in range(7):
        await sweep()
    await room.shop.do("runRetrospective", sessionId=room.chat_id)
    assert "5 new messages or decisions, and there are 0" in str(await room.shop.refused("runProfiler"))
    await settled(room.shop.stack)
    assert len(room.shop.provider.bill) == paid
    history = (await room.shop.get("history", "{ nodes { text } }"))["nodes"]
    assert [each["text"] for each in history] == [
        "Closed. Skipped: nothing new is worth analysing.",
        "Closed. Nothing to report: All went well.",
        "Closed. A person closed the chat.",
    ]


async def test_both_are_off_where_a_person_says_so_and_in_a_project_that_run_made(room, sweep):
    made = await room.shop.owner.ask('mutation { createProject(name: "made", madeByRun: true) { id } }')
    switches = "{ retrospective profiler }"
    assert not any((await room.shop.get("workSettings", switches, projectId=made["id"])).values())
    assert all((await room.shop.get("workSettings", switches)).values())
    await room.shop.do("updateWorkSettings", switches, retrospective=False, profiler=False)
    await room.start()
    await interact(room)
    await room.do("closeChat", "{ id }")
    await sweep()
    assert not asked(room, "nothing_to_report")


async def test_invented_evidence_rejects_the_batch_and_an_accepted_hypothesis_becomes_a_proposal(room):
    shop = room.shop
    await room.start(IDEA, HAND_OVER)
    await room.quiet()
    invented = call("record_hypotheses", hypotheses=[hypothesis(3), hypothesis(3, 999)])
    room.lines["retrospective"].extend([invented, call("record_hypotheses", hypotheses=[hypothesis(3)])])
    await shop.do("runRetrospective")
    await settled(shop.stack)
    assert room.requests[-1].last_result.startswith("Nothing was saved: you were shown no event 999.")
    (found,) = await shop.nodes("hypotheses", "{ id sessionId evidence }")
    assert (found["sessionId"], found["evidence"]) == (room.chat_id, [3])

    for _ in range(2):
        await shop.do("decideHypothesis", id=found["id"], accept=True)
    assert "has been accepted" in str(await shop.refused("decideHypothesis", id=found["id"], accept=False))
    await settled(shop.stack)
    (action,) = await shop.nodes("pendingActions", "{ what }")
    assert action["what"].endswith("\n+Always use a form.")

    seen, after = [], None
    while after != "":
        page = await shop.get("history", "{ nodes { type } pageInfo { endCursor } }", first=1, after=after)
        seen, after = [*seen, page["nodes"][0]["type"]], page["pageInfo"]["endCursor"] or ""
    assert seen == ["hypothesis_decided", "session_closed", "hypothesis", "handoff_offered"]


async def test_two_hypotheses_about_one_agent_both_hold_and_the_profiler_sees_what_was_decided(room):
    shop = room.shop
    await room.start()
    await interact(room, 2)
    both = [hypothesis(3), hypothesis(3) | {"suggestion": "Be brief."}]
    room.lines["retrospective"].append(call("record_hypotheses", hypotheses=both))
    await shop.do("runRetrospective")
    await settled(shop.stack)
    for each in await shop.nodes("hypotheses", "{ id }", first=1):
        await shop.do("decideHypothesis", id=each["id"], accept=True)
    await settled(shop.stack)
    assert len((await shop.get("pendingActions", "{ nodes { id } }", first=1))["nodes"]) == 1
    for each in await shop.nodes("pendingActions", "{ id }", first=1):
        await shop.do("decideAction", id=each["id"], approve=True)
        await settled(shop.stack)
    latest, *_ = await shop.nodes("instructionVersions", "{ text }", name=both[0]["target"])
    assert sorted(latest["text"].split("\n\n")) == ["Always use a form.", "Be brief."]

    room.lines["profiler"].append(rating())
    await shop.do("runProfiler")
    await settled(shop.stack)
    shown = str(asked(room, "record_profile")[0].messages)
    assert "5 of 5 events" in shown
    assert "Be brief.): A person approved it." in shown


async def test_a_profile_has_only_listed_skills_from_the_persons_own_events_and_is_theirs_alone(room):
    shop = room.shop
    colleague = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    await room.start()
    await room.do("sendMessage", text="A colleague's words.", caller=colleague)
    await interact(room)
    room.lines["profiler"].extend([rating("punctuality"), rating(evidence=[40]), rating()])
    await shop.do("runProfiler")
    await settled(shop.stack)
    first, second, third = asked(room, "record_profile")
    assert "colleague" not in str(first.messages)
    assert second.last_result.startswith("Nothing was saved. Rate only these: git; agile;")
    assert "shown no event 40" in third.last_result

    ratings = "{ ratings { skill level } }"
    assert (await shop.get("myProfile", ratings))["ratings"] == [{"skill": "testing", "level": 4}]
    assert (await shop.get("myProfile", ratings, caller=colleague))["ratings"] == []
    (updated,) = (await shop.get("history", "{ nodes { sessionId text detail } }", caller=colleague))["nodes"]
    assert "tests" not in str(updated)
    with pytest.raises(Problem, match="no such run"):
        await shop.get("events", "{ nodes { text } }", sessionId=updated["sessionId"])
    await room.say("ideation")
    assert "testing 4" in room.requests[-1].messages[-1].text


async def test_opting_out_deletes_the_profile_and_its_log_and_stops_a_round_under_way(room):
    shop, db = room.shop, room.shop.stack.runtimes["execution"].db
    await room.start()
    await interact(room)

    async def too_late(request):
        await shop.owner.ask("mutation { setProfiling(optedOut: true) }")
        return rating()

    room.lines["profiler"].extend([rating(), too_late])
    for _ in range(2):
        await shop.do("runProfiler")
        await settled(shop.stack)
        await interact(room)
    assert await shop.get("myProfile", "{ optedOut ratings { skill } }") == {"optedOut": True, "ratings": []}
    assert "opted out" in str(await shop.refused("runProfiler"))
    left = sa.text("SELECT 1 FROM events WHERE project_id = :id AND position('Asks for tests' IN body) > 0")
    assert (await db.execute(left, {"id": shop.project_id})).all() == []


async def test_the_profiler_runs_at_most_four_times_a_day(room):
    await room.start()
    room.lines["profiler"].extend([NOTHING] * 4)
    for _ in range(4):
        await interact(room)
        await room.shop.do("runProfiler")
    await interact(room)
    assert "at most 4 times a day" in str(await room.shop.refused("runProfiler"))


async def test_a_higher_ceiling_needs_three_approvals_and_applies_the_number_shown(room):
    shop, go = room.shop, asyncio.Event()

    async def held(request):
        await go.wait()
        return Reply()

    async def profiled(*ceilings):
        room.lines["profiler"].extend(
            [together(*(call("propose_ceiling", ceiling=each) for each in ceilings)), NOTHING]
        )
        await shop.do("runProfiler")
        await eventually(lambda: not room.lines["profiler"], 60)
        return [each.text for each in asked(room, "record_profile")[-1].messages if each.role == "tool"]

    await shop.do("updateWorkSettings", "{ devCeiling }", devCeiling=1)
    await room.backlog(sums=["Add"])
    room.lines["Add"].append(held)
    await room.say("dev-lead", plan(sums=1))
    await room.decide()
    assert "three approvals" in (await profiled(3))[0]
    await room.start(agent="dev-lead")
    for _ in range(3):
        await room.say("dev-lead", call("request_developer", module="sums", reason="There is much to do."))
        await room.decide()
    nothing, first, again = await profiled(1, 3, 3)
    assert re.match(
        "That raises nothing.*A maintainer will decide.*The same has been", nothing + first + again
    )
    await eventually(lambda: shop.nodes("pendingActions", "{ id }"), 60)
    assert (await room.decide())["what"] == "Raise the ceiling on developers from 1 to 3"

    async def raised():
        return (await shop.get("workSettings", "{ devCeiling }"))["devCeiling"] == 3

    await eventually(raised, 60)
    await shop.do("stopRun", "{ id }")
    await shop.rest()
