"""Ann has spent US$ 1 and Bo US$ 7 of a project's 11, through real calls."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from graphql import build_schema, get_named_type, is_object_type

from support.metering import Project
from support.spend import get, give_role, new_project, scope_of
from tallyworks.cli.output import Problem
from tallyworks.gateway.api import schema
from tallyworks.scripted import Reply, ScriptedProvider
from tallyworks.v1 import accounts_pb2 as roles

SPEND = "{ costUsd calls outputTokens }"
OWN = f"""query($id: ID!) {{
    mySpend(projectId: $id, by: DAY) {{ nodes {{ spend {SPEND} }} total {SPEND} }}
}}"""
BUDGETS = """query($id: ID!) {
    budgets(projectId: $id) { nodes { kind state notice amounts { limitUsd spentUsd heldUsd } } }
}"""
FOR_OWNERS = [
    f"query($id: ID!) {{ spend(projectId: $id, by: PERSON) {{ total {SPEND} }} }}",
    f"query {{ spend(by: KEY) {{ total {SPEND} }} }}",
    f"query {{ workspaceSummary {{ spend {SPEND} }} }}",
    "query($id: ID!) { calls(projectId: $id) { nodes { costUsd } } }",
]
SET = """mutation($id: ID!, $kind: BudgetKind!, $subject: String!) {
    setBudget(projectId: $id, kind: $kind, subject: $subject, limitUsd: "50") { amounts { spentUsd } }
}"""
ROUTES = [("/exports/spend.csv", {"by": "person"}), ("/exports/calls.csv", {}), ("/metrics", {})]
# Bo's amount, the total, the limit and what is left, in dollars or in micro-dollars.
SECRETS = re.compile(r"\b(7|8|11|3)(\.00?|,?000,?000)\b|\$ ?(7|8|11|3)\b")


@pytest.fixture(scope="module")
async def team(stack, gateway):
    owner = await gateway.person()
    project_id = await new_project(owner, "shop")
    ann, bo = [await gateway.person(roles.MEMBER_ROLE_DEVELOPER, beside=owner) for _ in range(2)]
    async with ScriptedProvider(lambda _: Reply("Hello.", output_tokens=1000)) as provider:
        project = await Project(stack, scope_of(owner, project_id), provider).open(
            budget="11", price="0/1000"
        )
        project.scope.actor.id = ann.account_id
        await project.complete(max_output_tokens=1000)
        project.scope.actor.id, project.scope.session_id = bo.account_id, "bos-chat"
        for _ in range(7):
            await project.complete(max_output_tokens=1000, round_id="first")
        await project.set_budget("100", "round", "first")
        yield SimpleNamespace(owner=owner, ann=ann, bo=bo, id=project_id, project=project)


async def refusal(person, query, **variables):
    with pytest.raises(Problem) as refused:
        await person.ask(query, **variables)
    assert not SECRETS.search(str(refused.value))
    return refused.value.code


async def assert_no_breakdowns(person, project_id):
    assert {await refusal(person, query, id=project_id) for query in FOR_OWNERS} == {"FORBIDDEN"}
    for path, parameters in ROUTES:
        status, text = await get(person, path, **parameters)
        assert (status, SECRETS.search(text)) == (403, None)


async def amounts(person, project_id):
    return {each["kind"]: each["amounts"] for each in (await person.ask(BUDGETS, id=project_id))["nodes"]}


async def test_the_owner_sees_everything(team):
    for query in FOR_OWNERS[:3]:
        assert "8.00" in str(await team.owner.ask(query, id=team.id))
    assert len((await team.owner.ask(FOR_OWNERS[3], id=team.id))["nodes"]) == 8
    assert (await amounts(team.owner, team.id))["ROUND"]["spentUsd"] == "7.00"
    assert "7.00" in (await get(team.owner, "/exports/spend.csv", by="person"))[1]


async def test_ann_sees_her_own_spend_and_the_state_of_budgets(team):
    own = {"costUsd": "1.00", "calls": 1, "outputTokens": 1000}
    assert await team.ann.ask(OWN, id=team.id) == {"nodes": [{"spend": own}], "total": own}
    assert (await team.ann.ask(BUDGETS, id=team.id))["nodes"] == [
        {"kind": "PROJECT", "state": "THRESHOLD_REACHED", "notice": "REACHED_70", "amounts": None},
        {"kind": "ROUND", "state": "FINE", "notice": None, "amounts": None},
    ]


async def test_the_budgets_of_all_projects_show_each_person_only_their_part(gateway, team):
    query = "{ projectBudgets { nodes { projectId state amounts { spentUsd } } } }"
    own = {"projectId": team.id, "state": "THRESHOLD_REACHED", "amounts": {"spentUsd": "8.00"}}
    assert (await team.owner.ask(query))["nodes"] == [own]
    assert (await team.ann.ask(query))["nodes"] == [own | {"amounts": None}]
    assert (await (await gateway.person()).ask(query))["nodes"] == []


async def test_ann_is_refused_the_rest_in_words_without_amounts(team):
    await assert_no_breakdowns(team.ann, team.id)
    assert await refusal(team.ann, SET, id=team.id, kind="PROJECT", subject="") == "FORBIDDEN"
    for trick in (f'by: DAY, actorId: "{team.bo.account_id}"', "by: PERSON", "by: PROVIDER"):
        assert await refusal(team.ann, OWN.replace("by: DAY", trick), id=team.id) == "INVALID"


async def test_a_budget_refusal_and_the_live_notices_tell_ann_no_amount(team):
    made = await team.ann.ask("mutation($id: ID) { createToken(projectId: $id) { token } }", id=team.id)
    await team.project.add_model("1000000/1000000", name="dear")
    body = {"model": "acme/dear", "messages": [{"role": "user", "content": "Hello"}]}
    headers = {"Authorization": f"Bearer {made['token']}"}
    async with team.ann.http.post("/v1/chat/completions", json=body, headers=headers) as response:
        assert (response.status, SECRETS.search(await response.text())) == (402, None)
    await team.project.set_budget("11.000001")
    await team.project.set_budget("11")

    query = "subscription($id: ID!) { projectEvents(projectId: $id, after: 0) { type text detail } }"
    body = {"query": query, "variables": {"id": team.id}}
    headers = team.ann.headers | {"Accept": "text/event-stream"}
    heard = []
    async with asyncio.timeout(20), team.ann.http.post("/graphql", json=body, headers=headers) as response:
        while not heard or heard[-1][0] != "budget_raised":
            if (line := await response.content.readline()).startswith(b"data: {"):
                heard.append(tuple(json.loads(line[6:])["data"]["projectEvents"].values()))
    assert heard == [
        ("budget_threshold_reached", "The project's budget is 70% spent.", ""),
        ("budget_refused", "The project's budget refused a call.", ""),
        ("budget_raised", "The project's budget has more room.", ""),
    ]


@pytest.mark.parametrize(
    ("in_workspace", "in_project", "sees_total"),
    [
        (roles.MEMBER_ROLE_MAINTAINER, roles.MEMBER_ROLE_MAINTAINER, True),
        (roles.MEMBER_ROLE_VIEWER, roles.MEMBER_ROLE_OWNER, True),
        (roles.MEMBER_ROLE_MAINTAINER, roles.MEMBER_ROLE_VIEWER, False),
    ],
)
async def test_the_project_role_decides_on_totals_and_opens_no_breakdown(
    gateway, team, in_workspace, in_project, sees_total
):
    person = await gateway.person(in_workspace, beside=team.owner)
    await give_role(gateway, person, team.id, in_project)
    total = {"limitUsd": "11.00", "spentUsd": "8.00", "heldUsd": "0.00"} if sees_total else None
    assert await amounts(person, team.id) == {"PROJECT": total, "ROUND": None}
    await assert_no_breakdowns(person, team.id)


async def test_a_maintainer_cannot_read_a_chat_or_a_round_by_putting_a_budget_on_it(gateway, team):
    maintainer = await gateway.person(roles.MEMBER_ROLE_MAINTAINER, beside=team.owner)
    assert await refusal(maintainer, SET, id=team.id, kind="RUN", subject="bos-chat") == "NOT_FOUND"
    assert await maintainer.ask(SET, id=team.id, kind="ROUND", subject="first") == {"amounts": None}


async def test_an_owners_token_for_one_project_opens_no_breakdown(gateway, team):
    made = await team.owner.ask("mutation($id: ID) { createToken(projectId: $id) { token } }", id=team.id)
    await assert_no_breakdowns(gateway.caller(made["token"]), team.id)


async def test_the_owner_of_another_workspace_finds_nothing(gateway, team):
    stranger = await gateway.person()
    for query in (OWN, BUDGETS, FOR_OWNERS[0], FOR_OWNERS[3]):
        assert await refusal(stranger, query, id=team.id) == "NOT_FOUND"
    assert (await get(stranger, "/exports/calls.csv", projectId=team.id))[0] == 404
    for path, parameters in ROUTES:
        assert "acme" not in (await get(stranger, path, **parameters))[1]
        assert (await get(gateway.caller("wrong"), path, **parameters))[0] == 401


def test_no_other_money_is_within_a_developers_reach():
    """Walks the whole schema, so that a field added later cannot slip past."""
    api = build_schema(str(schema.build_schema()))
    reached, seen = set(), set()
    waiting = [api.query_type, api.mutation_type, api.subscription_type]
    while waiting:
        holder = waiting.pop()
        for name, field in holder.fields.items():
            kind = get_named_type(field.type)
            if re.search("Needs the (owner|maintainer|service)", field.description or ""):
                continue
            if kind.name == "Money":
                reached.add(holder.name)
            elif is_object_type(kind) and kind not in seen and name != "amounts":
                seen.add(kind)
                waiting.append(kind)
    # The catalog's prices, and her own spend.
    assert reached == {"Rates", "Spend"}
    holders = {each.name for each in seen for field in each.fields.values() if str(field.type) == "Spend!"}
    assert holders == {"MySpend", "MySpendRow"}
