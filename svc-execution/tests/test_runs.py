"""Many tickets under one budget, and what stops them."""

import asyncio
import re
import shutil
from decimal import Decimal

import pytest
import sqlalchemy as sa

from support.metering import eventually
from support.repositories import APPROVE, DONE, FILES, is_review, shell, team, title_of, write
from support.workshop import workshop
from tallyworks.scripted import Call, Fault, Model, Reply, call
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER, MEMBER_ROLE_VIEWER

GIVE_UP = call("report_blocked", reason="It cannot be done.")


def tickets(*titles):
    return "".join(f"- {title}\n" for title in titles)


def own_file(request):
    return write(f"{title_of(request)}.txt")


def by_title(**scripts):
    return lambda request: scripts.get(title_of(request), team(own_file, DONE))(request)


def costly(request):
    """About US$ 0.10 a step, with no end."""
    note = Call("write_file", {"path": f"{title_of(request)}.txt", "content": f"{request.step}\n"})
    return Reply(calls=[note], output_tokens=6500)


def outcomes(run):
    return [ticket["outcome"] for ticket in run["tickets"]]


async def test_the_log_has_no_gap_and_names_each_actor(shop):
    await shop.run(team(shell("touch a"), DONE))
    events = await shop.events()
    assert [event["number"] for event in events] == list(range(1, len(events) + 1))
    actors = {event["type"]: event["actor"] for event in reversed(events)}
    assert actors["run_started"] == f"user:{shop.owner.account_id}"
    assert (actors["action_proposed"], actors["tests_ran"]) == ("agent:dev", "system:platform")
    latest = await shop.get("events", "{ nodes { number } }", first=2, latest=True)
    assert [each["number"] for each in latest["nodes"]] == [len(events) - 1, len(events)]


async def test_an_agent_s_own_events_never_wake_it(shop):
    await shop.run(team(Reply("A remark."), write(), Reply("Another."), DONE))
    wakes = sa.text("SELECT wakes, due_at FROM jobs WHERE ticket_id = :id")
    db = shop.stack.runtimes["execution"].db

    async def released():
        job = (await db.execute(wakes, {"id": shop.ticket_ids[0]})).one()
        return job.due_at is None and job

    # Each reading of the log counts too: the first, and perhaps one for the event that started the job.
    assert (await eventually(released)).wakes <= 2
    assert len(shop.provider.requests) == 5


async def test_history_only_grows_and_is_read_from_the_cache(stack, gateway, tmp_path):
    async with workshop(stack, gateway, tmp_path, Model(cache_minimum=100)) as shop:
        nested = {
            "lib/AGENTS.md": "Use spaces.\n",
            "lib/a/AGENTS.md": "Use two.\n",
            "b/AGENTS.md": "Unused.\n",
        }
        await shop.open(FILES | {"AGENTS.md": "Use tabs.\n"} | nested)
        counting = [shell(f"seq {n} 200") for n in range(4)]
        await shop.run(team(*counting, shell("ls lib"), write("lib/a/one"), write("lib/a/two"), DONE))
    *_, last, review = shop.provider.requests
    listing, one, two = [each.text for each in last.messages if each.role == "tool"][4:]
    assert (listing.endswith("Use spaces."), one.endswith("Use two."), two) == (
        True,
        True,
        "Wrote lib/a/two.",
    )
    assert "Use spaces." not in one
    assert re.findall(r"Use \w+\.|Unused", review.messages[0].text) == [
        "Use tabs.",
        "Use spaces.",
        "Use two.",
    ]
    first = shop.provider.requests[0]
    assert first.size <= 5000
    assert "Use tabs." in first.messages[0].text
    assert "lib/AGENTS.md" in first.messages[0].text
    developer = shop.provider.bill[:8]
    assert [each.cached_tokens for each in developer[1:]] == [each.input_tokens for each in developer[:-1]]


async def test_a_call_written_as_prose_runs(shop):
    prose = Reply('<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "b"}}</tool_call>')
    assert shop.repository.changed((await shop.run(team(prose, DONE)))["branch"]) == ["a"]


