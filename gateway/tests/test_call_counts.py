"""A list costs the same number of gRPC calls and SQL statements, however many rows it has."""

from collections import Counter

import pytest
import sqlalchemy as sa

from support.crawl import operations, recorded_spans
from support.spend import book, new_project, scope_of
from support.workshop import start_services, workshop
from tallyworks.core import telemetry
from tallyworks.core.names import new_id
from tallyworks.execution import log
from tallyworks.execution.pull_requests import store
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER
from tallyworks.v1.log_pb2 import OUTCOME_READY, RunStarted, TicketReport
from tallyworks.v1.metering_pb2 import OpenRunBudgetRequest

LISTS = [
    *("runs", "pullRequests", "tickets", "budgets", "projects", "calls", "keys", "bindings", "providers"),
    *("projectBudgets", "spend by KEY", "spend by PERSON", "spend by PROJECT"),
]


async def add_run(shop, ticket_id, budget_micros):
    """Written straight into the log, so that no worker takes it up."""
    db, scope = shop.stack.runtimes["execution"].db, scope_of(shop.owner, shop.project_id)
    scope.session_id = new_id()
    session = pb.Session(
        id=scope.session_id,
        purpose=pb.PURPOSE_RUN,
        project_id=shop.project_id,
        scope=scope,
        repository=str(shop.repository.path),
    )
    ids = {"session_id": session.id, "project_id": shop.project_id}
    report = TicketReport(ticket_id=ticket_id, project_id=shop.project_id, outcome=OUTCOME_READY)
    started = log.event(RunStarted(tickets=[report]))
    started.session_id = session.id
    row = {"number": 1, "ticket_id": log.RUN, "type": "run_started", "body": started.SerializeToString()}
    await log.sessions.add(db, session)
    await db.execute(log.events.insert(), ids | row)
    opening = OpenRunBudgetRequest(scope=scope, limit_micros=budget_micros)
    await shop.stack.client("metering").OpenRunBudget(opening)
    commit = shop.repository.git("rev-parse", "main")
    offer = {"ticket_id": ticket_id, "state": pb.PULL_REQUEST_STATE_OPEN, "target": "main", "commit": commit}
    await store.table.add(db, pb.PullRequest(project_id=shop.project_id, run_id=session.id, **offer))


async def add_a_row_to_each_list(shop, number):
    name = f"name{number}"
    (ticket,) = (await shop.do("importTickets", "{ tickets { id } }", text=name))["tickets"]
    await add_run(shop, ticket["id"], number * 1_000_000)
    await shop.do("bindModel", "{ model }", level="AGENT", subject=name, model="acme/scripted")
    provider = f'name: "{name}", dialect: OPENAI, url: "{shop.provider.url("openai")}"'
    await shop.owner.ask(f"mutation {{ saveProvider({provider}) {{ name }} }}")
    await shop.owner.ask(f'mutation {{ saveKey(provider: "{name}", key: "k") }}')
    person = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    for project_id in (shop.project_id, await new_project(shop.owner, name)):
        await book(
            shop.stack, shop.owner, project_id, "1", person, key_id=name, key_owner_id=person.account_id
        )
    return ticket["id"]


async def measure(shop, listed):
    """The list's rows, and the spans and statements in its request's trace."""
    name, _, by = listed.partition(" by ")
    known = {} if name == "spend" else {"projectId": shop.project_id, "kinds": None}
    query = next(each for each in operations("query", name, known) if by in each)
    statements = Counter()

    def count(*_):
        statements[telemetry.trace_id()] += 1

    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    with recorded_spans() as exporter:
        # Twice, because either one may have to fill a cache.
        for _ in range(2):
            answer = await shop.owner.ask(query)
    sa.event.remove(sa.Engine, "before_cursor_execute", count)
    spans = [(span.name, f"{span.context.trace_id:032x}") for span in exporter.get_finished_spans()]
    traces = Counter(trace for _, trace in spans)
    cost = min((traces[trace] - 1, statements[trace]) for name, trace in spans if name == "graphql")
    return answer if isinstance(answer, list) else answer["nodes"], cost


@pytest.fixture(scope="module")
async def shop(stack, tmp_path_factory):
    async with workshop(stack, await start_services(stack), tmp_path_factory.mktemp("counts")) as made:
        await made.open(budget="100")
        made.ticket_ids = [await add_a_row_to_each_list(made, 1)]
        made.few = {listed: await measure(made, listed) for listed in LISTS}
        made.ticket_ids += [await add_a_row_to_each_list(made, number) for number in (2, 3, 4)]
        yield made


@pytest.mark.parametrize("listed", LISTS)
async def test_more_rows_cost_no_more_calls(shop, listed):
    few, cost = shop.few[listed]
    many, later_cost = await measure(shop, listed)
    assert len(many) == len(few) + 3
    assert min(cost) > 0
    assert later_cost == cost


async def test_the_budgets_of_projects_that_the_gateway_has_not_met_take_two_calls(shop):
    owner = await shop.gateway.person()
    for name in "abc":
        await new_project(owner, name)
    with recorded_spans() as exporter:
        found = await owner.ask("{ projectBudgets { nodes { amounts { limitUsd } } } }")
    spans = exporter.get_finished_spans()
    (trace,) = (span.context.trace_id for span in spans if span.name == "graphql")
    called = {span.name.rpartition("/")[2] for span in spans if span.context.trace_id == trace}
    assert (len(found["nodes"]), called) == (3, {"graphql", "ListProjects", "GetProjectBudgets"})


async def test_runs_that_are_read_together_keep_their_own_tickets_and_budgets(shop):
    found = await shop.get("runs", "{ nodes { budgetUsd tickets { ticketId } } }")
    assert found["nodes"] == [
        {"budgetUsd": f"{number}.00", "tickets": [{"ticketId": ticket_id}]}
        for number, ticket_id in enumerate(shop.ticket_ids, 1)
    ]


async def test_a_project_binds_no_more_agents_than_the_list_promises(shop, monkeypatch):
    monkeypatch.setattr("tallyworks.catalog.bindings.MAX_AGENTS", 4)
    binding = {"level": "AGENT", "model": "acme/scripted"}
    await shop.do("bindModel", "{ model }", subject="name1", **binding)
    assert "at most 4 agents" in str(await shop.refused("bindModel", "{ model }", subject="fifth", **binding))
