"""What a person does while a run goes on."""

import asyncio

import pytest
import sqlalchemy as sa

from support.metering import eventually
from support.repositories import DONE, is_review, shell, team, together, write
from tallyworks.cli.output import Problem
from tallyworks.scripted import Reply, call

OWN_BRANCH = [":commit", ":push", ":pull-request"]


@pytest.fixture
async def asking(shop):
    await shop.do("updateWorkSettings", "{ devCeiling }", autonomy="ASK", allow=OWN_BRANCH)
    return shop


async def decide(shop, **decision):
    async def pending():
        return await shop.nodes("pendingActions", "{ id what }")

    (action,) = await eventually(pending, 60)
    await shop.do("decideAction", id=action["id"], **decision)
    return action


def user_texts(request):
    return "\n".join(message.text for message in request.messages if message.role == "user")


async def test_a_pending_action_holds_no_worker_and_a_decision_counts_once(asking):
    ticket = await asking.run(team(shell("ls"), shell("cp totals.py copy.py; echo ran >> marks"), DONE))
    assert ticket["outcome"] == "WAITING"
    assert len(await asking.results()) == 1
    (action,) = await asking.nodes("pendingActions", "{ id what why }")
    assert action["what"] == "Run: cp totals.py copy.py; echo ran >> marks"

    await asyncio.gather(*(asking.do("decideAction", id=action["id"], approve=True) for _ in range(5)))
    (ticket,) = (await asking.rest("READY"))["tickets"]
    assert asking.repository.read(ticket["branch"], "marks") == b"ran\n"
    (decided,) = await asking.events("action_decided")
    assert decided["actor"] == f"user:{asking.owner.account_id}"
    assert (await asking.refused("decideAction", id=action["id"], approve=False)).code == "CONFLICT"


async def test_a_denial_reaches_the_model_with_its_reason(asking):
    await asking.start(team(shell("touch denied"), shell("rm -rf /"), write(), DONE))
    await decide(asking, approve=False, reason="Use write_file.")
    (ticket,) = (await asking.rest("READY"))["tickets"]
    by_person, by_policy, *_ = await asking.results()
    assert by_person.endswith("A person denied it. Use write_file.")
    assert "never allowed" in by_policy
    assert asking.repository.changed(ticket["branch"]) == ["notes.txt"]


async def test_always_allow_adds_a_rule(asking):
    await asking.start(team(shell("touch a"), shell("touch a"), DONE))
    await decide(asking, approve=True, always=True)
    await asking.rest("READY")
    assert "touch" in (await asking.get("workSettings", "{ policy { allow } }"))["policy"]["allow"]


async def test_a_denied_push_blocks_the_ticket_and_keeps_its_work(shop):
    await shop.do("updateWorkSettings", "{ devCeiling }", autonomy="ASK", allow=[":commit", ":pull-request"])
    await shop.start(team(write(), DONE))
    assert (await decide(shop, approve=False))["what"].startswith("Push ")
    (ticket,) = (await shop.rest("BLOCKED"))["tickets"]
    assert ticket["reason"].startswith("The push was not allowed.")
    assert (shop.repository.branches(), await shop.events("tests_ran")) == ([], [])

    await shop.do("unblockTicket", "{ id }", ticket=ticket["ticketId"])
    await decide(shop, approve=True)
    (ticket,) = (await shop.rest("READY"))["tickets"]
    assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]
    assert sum(not is_review(request) for request in shop.provider.requests) == 2


async def test_a_parked_ticket_does_not_hold_up_the_others_and_a_stop_withdraws_it(asking):
    await asking.do("updateWorkSettings", "{ devCeiling }", devCeiling=1)

    def first(request):
        return together(write(), shell("touch a")) if "parked" in user_texts(request) else write()

    await asking.start(team(first, DONE), file="- parked\n- free\n")
    await asking.rest("WAITING", "READY")
    await asking.do("stopRun", "{ id }")
    run = await asking.rest("BLOCKED", "READY")
    assert asking.repository.changed(run["tickets"][0]["branch"]) == ["notes.txt"]
    assert (await asking.nodes("pendingActions", "{ id }"), await asking.sandboxes()) == ([], [])