async def test_a_ticket_builds_on_its_dependency_and_waits_for_a_blocked_one(shop):
    file = "# second\nDepends on: first\n\n# first\nDo it.\n\n# hard\nDo it.\n\n# third\nDepends on: hard\n"
    await shop.start(by_title(hard=team(GIVE_UP)), file=file)
    run = await shop.rest("READY", "READY", "BLOCKED", "NOT_STARTED")
    second, _, hard, third = run["tickets"]
    assert shop.repository.changed(second["branch"]) == ["first.txt", "second.txt"]
    assert second["change"]["files"] == 1
    assert hard["reason"] == "The developer gave up: It cannot be done."
    assert third["reason"] == "It depends on 'hard', which has not passed its gates."

    calls = len(shop.provider.requests)
    await shop.start(by_title(), file=file)
    await shop.rest("READY", "READY", "READY", "READY")
    assert {title_of(request) for request in shop.provider.requests[calls:]} == {"hard", "third"}


async def test_no_more_agents_work_at_once_than_the_ceilings_allow(shop):
    await shop.do("updateWorkSettings", "{ devCeiling }", devCeiling=2, qaCeiling=1)
    assert (await shop.refused("updateWorkSettings", "{ devCeiling }", devCeiling=0)).code == "INVALID"
    asking, most, paired = {False: 0, True: 0}, {False: 0, True: 0}, asyncio.Event()

    async def script(request):
        review = is_review(request)
        asking[review] += 1
        most[review] = max(most[review], asking[review])
        if asking[review] == 2:
            paired.set()
        await paired.wait()
        await asyncio.sleep(0.7 if review else 0)
        asking[review] -= 1
        return team(own_file, DONE)(request)

    await shop.start(script, file=tickets(*"abcd"))
    await shop.rest(*["READY"] * 4)
    assert most == {False: 2, True: 1}


async def test_one_spendthrift_ticket_takes_only_its_share(shop):
    await shop.start(by_title(greedy=team(costly)), file=tickets("greedy", "modest"), budget="2")
    greedy, _ = (await shop.rest("BLOCKED", "READY"))["tickets"]
    assert Decimal("0.35") < Decimal(greedy["costUsd"]) <= Decimal("0.50")
    assert "The ticket's share of the budget" in greedy["reason"]
    assert shop.repository.changed(greedy["branch"]) == ["greedy.txt"]


async def test_money_runs_out_with_tickets_finished_and_a_top_up_goes_on(shop):
    script = team(costly, costly, DONE)
    await shop.start(script, file=tickets(*"abcd"), budget="0.5", ticketBudgetUsd="0.4")
    run = await shop.rest("READY", "READY", "BLOCKED", "NOT_STARTED")
    assert Decimal(run["spentUsd"]) <= Decimal("0.5")
    assert all("The run's budget" in ticket["reason"] for ticket in run["tickets"][2:])

    await shop.do("topUpRun", "{ id }", amountUsd="1")
    run = await shop.rest(*["READY"] * 4)
    assert Decimal(run["spentUsd"]) * 1_000_000 == shop.provider.total_micros
    assert sum(Decimal(ticket["costUsd"]) for ticket in run["tickets"]) == Decimal(run["spentUsd"])


async def test_a_limit_that_a_person_set_is_never_raised_by_the_run(shop):
    first = await shop.run(team(costly, GIVE_UP))
    run = await shop.get("run", "{ id }")
    ticket = {"ticket": first["ticketId"]}
    shop.provider.script = team(costly)
    for kind, subject, limit, words in [
        ("RUN", run["id"], "0.25", "The run's budget"),
        ("RUN", run["id"], "5", None),
        ("TICKET", first["ticketId"], "0.45", "The ticket's share"),
    ]:
        await shop.do("setBudget", "{ state }", kind=kind, subject=subject, limitUsd=limit)
        if words:
            await shop.do("unblockTicket", "{ id }", **ticket)
            assert words in (await shop.rest("BLOCKED"))["tickets"][0]["reason"]
            assert shop.provider.total_micros <= Decimal(limit) * 1_000_000


async def test_a_budget_for_a_ticket_s_gates_stops_its_review(shop):
    first = await shop.run(team(write(), GIVE_UP, DONE))
    await shop.do("setBudget", "{ state }", kind="GATES", subject=first["ticketId"], limitUsd="0")
    await shop.do("unblockTicket", "{ id }", ticket=first["ticketId"])
    assert "gates" in (await shop.rest("BLOCKED"))["tickets"][0]["reason"]
    assert not any(map(is_review, shop.provider.requests))


async def test_a_run_that_its_project_cannot_cover_is_refused_at_once(bare):
    shop = await bare.open(budget="1")
    with pytest.raises(Exception, match="budget") as refusal:
        await shop.start(team(DONE), budget="1.01")
    assert refusal.value.code == "BUDGET"
    assert (await shop.get("runs", "{ nodes { id } }"))["nodes"] == []


