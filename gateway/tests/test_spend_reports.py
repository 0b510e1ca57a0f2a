from datetime import UTC, datetime
from functools import partial

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from support.metering import Project, rates
from support.spend import book, csv_rows, get, new_project, scope_of
from tallyworks.cli.output import Problem
from tallyworks.gateway.spend import cells
from tallyworks.scripted import Reply, ScriptedProvider
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.metering_pb2 import COST_SOURCE_UNKNOWN

REPORT = """query(
    $by: SpendDimension!, $id: ID, $since: Date, $until: Date, $first: Int! = 50, $after: String
) {
    spend(by: $by, projectId: $id, since: $since, until: $until, first: $first, after: $after) {
        nodes { name month provider actorKind keyId keyDeleted spend { costUsd cacheShare reasoningShare } }
        total { costUsd calls estimatedCalls unpricedCalls inputTokens }
        pageInfo { endCursor }
    }
}"""
MINE = """query($by: MySpendDimension!, $id: ID!) {
    mySpend(by: $by, projectId: $id) { nodes { day sessionId spend { costUsd } } total { costUsd } }
}"""
PERSON = "the member"


@pytest.fixture
def spent(stack, owner, shop):
    return partial(book, stack, owner, shop)


@pytest.fixture
async def member(stack, gateway, owner, spent):
    """Has spent 1 of the 31 in a workspace with two projects. Each amount is a power of two."""
    member = await gateway.person(MEMBER_ROLE_DEVELOPER, beside=owner)
    await spent("1", member, "2026-06-30T23:59:59.999999", session_id="chat")
    await spent("2", "developer", "2026-07-01T00:00:00", session_id="chat", provider="hub", host="north")
    await spent("4", "reviewer", "2026-07-01T12:00:00", model="small")
    await spent("8", "system", "2026-07-02T12:00:00", model="small")
    await book(stack, owner, await new_project(owner, "blog"), "16", "developer", "2026-07-02T12:00:00")
    stranger = await gateway.person()
    await book(stack, stranger, await new_project(stranger, "shop"), "32", "developer", "2026-07-02T12:00:00")
    return member


def costs(report):
    return [(row["name"], float(row["spend"]["costUsd"])) for row in report["nodes"]]


@pytest.mark.parametrize(
    ("by", "in_workspace", "in_project"),
    [
        ("MODEL", [("large", 19), ("small", 12)], [("small", 12), ("large", 3)]),
        ("PROVIDER", [("acme", 29), ("hub", 2)], [("acme", 13), ("hub", 2)]),
        ("HOST", [("acme", 29), ("north", 2)], [("acme", 13), ("north", 2)]),
        ("PROJECT", [("blog", 16), ("shop", 15)], [("shop", 15)]),
        (
            "ACTOR",
            [("developer", 18), ("system", 8), ("reviewer", 4), (PERSON, 1)],
            [("system", 8), ("reviewer", 4), ("developer", 2), (PERSON, 1)],
        ),
        ("PERSON", [(PERSON, 1)], [(PERSON, 1)]),
        ("AGENT", [("developer", 18), ("reviewer", 4)], [("reviewer", 4), ("developer", 2)]),
        (
            "DAY",
            [("2026-06-30", 1), ("2026-07-01", 6), ("2026-07-02", 24)],
            [("2026-06-30", 1), ("2026-07-01", 6), ("2026-07-02", 8)],
        ),
    ],
)
async def test_each_dimension_divides_the_same_total(owner, shop, member, by, in_workspace, in_project):
    whole, part = await owner.ask(REPORT, by=by), await owner.ask(REPORT, by=by, id=shop)
    names = {PERSON: f"person-{member.account_id}"}
    in_workspace, in_project = (
        [(names.get(key, key), usd) for key, usd in rows] for rows in (in_workspace, in_project)
    )
    assert (costs(whole), whole["total"]["costUsd"]) == (in_workspace, "31.00")
    assert (costs(part), part["total"]["costUsd"]) == (in_project, "15.00")
    exported = await csv_rows(owner, "spend", by=by.lower())
    assert [float(row["cost_usd"]) for row in exported] == [usd for _, usd in in_workspace]


@pytest.mark.parametrize(
    ("period", "usd"),
    [
        ({"until": "2026-06-30"}, 1),
        ({"since": "2026-07-01"}, 30),
        ({"since": "2026-07-01", "until": "2026-07-01"}, 6),
        ({"since": "9999-12-31"}, 0),
    ],
)
async def test_a_period_is_whole_days_in_reports_and_exports(owner, member, period, usd):
    assert float((await owner.ask(REPORT, by="MODEL", **period))["total"]["costUsd"]) == usd
    assert sum(float(row["cost_usd"]) for row in await csv_rows(owner, "calls", **period)) == usd


