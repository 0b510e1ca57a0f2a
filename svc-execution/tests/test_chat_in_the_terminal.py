"""What a person types at `tallyworks chat`, mistakes included."""

import asyncio

from support.chats import HAND_OVER, RULE, plan
from support.repositories import together
from tallyworks.cli import following
from tallyworks.cli.client import Client
from tallyworks.cli.talking import Talk
from tallyworks.scripted import call


async def come_back_and_type(room, *lines, cursor=None):
    """Ctrl-D follows the last line."""
    shop, left = room.shop, list(lines)

    def hear(prompt):
        if not left:
            raise EOFError
        return left.pop(0)

    def converse():
        client = Client(shop.gateway.url, shop.owner.token)
        after = cursor or following.cursor(client, shop.project_id)
        talk = Talk(client, shop.project_id, room.chat_id, after, hear)
        talk.recall()
        return talk.until_over(started=False)

    await room.quiet()
    return await asyncio.to_thread(converse)


async def test_a_slip_or_a_command_never_becomes_an_answer(room, capsys):
    choice = {"text": "Currency?", "kind": "choice", "options": ["Euros", "Yen"], "suggestion": "Euros"}
    await room.start(call("ask_form", questions=[choice]))
    await come_back_and_type(room, "7", "/ready", "@architekt Hello", "2")
    assert "Q1 Currency? → Yen" in room.requests[-1].messages[-1].text
    shown = capsys.readouterr().out
    for refusal in ("There is no option 7", "No rule has been recorded", "You can talk to: ideation"):
        assert refusal in shown


async def test_records_are_shown_a_line_each_and_yes_accepts_a_handoff(room, capsys):
    rules = call("record_rules", rules=[RULE, RULE | {"title": "Tax is shown"}])
    await room.start(together(rules, call("write_brief", text="Invoices."), HAND_OVER))
    # The cursor is one that the bus does not have, so what follows it must come from the log.
    assert (await come_back_and_type(room, "Yes", cursor=2**40))["agent"] == "product-owner"
    shown = capsys.readouterr().out
    assert "record_rules: R1 Totals are exact\n    R2 Tax is shown\n    The check for similar" in shown
    assert shown.count("The check for similar") == 1


async def test_a_plan_can_wait_while_another_agent_is_asked_and_close_withdraws_it(room, capsys):
    await room.backlog(sums=["Add"])
    room.lines["dev-lead"].append(plan(sums=1))
    await room.say("dev-lead", plan(sums=2))
    ended = await come_back_and_type(room, "@architect Is one enough?", "Two, please", "/close")
    assert ended["state"] != "ACTIVE"
    shown = capsys.readouterr().out
    assert "architect: Noted." in shown
    assert "propose_plan failed: Not run. The plan was not allowed. A person denied it. Two, please" in shown
    await room.quiet("CLOSED")
    assert await room.shop.nodes("pendingActions", "{ id }") == []


async def test_a_chat_that_runs_out_of_money_says_how_to_go_on(room, capsys):
    await room.shop.do("setBudget", "{ state }", limitUsd="0.0001")
    await room.start()
    await come_back_and_type(room)
    assert "`tallyworks budget set USD --project NAME`.\nAnother message" in capsys.readouterr().out