@pytest.mark.parametrize(
    "slow",
    [shell("echo begun > notes.txt; sleep 600"), Reply("word " * 600, chunks=600, chunk_delay_s=1)],
    ids=["command", "call"],
)
async def test_stop_ends_a_turn_at_once_and_resume_goes_on(shop, slow):
    await shop.start(team(write(), slow, DONE))
    await shop.until("action_proposed" if slow.calls else "model_asked", 1 if slow.calls else 2)
    await eventually(lambda: len(shop.provider.requests) == 2)
    await shop.do("stopRun", "{ id }")
    (ticket,) = (await shop.rest("BLOCKED"))["tickets"]
    assert ticket["reason"] == "A person stopped the run."
    assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]
    await eventually(lambda: len(shop.provider.bill) == 2)
    assert await shop.get("run", "{ state }") == {"state": "CLOSED"}

    shop.provider.script = team(DONE)
    await shop.do("resumeRun", "{ id }")
    await shop.rest("READY")
    assert await shop.sandboxes() == []


async def test_messages_queue_during_a_turn_and_are_read_together(shop):
    release = asyncio.Event()

    async def script(request):
        await release.wait()
        return team(write(), DONE)(request)

    await shop.start(script)
    await eventually(lambda: shop.provider.requests)
    ticket = {"ticket": "Add a note"}
    numbers = [await shop.do("comment", text=f"Remark {n}.", **ticket) for n in range(10)]
    assert "10 messages" in str(await shop.refused("comment", text="One too many.", **ticket))
    other = await shop.gateway.person(beside=shop.owner)
    assert (await shop.refused("cancelComment", caller=other, number=numbers[0], **ticket)).code == "CONFLICT"
    await shop.do("cancelComment", number=numbers[0], **ticket)
    release.set()
    await shop.rest("READY")

    _, second, review = shop.provider.requests
    for request in (second, review):
        assert [f"Remark {n}." in user_texts(request) for n in range(10)] == [False] + [True] * 9
    assert (await shop.refused("cancelComment", number=numbers[1], **ticket)).code == "CONFLICT"


async def test_a_comment_sends_the_same_branch_back(shop):
    first = await shop.run(team(write(), DONE, write("more.txt"), DONE))
    await shop.do("comment", ticket=first["branch"], text="Add more.")
    (second,) = (await shop.rest("READY"))["tickets"]
    assert shop.repository.branches() == [first["branch"]]
    assert shop.repository.git("rev-parse", f"{second['commit']}^") == first["commit"]
    assert shop.repository.changed(second["branch"]) == ["more.txt", "notes.txt"]
    assert len(await shop.events("tests_ran")) == 2


async def test_a_comment_that_arrives_at_the_gates_is_not_lost(shop):
    async def review(request):
        if len(await shop.events("tests_ran")) == 1:
            await shop.do("comment", ticket="Add a note", text="Add more.")
        return call("submit_verdict", verdict="approve", summary="Fine.")

    await shop.start(team(write(), DONE, write("more.txt"), DONE, reviewer=[review]))
    await shop.until("scanned", 2)
    (ticket,) = (await shop.rest("READY"))["tickets"]
    assert shop.repository.changed(ticket["branch"]) == ["more.txt", "notes.txt"]