async def test_pages_share_one_total(owner, member):
    first = await owner.ask(REPORT, by="ACTOR", first=3)
    second = await owner.ask(REPORT, by="ACTOR", first=3, after=first["pageInfo"]["endCursor"])
    assert costs(first) + costs(second) == costs(await owner.ask(REPORT, by="ACTOR"))
    assert (second["total"], second["pageInfo"]["endCursor"]) == (first["total"], None)


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ({"since": "2026-07-02", "until": "2026-07-01"}, "before it begins"),
        ({"since": "July"}, "Date"),
        ({"after": "-1"}, "cursor"),
    ],
)
async def test_a_bad_report_names_its_fault(owner, slip, said):
    with pytest.raises(Problem, match=said) as refused:
        await owner.ask(REPORT, by="DAY", **slip)
    assert refused.value.code == "INVALID"


@pytest.mark.parametrize(
    ("name", "slip", "status", "said"),
    [
        ("calls", {"since": "July"}, 400, "2026-07-31"),
        ("calls", {"project": "shop"}, 400, "projectId"),
        ("calls", {"projectId": "none"}, 404, "no such project"),
        ("spend", {"by": "colour"}, 400, "model, provider"),
    ],
)
async def test_a_bad_export_is_refused_before_any_row(owner, name, slip, status, said):
    answer = await get(owner, f"/exports/{name}.csv", **slip)
    assert answer[0] == status
    assert said in answer[1]


async def test_shares_count_only_the_calls_that_reported_them(owner, spent):
    await spent("3", "a", input_tokens=100, cached_tokens=90, output_tokens=10, reasoning_tokens=0)
    await spent("3", "a", input_tokens=3_000_000_000, output_tokens=1000, estimated=True)
    await spent("0", "b", input_tokens=50, output_tokens=5, cost_source=COST_SOURCE_UNKNOWN)
    report = await owner.ask(REPORT, by="AGENT")
    shares = [(row["spend"]["cacheShare"], row["spend"]["reasoningShare"]) for row in report["nodes"]]
    assert shares == [(0.9, 0.0), (None, None)]
    counts = {"calls": 3, "estimatedCalls": 1, "unpricedCalls": 1, "inputTokens": 3_000_000_150}
    assert report["total"] == {"costUsd": "6.00", **counts}


async def test_a_deleted_key_keeps_its_spend_with_agents_apart_from_people(stack, owner, shop, spent):
    async with ScriptedProvider(lambda _: Reply("Hello.")) as provider:
        project = await Project(stack, scope_of(owner, shop), provider).open()
        await project.complete()
    (key,) = await owner.ask("{ keys { id } }")
    await spent("5", "developer", key_id=key["id"], key_owner_id=owner.account_id)
    await spent("1", "developer", "2026-01-31T12:00:00", provider="ollama")

    async def rows():
        report = await owner.ask(REPORT, by="KEY")
        assert provider.key not in str(report) + str(await csv_rows(owner, "spend", by="key"))
        names = ("month", "provider", "actorKind", "keyId", "keyDeleted")
        return [tuple(row[name] for name in names) for row in report["nodes"]]

    def expected(deleted):
        month = f"{datetime.now(UTC):%Y-%m}"
        keyed = [(month, "acme", kind, key["id"], deleted) for kind in ("AGENT", "USER")]
        return [("2026-01", "ollama", "AGENT", None, None), *keyed]

    assert await rows() == expected(False)
    await owner.ask('mutation { deleteKey(provider: "acme") }')
    assert await rows() == expected(True)


async def test_my_spend_leaves_out_the_agents_in_my_session(shop, member, spent):
    await spent("0.50", member, "2026-07-05T12:00:00")
    await spent("64", member.account_id, session_id="chat")
    by_session = await member.ask(MINE, by="SESSION", id=shop)
    sessions = [(row["sessionId"], row["spend"]["costUsd"]) for row in by_session["nodes"]]
    assert (sessions, by_session["total"]) == ([("chat", "1.00"), (None, "0.50")], {"costUsd": "1.50"})
    by_day = await member.ask(MINE, by="DAY", id=shop)
    assert [row["day"] for row in by_day["nodes"]] == ["2026-06-30", "2026-07-05"]


