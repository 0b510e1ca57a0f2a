"""The sandbox, the plan, and the run that builds it."""

import asyncio

import pytest

from support.chats import HAND_OVER, plan, story
from support.metering import eventually
from support.repositories import DONE, together, write
from tallyworks.cli import reports
from tallyworks.cli.output import Problem
from tallyworks.scripted import Reply, call
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER

GIVE_UP = call("report_blocked", reason="It is too hard.")


def sandbox(**changes):
    given = {"image": "python:3", "reason": "It is enough.", "setup": "", "test": "python3 -m unittest"}
    return call("start_sandbox", **given | changes)


async def test_a_plan_staffs_every_module_and_starts_exactly_what_was_shown(room):
    shop = room.shop
    await shop.do("updateWorkSettings", "{ devCeiling }", ticketBudgetUsd="1")
    await room.backlog(sums=["Add", "Round"], tax=["Rate"])
    refusals = await room.say("dev-lead", plan(), plan(sums=1, tax=0), plan(sums=1), plan(sums=2, tax=1))
    assert ["staffing: " in refusals[0], "developers: " in refusals[1]] == [True, True]
    assert refusals[2] == "Name each module that has tickets, once. Tickets to do: sums 2, tax 1."
    (action,) = await shop.nodes("pendingActions", "{ id }")
    developer = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    with pytest.raises(Problem, match="a maintainer must approve"):
        await shop.do("decideAction", id=action["id"], approve=True, caller=developer)
    room.lines["dev-lead"].append(plan(sums=1, tax=1))
    await room.decide(approve=False, reason="One each.")
    assert "One each." in room.requests[-1].last_result

    await room.say("product-owner", call("write_stories", stories=[story("Later", "Print")]))
    await room.say("architect", call("assign_modules", assignments=[{"module": "tax", "work": ["Later"]}]))
    assert (await room.decide())["maxCostUsd"] == "6.25"
    run = await shop.rest("READY", "READY", "READY")
    assert (run["budgetUsd"], (await room.quiet("CLOSED"))["runId"]) == ("6.25", run["id"])
    found = await shop.get("budgets", "{ nodes { kind amounts { limitUsd } } }")
    limits = {(each["kind"], each["amounts"]["limitUsd"]) for each in found["nodes"]}
    assert {("TICKET", "2.50"), ("GATES", "0.50"), ("TICKET", "1.25"), ("GATES", "0.25")} <= limits

    # The run is still open, so the next plan joins it.
    await room.start(plan(tax=1), agent="dev-lead")
    await room.quiet()
    await room.decide()
    again = await shop.rest(*["READY"] * 4)
    assert (again["id"], again["budgetUsd"]) == (run["id"], "7.50")


@pytest.mark.long
async def test_a_developers_tickets_build_on_each_other_so_one_file_does_not_conflict(room):
    shop = room.shop
    await room.backlog(sums=["First", "A", "Hard", "B"], tax=["Rate"])
    for title in ("First", "A", "B"):
        room.lines[title].append(together(call("terminal", command=f"echo {title} >> sums.txt"), DONE))
    room.lines["Hard"].append(GIVE_UP)
    await room.say("dev-lead", plan(sums=1, tax=1))
    await room.decide()
    tickets = {each["title"]: each["ticketId"] for each in (await shop.rest())["tickets"]}

    await shop.do("merge", "{ state }", ticket=tickets["First"])
    assert "It builds on 'A'" in str(await shop.refused("merge", "{ state }", ticket=tickets["B"]))
    for title in ("A", "B", "Rate"):
        await shop.do("merge", "{ state }", ticket=tickets[title])
    assert shop.repository.read("main", "sums.txt") == b"First\nA\nB\n"
    brief = next(str(each.messages) for each in room.requests if "# Ticket: B" in str(each.messages))
    assert "T2 A (sums, built)" in brief
    assert "Before your change, 2 passed." in brief


