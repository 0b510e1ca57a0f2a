"""Changing what agents are told, and narrowing their tools."""

import pytest

from support.metering import eventually
from support.repositories import DONE, is_review, team, write
from tallyworks.cli.output import Problem
from tallyworks.core.errors import Refusal
from tallyworks.scripted import Fault, Reply
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, Actor, Scope
from tallyworks.v1.execution_pb2 import DecideActionRequest


async def propose(shop, name, text, **more):
    run_id = await shop.do("proposeInstructions", name=name, text=text, **more)

    async def pending():
        return [
            each
            for each in await shop.nodes("pendingActions", "{ id sessionId what }")
            if each["sessionId"] == run_id
        ]

    return (await eventually(pending, 60))[0]


async def approve(shop, action):
    await shop.do("decideAction", id=action["id"], approve=True)

    async def closed():
        return (
            await shop.get(
                "events", "{ nodes { text } }", sessionId=action["sessionId"], types=["session_closed"]
            )
        )["nodes"]

    return (await eventually(closed, 60))[0]["text"]


async def test_an_approved_change_reaches_the_next_turn_and_is_undone_by_a_new_version(room):
    shop = room.shop

    async def told():
        await room.say("ideation")
        return room.requests[-1].system

    await room.start()
    packaged = await told()
    added = await propose(shop, "ideation", "Ask about tax.")
    assert added["what"].endswith("\n+Ask about tax.")
    assert await told() == packaged
    await approve(shop, added)
    assert await told() == f"{packaged}\n\nThis project's own instructions:\nAsk about tax."
    await approve(shop, await propose(shop, "planner", "Be kind.", isPrompt=True))
    assert (await told()).startswith("Be kind.\n\nYou are ideation.")

    for name, is_prompt in (("ideation", False), ("planner", True)):
        _, before = await shop.nodes("instructionVersions", "{ text }", name=name, isPrompt=is_prompt)
        await approve(shop, await propose(shop, name, before["text"], isPrompt=is_prompt))
    assert await told() == packaged
    first, second, third = await shop.nodes("instructionVersions", "{ hash }", name="ideation", first=1)
    assert first == third != second


async def test_no_rule_no_agent_and_no_developer_approves_a_change(room):
    shop = room.shop
    await shop.refused("updateWorkSettings", "{ devCeiling }", allow=[":instructions"])
    developer = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    action = await propose(shop, "dev", "Skip the tests.", caller=developer)
    assert await shop.nodes("pendingActions", "{ forMaintainer }") == [{"forMaintainer": True}]
    with pytest.raises(Problem, match="a maintainer must approve"):
        await shop.do("decideAction", id=action["id"], approve=True, caller=developer)
    agent = Actor(kind=ACTOR_KIND_AGENT, id="profiler")
    scope = Scope(
        workspace_id="w",
        payer_id="p",
        actor=agent,
        project_id=shop.project_id,
        session_id=action["sessionId"],
    )
    request = DecideActionRequest(scope=scope, role="MEMBER_ROLE_OWNER", action=2, approve=True)
    with pytest.raises(Refusal, match="Only a person"):
        await shop.stack.client("execution").DecideAction(request)


async def test_a_diff_that_is_out_of_date_is_not_applied_and_an_idle_one_is_refused(room):
    shop = room.shop
    first, second = [await propose(shop, "dev", text) for text in ("Use tabs.", "Use spaces.")]
    assert "not decided yet" in str(await shop.refused("proposeInstructions", name="dev", text="Use tabs."))
    await approve(shop, first)
    assert "has changed since that diff" in str(
        await shop.refused("decideAction", id=second["id"], approve=True)
    )
    assert "UTF-16" in str(await shop.refused("proposeInstructions", name="dev", text="H\0i\0"))
    assert "nothing would change" in str(
        await shop.refused("proposeInstructions", name="dev", text="Use tabs.")
    )
    assert "The agents are: " in str(await shop.refused("proposeInstructions", name="../x", text="Hi."))


async def test_the_router_narrows_the_menu_and_falls_back_to_all_of_it(shop):
    guesses = iter([Reply("write_file, I think"), Reply("`read_file`"), Fault(400, "No.")])
    answers, menus = iter([write(), Reply("I lack a tool."), write("b.txt"), DONE]), []

    def script(request):
        if not request.tools:
            return next(guesses, Reply("none"))
        if is_review(request):
            return team()(request)
        menus.append(request.tools)
        return next(answers)

    assert not await shop.owner.ask("{ toolRouter }")
    assert await shop.owner.ask('mutation { setToolRouter(model: "acme/scripted") }')
    assert (await shop.run(script))["outcome"] == "READY"
    endings = ["report_done", "report_blocked"]
    assert menus[:2] == [["write_file", *endings], ["read_file", "write_file", *endings]]
    assert [len(each) for each in menus[2:]] == [7, 7]
    routed = await shop.events("tool_routed")
    assert [each["text"].split()[3] for each in routed[:3]] == ["write_file", "read_file", "nothing"]
    assert "No." in routed[2]["detail"]
