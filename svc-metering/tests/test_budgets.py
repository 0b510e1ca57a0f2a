import asyncio
from collections import Counter
from datetime import UTC, datetime

import pytest

from support.metering import TERMINAL, eventually, result, system, user
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.scripted import Call, Model, Reply
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

BUDGET = common.ERROR_CODE_BUDGET


@pytest.fixture(scope="module")
def tuning():
    return {"wait_s": 1.5}


@pytest.fixture
async def dimes(project, provider):
    """A project with a dollar, and a model whose `spend(n)` costs n dimes at the most, and does."""
    provider.models["scripted"] = Model(input="0", output="100")
    provider.script = lambda request: Reply("ok", output_tokens=request.max_output - 1, delay_s=0.02)
    project.spend = lambda dimes=1, **fields: project.complete(max_output_tokens=dimes * 1000 + 1, **fields)
    return await project.open(budget="1.0001", price="0/100")


async def test_twenty_calls_at_once_stay_under_the_cap_and_use_it_up(project, provider):
    provider.models["scripted"] = Model(input="0", output="100")
    provider.script = lambda _: Reply("ok", output_tokens=10_000, delay_s=0.02)
    await project.open(budget="1", price="0/100")
    done = await asyncio.gather(*(project.complete(max_output_tokens=3000) for _ in range(20)))
    assert Counter(each.error.code for each in done) == {0: 3, BUDGET: 17}
    assert [request.max_output for request in provider.requests] == [3000, 3000, 3000, 1000]
    assert sum(row.cost_micros for row in await project.settled()) == provider.total_micros == 1_000_000
    assert (await project.budget()).state == pb.BUDGET_STATE_EXHAUSTED


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        ("run", {}, "run's budget"),
        ("area", {}, "area's"),
        ("ticket", {}, "ticket's budget"),
        ("gates", {"for_gates": True}, "ticket's gates"),
        ("round", {"round_id": "it"}, "round's"),
    ],
)
async def test_each_kind_of_budget_stops_calls_and_is_named(dimes, provider, kind, fields, words):
    dimes.scope.session_id = dimes.scope.ticket_id = dimes.scope.area = "it"
    await dimes.spend(**fields)
    assert (await dimes.set_budget("0.5001", kind, "it")).spent_micros == 100_000
    while not (completion := await dimes.spend(**fields)).HasField("error"):
        pass
    assert (completion.error.code, completion.stopped_by) == (BUDGET, dimes.subject(kind).kind)
    assert words in completion.error.message
    assert provider.total_micros == (await dimes.budget()).spent_micros == 500_000

    await dimes.metering.RemoveBudget(
        pb.RemoveBudgetRequest(scope=dimes.scope, subject=dimes.subject(kind, "it"))
    )
    assert not (await dimes.spend(**fields)).HasField("error")


async def test_only_gates_are_charged_to_the_gates_and_all_is_charged_to_the_ticket(dimes):
    dimes.scope.ticket_id = "it"
    await dimes.set_budget("0", "gates", "it")
    assert not (await dimes.spend()).HasField("error")
    await dimes.set_budget("1", "gates", "it")
    await dimes.set_budget("0", "ticket", "it")
    assert (await dimes.spend(for_gates=True)).stopped_by == pb.BUDGET_KIND_TICKET


async def test_a_project_without_a_budget_or_from_another_workspace_is_refused(project, provider):
    await project.open(budget=None)
    assert (await project.complete()).error.code == BUDGET
    own, project.scope.workspace_id = project.scope.workspace_id, new_id()
    await project.set_budget("5")
    project.scope.workspace_id = own
    assert (await project.complete()).error.code == BUDGET
    with pytest.raises(Refusal, match="no such project"):
        await project.set_budget("9")
    assert provider.requests == []


async def test_zero_allows_only_what_is_free_and_an_unknown_price_is_not_free(project, provider):
    await project.open(budget="0")
    provider.models |= {"free": Model(), "unpriced": Model()}
    await project.add_model("0/0", "free")
    await project.add_model(None, "unpriced")
    assert (await project.complete()).error.code == BUDGET
    assert not (await project.complete(model="acme/free")).HasField("error")
    error = (await project.complete(model="acme/unpriced")).error
    assert (error.code, "model add acme/unpriced --price" in error.message) == (
        common.ERROR_CODE_NO_PRICE,
        True,
    )

    await project.set_budget("0", policy=pb.BUDGET_POLICY_ALLOW)
    await project.complete(model="acme/unpriced")
    await project.complete()
    free, unpriced, paid = await project.settled()
    assert (free.cost_source, unpriced.cost_source) == (pb.COST_SOURCE_CATALOG, pb.COST_SOURCE_UNKNOWN)
    assert paid.cost_micros > 0