async def test_a_plan_says_what_it_leaves_out_and_goes_on_once_the_project_has_money_again(room):
    shop = room.shop

    async def set_cap(usd):
        await shop.do("setBudget", "{ state }", limitUsd=usd)

    async def lose_the_money(request):
        await set_cap("0.001")
        return write()

    await room.backlog(sums=["Add", "Round"])
    await room.say("product-owner", call("write_stories", stories=[story("Later", "Print")]))
    room.lines["Add"].append(lose_the_money)
    await room.say("dev-lead", plan(sums=1))
    assert "leaves out, as they are drafts: 1." in (await room.decide())["what"]
    run = await shop.rest("BLOCKED", "NOT_STARTED")
    assert "budget set USD --project NAME`, then `tallyworks resume`" in run["tickets"][0]["reason"]
    assert "top-up" not in reports.as_text(await shop.owner.ask(reports.RUN_QUERY, project=shop.project_id))

    await set_cap("50")
    await shop.do("resumeRun", "{ id }")
    await shop.rest("READY", "READY")


async def test_a_run_says_when_the_project_s_budget_lets_only_one_ticket_work(room):
    shop, seen = room.shop, []

    async def look(request):
        await shop.until("run_slowed")
        seen.append(await shop.report())
        return write()

    await room.backlog(sums=["Add"], tax=["Rate"])
    await shop.do("setBudget", "{ state }", limitUsd="7")
    room.lines["Add"].append(look)
    await room.say("dev-lead", plan(sums=1, tax=1))
    await room.decide()
    await shop.rest("READY", "READY")
    for reason in (seen[0]["reason"], seen[0]["tickets"][1]["reason"]):
        assert "the project's budget does not cover its share" in reason
    assert len(await shop.events("run_slowed")) == 1


async def test_a_developer_cannot_spend_the_gates_share(room):
    await room.shop.do("updateWorkSettings", "{ devCeiling }", ticketBudgetUsd="0.1")
    await room.backlog(sums=["Add"])
    room.lines["Add"].extend([Reply(calls=write().calls, output_tokens=3000)] * 20)
    await room.say("dev-lead", plan(sums=1))
    await room.decide()
    (ticket,) = (await room.shop.rest("BLOCKED"))["tickets"]
    assert "share of the budget" in ticket["reason"]
    assert 0.15 < float(ticket["costUsd"]) <= 0.2


@pytest.mark.long
async def test_three_blocked_tickets_stop_one_developer_until_it_is_rearmed(room):
    shop = room.shop
    await room.backlog(sums=["First", "A", "B", "C", "D"], tax=["Rate"])
    for title in "ABC":
        room.lines[title].append(GIVE_UP)
    await room.say("dev-lead", plan(sums=1, tax=1))
    await room.decide()
    run = await shop.rest()
    assert {each["title"]: each["outcome"] for each in run["tickets"]} == {
        **dict.fromkeys("ABC", "BLOCKED"),
        "First": "READY",
        "Rate": "READY",
        "D": "NOT_STARTED",
    }
    developers = (await shop.get("run", "{ developers { name stopped } }"))["developers"]
    assert developers == [{"name": "dev-sums", "stopped": True}, {"name": "dev-tax", "stopped": False}]
    await shop.refused("rearmRun", "{ id }", developer="dev-tax")
    await shop.do("rearmRun", "{ id }", developer="dev-sums")
    assert "NOT_STARTED" not in str(await shop.rest())


@pytest.mark.long
async def test_a_modules_developer_takes_one_ticket_at_a_time_until_another_is_added(room):
    shop, started, go = room.shop, asyncio.Queue(), asyncio.Event()

    async def slow(request):
        started.put_nowait(request)
        await go.wait()
        return together(write(f"{id(request)}.txt"), DONE)

    await room.backlog(sums=["First", "A", "B"])
    for title in "AB":
        room.lines[title].append(slow)
    await room.say("dev-lead", plan(sums=1))
    await room.decide()
    await started.get()
    assert str(await shop.report()).count("'WORKING'") == 1
    await room.start(call("request_developer", module="sums", reason="Two tickets wait."), agent="dev-lead")
    await started.get()
    go.set()
    await shop.rest("READY", "READY", "READY")


