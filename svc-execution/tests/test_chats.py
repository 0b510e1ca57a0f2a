"""Chats, forms and handoffs, through GraphQL."""

import asyncio

import pytest

from support.chats import HAND_OVER, IDEA, RULE, Room, story
from support.metering import eventually
from support.repositories import together
from tallyworks.cli.output import Problem
from tallyworks.scripted import Fault, Reply, call
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER

HANDOFFS = "{ id chatId target summary }"


def held():
    """A reply that waits to be let go."""
    asked, go = asyncio.Event(), asyncio.Event()

    async def reply(request):
        asked.set()
        await go.wait()
        return Reply("At last.")

    return reply, asked, go


async def test_messages_wait_during_a_turn_and_are_read_together(room):
    reply, asked, go = held()
    await room.start(reply)
    await asked.wait()
    numbers = [await room.do("sendMessage", text=f"Thought {each}.") for each in range(10)]
    with pytest.raises(Problem, match="10 messages are already waiting"):
        await room.do("sendMessage", text="One more.")
    colleague = await room.shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=room.shop.owner)
    with pytest.raises(Problem, match="No message of yours"):
        await room.do("cancelMessage", number=numbers[0], caller=colleague)
    await room.do("cancelMessage", number=numbers[0])
    assert len((await room.chat())["queued"]) == 9
    go.set()
    await room.quiet()

    assert len(room.requests) == 2
    read = "\n".join(each.text for each in room.requests[1].messages)
    assert [f"Thought {each}." in read for each in range(10)] == [False] + [True] * 9


async def test_the_prompt_only_grows_and_the_note_is_last(room):
    await room.shop.do("updateProject", "{ id }", language="German")
    await room.start(IDEA, Reply("Done."))
    await room.quiet()
    first, second = room.requests
    assert (first.system, first.body["tools"]) == (second.system, second.body["tools"])
    assert "0 rules" in first.messages[-1].text
    assert "1 rules" in second.messages[-1].text
    assert second.messages[-1].text.endswith("in German. Answer in the language of the person's messages.]")
    assert "0 rules" not in str(second.messages)


async def test_stop_ends_the_turn_and_a_message_starts_it_with_its_history(room):
    reply, asked, _ = held()
    await room.start(reply)
    await asked.wait()
    await room.do("stopChat", "{ id }")
    await room.quiet()
    assert [each["detail"] for each in await room.events("turn_ended")] == ["A person stopped it."]
    await room.say("ideation")
    assert "Exact invoices" in str(room.requests[-1].messages)


async def test_a_failed_turn_says_why_and_what_was_saved(room):
    await room.start(IDEA, Fault(400, "The model is asleep."))
    await room.quiet()
    (ended,) = await room.events("turn_ended")
    assert ended["failed"]
    assert "The model is asleep." in ended["detail"]
    assert "What it recorded before that is saved" in ended["detail"]
    await room.say("ideation")
    assert not (await room.events("turn_ended"))[-1]["failed"]


async def test_a_turn_goes_on_by_itself_after_an_outage_and_fails_when_that_lasts(room):
    busy = Fault(529, "Overloaded.")

    async def until_retried(request):
        if await room.events("retry_scheduled"):
            return Reply("Here I am.")
        room.lines["ideation"].append(until_retried)
        return busy

    await room.start(until_retried)
    await room.quiet()
    assert [each["failed"] for each in await room.events("turn_ended")] == [False]
    await room.say("ideation", *[busy] * 50)
    assert len(await room.events("retry_scheduled")) == 1 + 3
    assert "Overloaded." in (await room.events("turn_ended"))[-1]["detail"]


async def test_a_planning_agent_has_fourteen_steps_and_is_told_to_say_what_remains(room):
    await room.start(*[call("read_rules")] * 20)
    await room.quiet()
    assert len(room.requests) == 14
    assert "says what remains" in room.requests[-1].messages[-1].text


async def test_a_rule_must_come_from_a_message_of_the_persons(room):
    await room.start()
    await room.quiet()
    (result,) = await room.say("ideation", call("record_rules", rules=[RULE | {"messages": [2]}, RULE]))
    assert result.startswith("Number 1 was not saved. The person's messages have the numbers 3, ")
    assert "R1 Totals are exact" in result


async def test_a_form_reaches_the_agent_once_as_one_message(room):
    questions = [{"text": f"{each}?", "suggestion": f"Usual {each}"} for each in ("Currency", "Rounding")]
    await room.start(call("ask_form", questions=questions), call("ask_form", questions=questions[:1]))
    await room.quiet()
    first, second = (await room.shop.get("questions", "{ nodes { id } }"))["nodes"]
    await room.shop.do("answerQuestion", "{ id }", id=first["id"], answer="Euros")
    assert len(room.requests) == 1
    await room.shop.do("answerQuestion", "{ id }", id=second["id"])

    async def answered():
        return len(await room.events("turn_ended")) == 2

    await eventually(answered, 60)
    assert "Q1 Currency? → Euros\n- Q2 Rounding? → Usual Rounding" in room.requests[1].messages[-1].text
    assert room.requests[2].last_result.startswith("Asked before:\n- Q1 Currency? → Euros")