async def test_a_call_waits_for_other_holds_and_running_out_of_patience_is_no_refusal(project, provider):
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return Reply("ok")

    provider.script = slow
    await project.open(budget="0.2")
    first = asyncio.create_task(project.complete())
    await eventually(lambda: provider.requests)
    assert (await project.complete()).error.code == common.ERROR_CODE_UNAVAILABLE
    waiting = asyncio.gather(first, project.complete(), project.complete())
    await asyncio.sleep(0.05)
    release.set()
    assert [each.message.text for each in await waiting] == ["ok"] * 3
    assert [request.max_output for request in provider.requests] == [8192] * 3
    assert await project.events(pb.BudgetRefused) == []


async def test_an_answer_cut_off_by_a_shrunken_limit_is_a_budget_stop_that_a_raise_undoes(project, provider):
    provider.script = lambda _: Reply("word " * 2000)
    await project.open(budget="0.01")
    stopped = await project.complete(call_id="one")
    assert (stopped.error.code, stopped.stopped_by) == (BUDGET, pb.BUDGET_KIND_PROJECT)
    assert not stopped.HasField("message")
    await project.set_budget("1")
    assert (await project.complete(call_id="one")).message.text == "word " * 2000


async def test_a_long_conversation_is_held_at_the_providers_count_and_read_from_cache(project, provider):
    provider.models["scripted"] = Model(cache_read="0.3", cache_write="3.75")
    provider.script = lambda request: Reply(calls=[Call("terminal")] * (15 if request.step == 1 else 1))
    await project.open("anthropic", price="3/15/0.3/3.75")
    history = [system("Be brief."), user("word " * 20_000)]
    for step in range(4):
        message = (
            await project.complete(*history, tools=[TERMINAL], max_output_tokens=300, note=f"{step}")
        ).message
        history += [message, *(result(each.id, "ok") for each in message.calls)]
    first, *later = await project.settled()
    assert first.held_micros > 100_000 * 3.75
    assert all(row.input_tokens * 3.75 < row.held_micros < row.input_tokens * 3.75 * 1.2 for row in later)
    assert all(row.cached_tokens > 25_000 for row in later)
    assert sum(row.cost_micros for row in (first, *later)) == provider.total_micros


async def test_each_threshold_and_the_first_refusal_notify_once_until_the_limit_is_raised(dimes):
    async def percents():
        return [event.percent for event in await dimes.events(pb.BudgetThresholdReached)]

    await asyncio.gather(*(dimes.spend() for _ in range(7)))
    assert (await percents(), (await dimes.budget()).state) == ([], pb.BUDGET_STATE_FINE)
    await asyncio.gather(*(dimes.spend() for _ in range(20)))
    assert (await percents(), len(await dimes.events(pb.BudgetRefused))) == ([70, 90], 1)

    assert (await dimes.set_budget("1.5")).state == pb.BUDGET_STATE_FINE
    await dimes.set_budget("1.5", policy=pb.BUDGET_POLICY_ALLOW)
    await asyncio.gather(*(dimes.spend() for _ in range(8)))
    await dimes.set_budget("1.5", policy=pb.BUDGET_POLICY_BLOCK)
    await dimes.spend()
    assert (await percents(), len(await dimes.events(pb.BudgetRefused))) == ([70, 90, 70, 90, 100], 2)
    assert [event.renewed for event in await dimes.events(pb.BudgetRaised)] == [False, False]


async def test_in_tokyo_augusts_money_is_there_on_31_july_at_15_utc(dimes):
    await dimes.spend(10)
    budget = await dimes.set_budget("1.0001", time_zone="asia/tokyo")
    assert (budget.time_zone, budget.spent_micros) == ("Asia/Tokyo", 1_000_000)
    assert (await dimes.spend()).error.code == BUDGET
    await dimes.sql(
        "UPDATE budgets SET renews_at = month_start('2099-07-10Z', time_zone, 1) WHERE project_id = :project"
    )
    await dimes.spend()
    await dimes.sql("SELECT lock_project(:project, '2099-07-31 14:59:59Z')")
    assert (await dimes.spend()).error.code == BUDGET
    await dimes.sql("SELECT lock_project(:project, '2099-07-31 15:00:01Z')")
    assert not (await dimes.spend(10)).HasField("error")
    assert (await dimes.budget()).renews_at.ToDatetime(UTC) == datetime(2099, 8, 31, 15, tzinfo=UTC)


