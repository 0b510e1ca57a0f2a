import asyncio
from pathlib import Path

import pytest
import strawberry
from starlette.routing import Route

from support.gateway import start_gateway
from tallyworks.cli.output import Problem
from tallyworks.gateway import accounts
from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import Money
from tallyworks.gateway.api.resolvers import query
from tallyworks.gateway.api.schema import build_schema
from tallyworks.gateway.app import build_app
from tallyworks.v1 import accounts_pb2 as pb

SIGN_IN = 'mutation { signInLocalOwner(name: "owner") { token } }'
CREATE = "mutation($name: String!) { createProject(name: $name) { id } }"
READ = "query($id: ID!) { project(projectId: $id) { name } }"
TOKEN = "mutation($id: ID) { createToken(projectId: $id) { id token } }"
ME = "{ me { id } }"


@pytest.fixture(scope="module")
async def gateway(stack):
    await stack.start("metering", "backlog")
    return await start_gateway(stack)


async def refused(caller, query, **variables):
    with pytest.raises(Problem) as problem:
        await caller.ask(query, **variables)
    return problem.value.code


async def test_the_first_account_is_made_once_and_only_with_the_service_token(stack, gateway):
    assert await refused(gateway.caller("a guess"), SIGN_IN) == "UNAUTHENTICATED"
    machine = gateway.caller(stack.settings.service_token.get_secret_value())
    answers = await asyncio.gather(*(machine.ask(SIGN_IN) for _ in range(5)))
    owners = [gateway.caller(answer["token"]) for answer in answers]
    assert len({(await owner.ask(ME))["id"] for owner in owners}) == 1
    assert await refused(owners[0], SIGN_IN) == "UNAUTHENTICATED"
    assert await refused(machine, ME) == "UNAUTHENTICATED"


async def test_another_workspace_s_project_does_not_exist(gateway):
    project = await (await gateway.person()).ask(CREATE, name="ours")
    stranger = await gateway.person()
    assert await refused(stranger, READ, id=project["id"]) == "NOT_FOUND"
    assert await refused(stranger, TOKEN, id=project["id"]) == "NOT_FOUND"
    assert await stranger.ask("{ projects { nodes { id } } }") == {"nodes": []}


async def test_a_role_that_is_too_low_is_refused(gateway):
    developer = await gateway.person(pb.MEMBER_ROLE_DEVELOPER, beside=await gateway.person())
    assert await refused(developer, CREATE, name="mine") == "FORBIDDEN"


async def test_a_project_token_opens_that_project_alone_until_it_is_revoked(gateway):
    owner = await gateway.person()
    one, other = [(await owner.ask(CREATE, name=name))["id"] for name in ("one", "other")]
    token = await owner.ask(TOKEN, id=one)
    limited = gateway.caller(token["token"])

    assert await limited.ask(READ, id=one) == {"name": "one"}
    assert await limited.ask("{ projects { nodes { id } } }") == {"nodes": [{"id": one}]}
    assert await refused(limited, READ, id=other) == "FORBIDDEN"
    assert await refused(limited, TOKEN) == "FORBIDDEN"
    assert await refused(limited, "mutation { createSignInLink }") == "FORBIDDEN"
    stored = await accounts.credentials.get(gateway.db, accounts.credentials.c.id == token["id"])
    assert token["token"].encode() not in stored.SerializeToString()

    await owner.ask("mutation($id: ID!) { revokeToken(id: $id) }", id=token["id"])
    assert await refused(limited, READ, id=one) == "UNAUTHENTICATED"


async def test_a_sign_in_link_works_once_and_is_no_token(gateway):
    owner = await gateway.person()
    link = (await owner.ask("mutation { createSignInLink }")).removeprefix(gateway.url)
    assert await refused(gateway.caller(link.partition("=")[2]), ME) == "UNAUTHENTICATED"

    first = await gateway.http.get(link, allow_redirects=False)
    cookie = first.cookies["tallyworks"]
    assert (cookie["httponly"], cookie["samesite"]) == (True, "lax")
    answer = await gateway.http.post("/graphql", json={"query": ME}, cookies={"tallyworks": cookie.value})
    assert "errors" not in await answer.json()
    assert (await gateway.http.get(link, allow_redirects=False)).status == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [({"Origin": "http://elsewhere.example"}, 403), ({"Host": "elsewhere.example"}, 400)],
)
async def test_other_origins_and_hosts_are_refused(gateway, headers, status):
    owner = await gateway.person()
    response = await gateway.http.post("/graphql", json={"query": ME}, headers=owner.headers | headers)
    assert response.status == status


@pytest.mark.parametrize(
    "query",
    [
        'mutation { createProject(name: "") { id } }',
        'mutation { createProject(name: "a\\nb") { id } }',
        'mutation { createProject(name: "p", budgetUsd: "-1") { id } }',
        'mutation { createProject(name: "p", budgetUsd: 0.5) { id } }',
        'mutation { createProject(name: "p", repository: "ext::sh -c id") { id } }',
        'mutation { createProject(name: "p", repository: "https://u:secret@git.example/r") { id } }',
        '{ projects(name: "a\\u0000") { nodes { id } } }',
        "{ projects(first: 201) { nodes { id } } }",
        "{ me { " + "id " * 5000 + "} }",
        "{ nothing }",
    ],
    ids=lambda query: query[:70],
)
async def test_bad_input_is_refused_as_invalid(gateway, query):
    assert await refused(await gateway.person(), query) == "INVALID"


def test_an_undeclared_field_or_route_stops_the_gateway():
    @strawberry.field
    def secret() -> str:
        return ""

    with pytest.raises(TypeError, match="secret does not declare its access"):
        build_schema([secret])
    with pytest.raises(TypeError, match="does not declare its access"):
        build_app(None, [Route("/open", lambda request: None)])


def test_money_without_a_rule_on_who_sees_it_stops_the_gateway():
    @strawberry.type
    class Row:
        cost: Money

    @query(list[Row], InProject(VIEWER))
    async def rows() -> list[Row]:
        """Forgetful."""

    with pytest.raises(TypeError, match=r"Query\.rows\.cost shows money"):
        build_schema([rows])


def test_the_committed_schema_is_current():
    committed = Path(__file__).parents[1] / "schema.graphql"
    assert committed.read_text() == f"{build_schema()}\n", "Run `make schema`."