async def test_three_blocked_tickets_in_a_row_halt_the_run_until_it_is_rearmed(shop):
    await shop.do("updateWorkSettings", "{ devCeiling }", devCeiling=1)
    await shop.start(by_title(**dict.fromkeys("acde", team(GIVE_UP))), file=tickets(*"abcdef"))
    run = await shop.rest("BLOCKED", "READY", "BLOCKED", "BLOCKED", "BLOCKED", "NOT_STARTED")
    assert "rearm" in run["tickets"][-1]["reason"]

    await shop.do("rearmRun", "{ id }")
    await shop.rest("BLOCKED", "READY", "BLOCKED", "BLOCKED", "BLOCKED", "READY")
    assert (await shop.refused("rearmRun", "{ id }")).code == "CONFLICT"


async def test_an_outage_is_retried_three_times_and_then_blocks_until_resumed(shop):
    ticket = await shop.run(team(write(), Fault(503, retry_after=0)))
    assert len(await shop.events("retry_scheduled")) == 3
    assert (await shop.get("ticket", "{ blocked { origin } }", ticket="Add a note"))["blocked"][
        "origin"
    ] == "INFRA"
    assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]

    shop.provider.script = team(write(), DONE)
    await shop.do("resumeRun", "{ id }")
    await shop.rest("READY")


async def test_exhausted_credit_blocks_at_once_and_starts_nothing_more(shop):
    await shop.do("updateWorkSettings", "{ devCeiling }", devCeiling=1)
    await shop.start(team(Fault(402)), file=tickets(*"ab"))
    run = await shop.rest("BLOCKED", "NOT_STARTED")
    assert "credit" in run["failure"]["reason"]
    assert len(shop.provider.requests) == 1


async def test_a_failing_setup_stops_the_run_before_any_call(bare):
    shop = await bare.open(setup="echo no such package; exit 3")
    await shop.start(team(DONE))
    run = await shop.rest("NOT_STARTED")
    assert "exit code 3" in run["failure"]["reason"]
    assert "no such package" in run["failure"]["reason"]
    assert (shop.provider.requests, await shop.sandboxes()) == ([], [])
    assert await shop.get("run", "{ state }") == {"state": "CLOSED_ABNORMALLY"}


async def test_a_lost_sandbox_is_restored_and_the_model_is_told_what_is_missing(shop):
    await shop.do(
        "updateWorkSettings", "{ devCeiling }", autonomy="ASK", allow=[":commit", ":push", ":pull-request"]
    )

    def lose(request):
        for folder in list(shop.stack.settings.data_dir.glob("broker/**/project/kept.txt")):
            shutil.rmtree(folder.parents[1])
        return shell("ls")

    # Waiting for a person makes a checkpoint.
    await shop.run(team(write("kept.txt"), shell("touch asked"), write("lost.txt"), lose, shell("ls"), DONE))
    (action,) = await shop.nodes("pendingActions", "{ id }")
    await shop.do("decideAction", id=action["id"], approve=True)
    (ticket,) = (await shop.rest("READY"))["tickets"]

    lost = (await shop.results())[3]
    assert "The sandbox was lost" in lost
    assert ("lost.txt" in lost, "kept.txt" in lost) == (True, False)
    assert shop.repository.changed(ticket["branch"]) == ["kept.txt"]
    assert await shop.sandboxes() == []


async def test_only_a_maintainer_sees_a_run_s_money_or_adds_to_it(shop):
    ticket = await shop.run(team(write(), DONE, reviewer=[APPROVE]))
    developer = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    viewer = await shop.gateway.person(MEMBER_ROLE_VIEWER, beside=shop.owner)
    for selection in ("{ spentUsd }", "{ budgetUsd }", "{ tickets { costUsd } }"):
        with pytest.raises(Exception, match="maintainer"):
            await shop.get("run", selection, caller=developer)
    seen = await shop.get("events", "{ nodes { text detail } }", caller=viewer, first=200)
    assert ticket["costUsd"] not in str(seen)

    assert (await shop.refused("topUpRun", "{ id }", caller=developer, amountUsd="1")).code == "FORBIDDEN"
    assert (await shop.refused("stopRun", "{ id }", caller=viewer)).code == "FORBIDDEN"
    start = {"ticketIds": shop.ticket_ids, "budgetUsd": "1", "model": "acme/scripted"}
    assert (await shop.refused("startRun", "{ id }", caller=developer, **start)).code == "BUDGET"
