import pytest

from support.catalog import NOWHERE
from tallyworks.cli.output import Problem
from tallyworks.v1.accounts_pb2 import MemberRole

ROLES = ("VIEWER", "DEVELOPER", "MAINTAINER", "OWNER")
BIND = 'mutation($id: ID) {{ bindModel(projectId: $id, model: "own/model", level: {}) {{ model }} }}'
LEAST_ROLE = {
    "query($id: ID) { modelChain(projectId: $id) { state } }": "VIEWER",
    "{ models(activeOnly: true) { nodes { id } } }": "VIEWER",
    'mutation { saveKey(provider: "own", key: "secret") }': "DEVELOPER",
    BIND.format('SESSION, subject: "s"'): "DEVELOPER",
    BIND.format('AGENT, subject: "*"'): "DEVELOPER",
    BIND.format('AREA, subject: "qa"'): "MAINTAINER",
    BIND.format("PROJECT"): "MAINTAINER",
    "mutation($id: ID) { unbindModel(projectId: $id, level: PROJECT) }": "MAINTAINER",
    BIND.format("WORKSPACE"): "OWNER",
    "mutation { unbindModel(level: EMBEDDING) }": "OWNER",
    'mutation { addModel(model: "own/new") { id } }': "OWNER",
    'mutation { updateModel(model: "own/model", uses: [CODE]) { uses } }': "OWNER",
    'mutation { switchModels(models: ["own/model"], active: true) { id } }': "OWNER",
    'mutation { syncModels(provider: "local") { skipped } }': "OWNER",
    f'mutation {{ saveProvider(name: "new", dialect: OLLAMA, url: "{NOWHERE}") {{ name }} }}': "OWNER",
    'mutation { removeProvider(name: "new") }': "OWNER",
}


@pytest.fixture
async def owner(gateway):
    owner = await gateway.person()
    fields = f'name: "own", dialect: OPENAI, url: "{NOWHERE}", proxyFor: "openrouter"'
    await owner.ask(f"mutation {{ saveProvider({fields}) {{ name }} }}")
    await owner.ask('mutation { addModel(model: "own/model") { id } }')
    owner.project_id = (await owner.ask('mutation { createProject(name: "shop") { id } }'))["id"]
    return owner


async def outcome(caller, query, **variables):
    try:
        await caller.ask(query, **variables)
    except Problem as problem:
        return problem.code
    return "allowed"


@pytest.mark.parametrize("role", ROLES)
async def test_each_operation_needs_its_role(gateway, owner, role):
    member = await gateway.person(MemberRole.Value(f"MEMBER_ROLE_{role}"), beside=owner)
    for query, least in LEAST_ROLE.items():
        expected = "allowed" if ROLES.index(role) >= ROLES.index(least) else "FORBIDDEN"
        assert await outcome(member, query, id=owner.project_id) == expected, query
    assert await outcome(member, "mutation { rewrapKeys { rewrapped } }") == "UNAUTHENTICATED"


async def test_bindings_stay_inside_a_tokens_project_and_a_workspace(gateway, owner):
    token = await owner.ask(
        "mutation($id: ID) { createToken(projectId: $id) { token } }", id=owner.project_id
    )
    limited = gateway.caller(token["token"])
    other = (await owner.ask('mutation { createProject(name: "other") { id } }'))["id"]
    assert await outcome(limited, BIND.format("PROJECT")) == "allowed"
    assert await outcome(limited, BIND.format("WORKSPACE")) == "FORBIDDEN"
    for query in (BIND.format("PROJECT"), "query($id: ID) { bindings(projectId: $id) { model } }"):
        assert await outcome(limited, query, id=other) == "FORBIDDEN"
        assert await outcome(await gateway.person(), query, id=other) == "NOT_FOUND"


async def test_a_routing_that_is_left_out_stays_and_null_clears_it(owner):
    bind = (
        'mutation($by: Routing) { bindModel(level: WORKSPACE, model: "own/model", routing: $by) { routing } }'
    )
    answers = [await owner.ask(bind, **variables) for variables in ({"by": "PRICE"}, {}, {"by": None})]
    assert [answer["routing"] for answer in answers] == ["PRICE", "PRICE", None]


@pytest.mark.parametrize(("agent", "lead"), [("qa-strategy", "qa-lead"), ("appsec", "secops")])
async def test_the_chain_names_the_lead_that_a_model_came_from(owner, agent, lead):
    await owner.ask(BIND.format(f'AGENT, subject: "{lead}"'), id=owner.project_id)
    query = """query($id: ID, $agent: String!) {
        modelChain(projectId: $id, agent: $agent) { state inheritedFrom }
    }"""
    assert {"state": "IN_EFFECT", "inheritedFrom": lead} in await owner.ask(
        query, id=owner.project_id, agent=agent
    )