async def test_a_handoff_needs_a_rule_and_starts_its_target_once_with_the_records(room):
    await room.start(HAND_OVER)
    await room.quiet()
    assert "No rule has been recorded" in room.requests[-1].last_result
    with pytest.raises(Problem, match="No rule has been recorded"):
        await room.do("declareReady", "{ warnings }")
    results = await room.say(
        "ideation", IDEA, call("offer_handoff", summary="So.", to="dev-store"), HAND_OVER
    )
    assert results[-2:] == ["You can hand over to: product-owner.", "Offered to product-owner."]
    assert await room.say("ideation", HAND_OVER) == ["Already offered to product-owner."]
    assert (await room.chat())["reason"] == "A handoff to product-owner waits to be accepted."

    (offer,) = await room.shop.get("handoffs", HANDOFFS)
    await asyncio.gather(*(room.shop.do("acceptHandoff", "{ warnings }", id=offer["id"]) for _ in range(3)))
    assert (await room.quiet())["agent"] == "product-owner"
    assert len(await room.events("handoff_settled")) == 1
    given = str(room.requests[-1].messages)
    assert all(words in given for words in ("Invoices.", "R1 Totals are exact", "Over to you.", "totals.py"))
    assert "Exact invoices" not in given


async def test_a_new_offer_replaces_the_old_and_an_active_target_is_refused_by_name(room):
    await room.start(IDEA, HAND_OVER)
    await room.quiet()
    (old,) = await room.shop.get("handoffs", HANDOFFS)
    await room.start(call("offer_handoff", summary="Newer."), text="Another idea")
    await room.quiet()
    (new,) = await room.shop.get("handoffs", HANDOFFS)
    assert (new["chatId"], new["summary"]) == (room.chat_id, "Newer.")
    assert "replaced" in str(await room.shop.refused("acceptHandoff", "{ warnings }", id=old["id"]))

    await room.do("declareReady", "{ warnings }")
    await room.quiet()
    room.chat_id = old["chatId"]
    (refusal,) = await room.say("ideation", HAND_OVER)
    assert refusal.startswith("product-owner is already active in the chat 'Another idea'")


async def test_closing_withdraws_offers_and_refuses_conversation(room):
    await room.start(IDEA, HAND_OVER)
    await room.quiet()
    for _ in range(2):
        assert (await room.do("closeChat", "{ state }"))["state"] == "CLOSED"
    assert await room.shop.get("handoffs", HANDOFFS) == []
    assert (await room.shop.get("chats", "{ nodes { id } }", openOnly=True))["nodes"] == []
    with pytest.raises(Problem, match="The chat is closed"):
        await room.do("sendMessage", text="Hello?")
    assert (await room.shop.get("runs", "{ nodes { id } }"))["nodes"] == []


async def test_a_returned_story_reaches_a_product_owner_that_is_not_running(room):
    await room.backlog(sums=["Add"])
    await room.do("closeChat", "{ id }")
    await room.shop.do("returnStory", "{ state }", story="S1", reason="It forgets tax.")

    async def reopened():
        return (await room.shop.get("chats", "{ nodes { id agent } }", openOnly=True))["nodes"]

    (chat,) = await eventually(reopened, 60)
    room.chat_id = chat["id"]
    await room.quiet()
    assert chat["agent"] == "product-owner"
    assert "I have returned S1 (sums) to draft: It forgets tax." in str(room.requests[-1].messages)
    assert (await room.events("message_posted"))[0]["actor"].startswith("user:")


async def test_an_advisory_chat_keeps_records_and_starts_nothing(room):
    await room.start(IDEA, advisory=True)
    await room.quiet()
    assert (
        "S1 Sums"
        in (await room.say("product-owner", call("write_stories", stories=[story("Sums", "Add")])))[0]
    )
    decision = call("record_decision", title="Use decimals", text="They are exact.")
    assert "This chat is advisory" in (await room.say("architect", decision))[0]
    assert (await room.shop.get("runs", "{ nodes { id } }"))["nodes"] == []


async def test_a_plain_conversation_is_metered_as_whoever_wrote(room):
    colleague = await room.shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=room.shop.owner)
    await colleague.ask(f'mutation {{ saveKey(provider: "acme", key: "{room.shop.provider.key}") }}')
    await room.start(agent="assistant", text="What is a cent?")
    await room.quiet()
    assert (room.requests[0].tools, [each.text for each in room.requests[0].messages]) == (
        [],
        ["What is a cent?"],
    )
    await room.do("sendMessage", text="And a mill?", caller=colleague)
    await room.quiet()
    for person in (room.shop.owner, colleague):
        spend = await room.shop.get("mySpend", "{ total { calls } }", by="DAY", caller=person)
        assert spend["total"]["calls"] == 1


async def test_the_architect_reads_only_the_repository(room):
    await room.start(agent="architect")
    reads = together(*(call("read_repository", path=path) for path in ("totals.py", ".", "../x", "none")))
    await room.quiet()
    file, folder, outside, missing = await room.say("architect", reads)
    assert file.startswith("def total")
    assert folder == "test_totals.py totals.py"
    assert "inside the repository" in outside
    assert missing.startswith("There is no none.")


async def test_a_decision_record_follows_those_that_the_repository_has(bare):
    there = ("doc/adr/0007-use-cents.md", "doc/adr/2024-01-31-notes.md", "src/0099-other.py")
    room = Room(await bare.open(dict.fromkeys(there, "Text.\n"), budget="50"))
    await room.start(*[call("record_decision", title=title, text="So.") for title in "AB"], agent="architect")
    await room.quiet()
    paths = [each["detail"].split()[0] for each in await room.events("tool_returned")]
    assert paths == ["doc/adr/0008-a.md", "doc/adr/0009-b.md"]
    (listed,) = await room.say("architect", call("read_architecture"))
    assert paths[1] in listed
    await room.shop.rest("READY", "READY")