async def test_the_sandbox_must_work_before_the_dev_lead_and_a_maintainer_fixes_it(room):
    shop = room.shop
    await room.start(agent="infra-lead")
    await room.quiet()
    unpinned, early = await room.say(
        "infra-lead", sandbox(image="python:latest"), HAND_OVER, sandbox(setup="exit 3")
    )
    assert "a tag other than latest" in unpinned
    assert "Start the sandbox first" in early

    (action,) = await shop.nodes("pendingActions", "{ id }")
    colleague = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    with pytest.raises(Problem, match="a maintainer must approve"):
        await shop.do("decideAction", id=action["id"], approve=True, caller=colleague)
    room.lines["infra-lead"].extend([HAND_OVER, sandbox(), together(sandbox(), HAND_OVER)])
    await room.decide()
    await room.decide()
    results = [each["detail"] for each in await room.events("tool_returned")][2:]
    assert "the setup command failed with exit code 3" in results[0]
    assert "Start the sandbox first" in results[1]
    # The same settings again need nobody.
    assert [each[:22] for each in results[2:]] == ["It runs, and 2 passed."] * 2 + ["Offered to dev-lead."]


async def test_a_maintainer_starts_the_sandbox_by_hand_and_its_removal_asks(room):
    shop = room.shop

    async def states():
        return [each["observed"] for each in (await shop.get("sandboxes", "{ nodes { observed } }"))["nodes"]]

    async def ended(session_id):
        async def closed():
            return (
                await shop.get("events", "{ nodes { text } }", sessionId=session_id, types=["session_closed"])
            )["nodes"]

        await eventually(closed, 60)

    await ended(await shop.do("operateSandbox", operation="START"))
    assert await states() == ["RUNNING"]
    await ended(await shop.do("operateSandbox", operation="STOP"))
    removal = await shop.do("operateSandbox", operation="REMOVE")
    (action,) = await eventually(lambda: shop.nodes("pendingActions", "{ id }"), 60)
    assert await states() == ["STOPPED"]
    await shop.do("decideAction", id=action["id"], approve=True)
    await ended(removal)
    assert await states() == []


async def test_infra_files_go_back_until_they_pass_their_checks_and_no_model_reviews_them(room):
    bad = together(write("Dockerfile", "FROM python\n"), write("app.py", "x = 1\n"), DONE)
    good = together(write("Dockerfile", "FROM python:3\n"), call("terminal", command="rm app.py"), DONE)
    room.lines["Container files and CI"].extend([bad, good])
    await room.start(call("order_infra_files", instructions="Python."), agent="infra-lead")
    await room.quiet()
    (ticket,) = (await room.shop.rest("READY"))["tickets"]
    correction = next(each for each in room.requests if "did not pass the file checks" in str(each.messages))
    assert "Dockerfile:1: The base image needs a digest" in str(correction.messages)
    assert "app.py:1: This is no container or CI file" in str(correction.messages)
    assert "sets no USER" in ticket["review"]
    assert not [each for each in room.requests if "submit_verdict" in each.tools]


async def test_a_document_costs_nothing_until_a_person_comments_on_it(room):
    shop = room.shop
    await room.start(
        call("record_threat_model", verdict="acceptable", text="Nothing is at stake."), agent="appsec"
    )
    await room.quiet()
    (ticket,) = (await shop.rest("READY"))["tickets"]
    assert shop.repository.read(ticket["branch"], "docs/threat-model.md") == b"Nothing is at stake.\n"
    assert ticket["costUsd"] == "0.00"

    room.lines[ticket["title"]].append(together(write("docs/threat-model.md", "The totals are.\n"), DONE))
    await shop.do("comment", ticket=ticket["ticketId"], text="Think again.")
    await shop.rest("READY")
    assert shop.repository.read(ticket["branch"], "docs/threat-model.md") == b"The totals are.\n"