async def test_the_summary_is_of_this_month(stack, owner, spent):
    await book(stack, owner, await new_project(owner, "old"), "16", "architect", "2020-01-01T00:00:00")
    for by in ("developer", "developer", "reviewer", "system", owner):
        await spent("0.25", by)
    summary = await owner.ask("{ workspaceSummary { activeProjects activeAgents spend { costUsd } } }")
    assert summary == {"activeProjects": 1, "activeAgents": 2, "spend": {"costUsd": "1.25"}}


async def test_metrics_sum_to_the_whole_by_provider_and_by_host(owner, member, spent):
    await spent("0.000001", "developer", provider="hub", host='a"b\\c\nd')
    _, text = await get(owner, "/metrics")
    (cost,) = (each for each in text_string_to_metric_families(text) if each.name == "tallyworks_cost_usd")
    found = {(sample.labels["provider"], sample.labels["host"]): sample.value for sample in cost.samples}
    assert found == {("acme", "acme"): 29, ("hub", "north"): 2, ("hub", 'a"b\\c\nd'): 0.000001}


async def test_an_export_has_each_row_once_though_calls_run_past_midnight(owner, shop, spent):
    ids = [f"call-{number:03}" for number in range(450)]
    for number, row_id in enumerate(ids):
        await spent("0.01", "developer", f"2026-07-0{1 + number % 2}T00:00:00", id=row_id)
    assert [row["id"] for row in await csv_rows(owner, "calls", projectId=shop)] == ids[::2] + ids[1::2]

    query = """query($id: ID!, $day: Date, $after: String) {
        calls(projectId: $id, since: $day, until: $day, first: 200, after: $after) {
            nodes { id } pageInfo { endCursor }
        }
    }"""
    pages = [await owner.ask(query, id=shop, day="2026-07-02")]
    while after := pages[-1]["pageInfo"]["endCursor"]:
        pages.append(await owner.ask(query, id=shop, day="2026-07-02", after=after))
    assert [call["id"] for page in pages for call in page["nodes"]] == ids[1::2]
    assert (await owner.ask(query, id=shop, day="2026-07-03"))["nodes"] == []


async def test_an_export_reads_the_ledger_once_for_a_project_s_day_and_by_its_key(owner, spent):
    for day in (1, 1, 2, 3):
        await spent("1", "developer", f"2026-07-0{day}T12:00:00")
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    rows = await csv_rows(owner, "calls", until="2026-07-02")
    sa.event.remove(sa.Engine, "before_cursor_execute", note)
    reads = [each for each in statements if "FROM ledger" in each]
    assert (len(rows), len(reads)) == (3, 2)
    assert all("ledger.id <=" in each and "ledger.id >=" in each for each in reads)


async def test_an_exported_row_keeps_its_meaning(stack, owner):
    project_id = await new_project(owner, '=HYPERLINK("x"), Zoë')
    said = {"served_model": "@SUM(1)", "generation_id": "1e5", "cached_tokens": 0, "rates": rates("3/0.15")}
    await book(stack, owner, project_id, "0.000007", "-agent", "2026-07-01T10:00:00", **said)
    (row,) = await csv_rows(owner, "calls")
    assert row == row | {
        "project": '\'=HYPERLINK("x"), Zoë',
        "actor": "'-agent",
        "actor_kind": "agent",
        "served_model": "'@SUM(1)",
        "generation_id": "'1e5",
        "settled_at": "2026-07-01T10:00:00Z",
        "cost_usd": "0.000007",
        "cached_tokens": "0",
        "reasoning_tokens": "",
        "estimated": "false",
        "rate_output_usd": "0.15",
        "rate_cache_read_usd": "",
    }
    assert [row["name"] for row in await csv_rows(owner, "spend", by="project")] == [row["project"]]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("gpt-5", "gpt-5"),
        ("@cf/llama", "'@cf/llama"),
        ("  =1+1", "'  =1+1"),
        ("a;=1+1", "a;'=1+1"),
        ("a\n+1", "a\n'+1"),
        ("007", "'007"),
        ("3-4", "'3-4"),
        ("4o", "4o"),
    ],
)
def test_text_stays_text(value, cell):
    assert cells.text(value) == cell


@given(st.text('=+-@;,"\t\r\n a1'), st.sampled_from(";\t\n"))
def test_no_separator_lets_a_cell_begin_a_formula(value, separator):
    for piece in cells.lines([[cells.text(value)]]).split(separator):
        assert not piece.lstrip('" ').startswith(tuple("=+-@"))