async def test_a_month_that_ends_renews_and_wakes_work_with_no_call_to_prompt_it(dimes, monkeypatch):
    monkeypatch.setattr("tallyworks.metering.notices.SWEEP_S", 0.2)
    await dimes.set_budget("1.0001", time_zone="UTC")
    await dimes.spend(10)
    await dimes.sql("UPDATE budgets SET renews_at = now() WHERE project_id = :project")
    (event,) = await eventually(lambda: dimes.events(pb.BudgetRaised))
    assert (event.renewed, (await dimes.budget()).spent_micros) == (True, 0)
    assert (await dimes.set_budget("2", time_zone="")).spent_micros == 1_000_000


@pytest.mark.parametrize(("kind", "zone"), [("project", "Mars/Olympus"), ("ticket", "UTC")])
async def test_only_a_project_renews_and_only_in_a_real_zone(dimes, kind, zone):
    with pytest.raises(Refusal) as refused:
        await dimes.set_budget("1", kind, time_zone=zone)
    assert refused.value.code == common.ERROR_CODE_INVALID


async def open_run(project, micros, **terms):
    request = pb.OpenRunBudgetRequest(scope=project.scope, limit_micros=micros, **terms)
    return await project.metering.OpenRunBudget(request)


async def test_a_top_up_that_is_sent_again_adds_nothing(dimes):
    dimes.scope.session_id = "run"
    await open_run(dimes, 100_000)
    limits = [(await open_run(dimes, None, added_micros=each)).limit_micros for each in (5, 5, None, 7)]
    assert limits == [100_005, 100_005, 100_005, 100_007]


async def test_a_run_that_the_project_cannot_cover_is_refused_at_once(dimes):
    dimes.scope.session_id = "run"
    await open_run(dimes, 1_000_000)
    await dimes.spend(3)
    assert (await open_run(dimes, 1_000_000)).spent_micros == 300_000
    dimes.scope.session_id = "another"
    with pytest.raises(Refusal, match="cannot cover this run"):
        await open_run(dimes, 800_000)


async def test_an_extending_run_has_its_allowance_on_top_of_what_was_spent(dimes):
    await dimes.set_budget("0")
    for run, spent_before in (("first", 0), ("second", 200_000)):
        dimes.scope.session_id = run
        for _ in range(2):
            await open_run(dimes, 500_000, extends_project=True)
        assert (await dimes.budget()).limit_micros == spent_before + 500_000
        await dimes.spend(2)
        for _ in range(2):
            await dimes.metering.CloseRunBudget(pb.CloseRunBudgetRequest(scope=dimes.scope))
        assert (await dimes.budget()).limit_micros == spent_before + 200_000
    await open_run(dimes, 600_000, extends_project=True)
    assert (await dimes.budget()).limit_micros == 800_000


async def test_budgets_are_listed_by_kind_and_page_and_can_be_kept(dimes):
    for name in "abc":
        await dimes.set_budget("1", "ticket", name)
    assert (await dimes.set_budget("9", "ticket", "a", as_default=True)).limit_micros == 1_000_000
    request = pb.ListBudgetsRequest(
        scope=dimes.scope, kinds=[pb.BUDGET_KIND_TICKET], page=common.Page(size=2)
    )
    first = await dimes.metering.ListBudgets(request)
    request.page.after = first.next_cursor
    second = await dimes.metering.ListBudgets(request)
    assert [budget.subject_id for budget in (*first.budgets, *second.budgets)] == ["a", "b", "c"]
    assert second.next_cursor == ""


@pytest.mark.parametrize(
    ("statement", "guard"),
    [
        ("UPDATE ledger SET cost_micros = 0", "append-only"),
        ("DELETE FROM ledger", "append-only"),
        ("UPDATE budgets SET subject = 'project:another'", "covers_one_thing"),
        ("UPDATE budgets SET limit_micros = NULL", "covers_one_thing"),
    ],
)
async def test_the_database_guards_the_books(dimes, statement, guard):
    with pytest.raises(Exception, match=guard):
        await dimes.sql(f"{statement} WHERE project_id = :project")


async def test_one_bad_request_does_not_fail_its_batch(dimes):
    done = await asyncio.gather(*(dimes.spend(call_id=name) for name in ("a", "b", "c\0", "d", "e")))
    assert [each.error.code for each in done] == [0, 0, common.ERROR_CODE_INVALID, 0, 0]