@pytest.mark.parametrize(
    ("start_over", "files"), [(False, ["notes.txt", "second.txt"]), (True, ["second.txt"])]
)
async def test_unblocking_continues_from_the_branch_or_starts_over(shop, start_over, files):
    first = await shop.run(team(write(), call("report_blocked", reason="Which name?")))
    shop.provider.script = lambda request: team(
        write("second.txt") if "second" not in request.last_result else DONE
    )(request)
    await shop.do(
        "unblockTicket", "{ id }", ticket=first["ticketId"][-8:], note="Call it second.", startOver=start_over
    )
    (second,) = (await shop.rest("READY"))["tickets"]

    assert shop.repository.changed(second["branch"]) == files
    assert (second["branch"] != first["branch"]) == start_over
    assert "Call it second." in user_texts(shop.provider.requests[2])
    assert shop.provider.requests[2].step == (0 if start_over else 2)
    assert "is ready, not blocked" in str(await shop.refused("unblockTicket", "{ id }", ticket="Add a note"))


async def test_a_second_run_waits_for_the_first_and_inherits_its_comments(shop):
    async def never(request):
        await asyncio.Event().wait()

    await shop.do("updateWorkSettings", "{ devCeiling }", devCeiling=1)
    await shop.start(never, file="- a\n- b\n")
    a, b = shop.ticket_ids
    first = (await shop.report())["id"]
    again = await shop.refused("startRun", "{ id }", ticketIds=[b], budgetUsd="5", model="acme/scripted")
    assert f"follow --run {first}" in str(again)
    await eventually(lambda: shop.provider.requests)
    await shop.do("stopRun", "{ id }")
    await shop.rest("BLOCKED", "NOT_STARTED")

    shop.provider.script = team(call("report_blocked", reason="Later."))
    await shop.do("startRun", "{ id }", ticketIds=[a], budgetUsd="5", model="acme/scripted")
    await shop.rest("BLOCKED")
    await shop.do("comment", ticket="b", text="Use euros.")
    await shop.do("cancelComment", ticket="b", number=await shop.do("comment", ticket="b", text="Use yen."))
    await shop.do("startRun", "{ id }", ticketIds=[b], budgetUsd="5", model="acme/scripted")
    await shop.rest("BLOCKED")
    told = user_texts(shop.provider.requests[-1])
    assert (told.count("Use euros."), told.count("Use yen.")) == (1, 0)


async def test_slips_are_refused_by_name(shop):
    await shop.run(team(call("report_blocked", reason="Later.")))
    assert "more than zero" in str(await shop.refused("topUpRun", "{ id }", amountUsd="0"))
    with pytest.raises(Problem, match=r"No event has the type 'tests_run'.* tests_ran"):
        await shop.events("tests_run")
    query = (
        'mutation($id: ID!, $text: String!) { comment(projectId: $id, ticket: "Add a note", text: $text) }'
    )
    with pytest.raises(Problem, match="not valid UTF-8"):
        await shop.owner.ask(query, id=shop.project_id, text="caf\udce9")


async def test_the_same_sentence_continues_a_blocked_ticket_and_repeats_a_finished_one(shop):
    first = await shop.run(team(write(), call("report_blocked", reason="Later.")))
    second = await shop.run(team(write("second.txt"), DONE))
    assert second["branch"] == first["branch"]
    assert shop.repository.changed(second["branch"]) == ["notes.txt", "second.txt"]
    third = await shop.run(team(write("third.txt"), DONE))
    assert shop.repository.changed(third["branch"]) == ["third.txt"]


async def test_agents_lose_their_powers_when_the_person_behind_them_does(bare):
    shop = await bare.open(budget="10")
    creator, shop.owner = shop.owner, await shop.gateway.person(beside=shop.owner)
    roles = shop.stack.runtimes["execution"].db

    async def stored():
        return (await roles.execute(sa.text("SELECT 1 FROM roles"))).all()

    async def demote(request):
        await creator.ask(f'mutation {{ setRole(accountId: "{shop.owner.account_id}", role: VIEWER) }}')
        await eventually(stored)
        await asyncio.sleep(1)
        return shell("ls")

    await shop.start(team(shell("touch a"), demote, DONE))
    await eventually(stored, 120)
    await eventually(lambda: shop.events("failed"), 120)
    first, second, *_ = await shop.results()
    assert ("Not run" in first, "developer role" in second) == (False, True)
    assert shop.repository.branches() == []
