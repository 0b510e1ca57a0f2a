"""Tries every field, subscription and route as every kind of caller, against one table."""

import asyncio
import re
from contextlib import suppress

import graphql
import pytest

from support.workshop import start_services
from tallyworks.gateway import access
from tallyworks.gateway.api.schema import build_schema
from tallyworks.gateway.app import ROUTES

ROLES = ["viewer", "developer", "maintainer", "owner"]
# A developer's token for the project, and the owner of another workspace, who names this one's project.
TOKEN, OUTSIDER = "token", "outsider"
PEOPLE = {*ROLES, TOKEN, OUTSIDER}


def at_least(role):
    return set(ROLES[ROLES.index(role) :])


TABLE = [
    (
        {*PEOPLE, "stranger", "service"},
        """signIn acceptInvitation signInHosts /healthz / /sign-in /join /reset-password /sign-in/{host}
        /sign-in/{host}/callback /projects/{rest:path} /workspace/{rest:path} /assets/{name}""",
    ),
    ({"service"}, "signInLocalOwner createFirstAccount rewrapKeys createResetLink"),
    ({*PEOPLE, "stranger", "service"}, "resetPassword"),
    # What concerns only the caller's own account or workspace.
    (PEOPLE, "agents signOut changes projects projectBudgets gates models priceHistory"),
    (
        PEOPLE - {TOKEN},
        """workspaces createSignInLink setPassword revokeToken /cookie providers keys deleteKey linkedUsers
        unlinkUser""",
    ),
    (at_least("developer") | {OUTSIDER}, "saveKey testKey"),
    (at_least("maintainer") | {OUTSIDER}, "createProject"),
    (
        {"owner", OUTSIDER},
        """createWorkspace saveProvider removeProvider addModel updateModel switchModels syncModels
        workspaceSummary /metrics /exports/spend.csv /exports/calls.csv""",
    ),
    # What names a project.
    (
        at_least("viewer") | {TOKEN},
        """me project ticket tickets questions run runs events eventCursor projectEvents pendingActions
        workSettings pullRequests mySpend budgets bindings modelChain prepareModel""",
    ),
    (at_least("viewer") | {TOKEN}, "sandboxes location"),
    (at_least("developer") | {TOKEN}, "runnerFolder chooseRunnerFolder createRunnerPermit"),
    (at_least("maintainer"), "terminalSessions setMirrorFolder releaseRunner"),
    (at_least("maintainer") | {OUTSIDER}, "mountedFolder"),
    (PEOPLE - {TOKEN}, "registerDeviceKey"),
    ({*PEOPLE, "stranger", "service"}, "signForRunnerPermit"),
    (at_least("viewer"), "tokens createToken members checkCommand"),
    (
        at_least("developer") | {TOKEN},
        """importTickets answerQuestion startRun stopRun resumeRun rearmRun comment cancelComment
        unblockTicket updateBranch decideAction bindModel unbindModel""",
    ),
    (
        at_least("maintainer"),
        """updateProject topUpRun updateWorkSettings merge setBudget removeBudget invitations invite setRole
        removeMember webhooks createWebhook deleteWebhook waiveFindings""",
    ),
    (
        at_least("viewer") | {TOKEN},
        """repository repositoryHistory repositoryTree repositoryFile repositorySearch repositoryBranches
        pullRequest pullRequestDiff /git/{project_id}/{name}/info/refs
        /git/{project_id}/{name}/git-upload-pack""",
    ),
    (at_least("developer") | {TOKEN}, "importIssues"),
    (
        at_least("maintainer"),
        "createRepository adoptRepository decideAdoption resumeRepository promoteBranch",
    ),
    (
        at_least("viewer") | {TOKEN},
        "backlog rules epics story stories artifactVersions architecture decisionRecords deliveryMetrics",
    ),
    (
        at_least("developer") | {TOKEN},
        "saveBrief saveRule saveStory assignModules promoteStories returnStory archiveStory answerForm "
        "renameEpic",
    ),
    ({"owner"}, "spend calls"),
    (at_least("developer") | {TOKEN}, "rateResult"),
    (
        at_least("viewer") | {TOKEN},
        "chat chats handoffs search instructions instructionVersions hypotheses history myProfile",
    ),
    (
        at_least("developer") | {TOKEN},
        "startChat sendMessage cancelMessage stopChat closeChat acceptHandoff declareReady",
    ),
    (at_least("developer") | {TOKEN}, "proposeInstructions runRetrospective decideHypothesis runProfiler"),
    (at_least("viewer") | {OUTSIDER}, "toolRouter"),
    (PEOPLE - {TOKEN}, "setProfiling"),
    ({"owner", OUTSIDER}, "setToolRouter"),
    (at_least("maintainer"), "operateSandbox"),
    # The project is the token's.
    ({TOKEN}, "/v1/chat/completions /v1/embeddings /v1/models /v1/models/{model:path} /v1/{rest:path}"),
]
ALLOWED = {name: callers for callers, names in TABLE for name in names.split()}
SCHEMA = graphql.build_schema(str(build_schema()))
ROOTS = {
    "query": SCHEMA.query_type,
    "mutation": SCHEMA.mutation_type,
    "subscription": SCHEMA.subscription_type,
}
FIELDS = {name: (kind, field) for kind, root in ROOTS.items() for name, field in root.fields.items()}
SHUT_OUT = re.compile(r"The token is missing|This needs |There is no such project")
SAMPLES = {
    "Count": "1",
    "Int": "1",
    "Boolean": "false",
    "Money": '"0"',
    "Level": "AGENT",
    "MemberRole": "VIEWER",
}


def sample(kind):
    kind = graphql.get_nullable_type(kind)
    if graphql.is_list_type(kind):
        return "[]"
    return SAMPLES.get(kind.name) or (next(iter(kind.values)) if graphql.is_enum_type(kind) else '"x"')


def operation(name, project_id):
    kind, field = FIELDS[name]
    arguments = {
        key: sample(each.type) for key, each in field.args.items() if graphql.is_required_argument(each)
    }
    if "projectId" in field.args:
        arguments["projectId"] = f'"{project_id}"'
    listed = ", ".join(f"{key}: {value}" for key, value in arguments.items())
    selection = "" if graphql.is_leaf_type(graphql.get_named_type(field.type)) else "{ __typename }"
    return f"{kind} {{ {name}{listed and f'({listed})'} {selection} }}"


@pytest.fixture(scope="module")
async def callers(stack):
    gateway = await start_services(stack)
    owner = await gateway.person()
    project_id = (await owner.ask('mutation { createProject(name: "p") { id } }'))["id"]
    found = {role: await gateway.person(getattr(access, role.upper()), beside=owner) for role in ROLES}
    token = await found["developer"].ask(f'mutation {{ createToken(projectId: "{project_id}") {{ token }} }}')
    secrets = {
        TOKEN: token["token"],
        "stranger": "",
        "service": stack.settings.service_token.get_secret_value(),
    }
    found |= {name: gateway.caller(secret) for name, secret in secrets.items()}
    return found | {OUTSIDER: await gateway.person()}, project_id


async def answer(caller, method, path, **options):
    headers = caller.headers | options.pop("headers", {})
    async with caller.http.request(
        method, path, headers=headers, allow_redirects=False, **options
    ) as response:
        if "event-stream" not in response.content_type:
            return await response.text()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                return await response.text()
        return "It stays open."


def test_the_table_has_every_field_and_route():
    assert set(ALLOWED) == {*FIELDS, *(route.path for route in ROUTES)}


@pytest.mark.parametrize("name", FIELDS)
async def test_a_field_admits_exactly_those_in_the_table(callers, name):
    people, project_id = callers
    options = {"json": {"query": operation(name, project_id)}}
    if FIELDS[name][0] == "subscription":
        options["headers"] = {"Accept": "text/event-stream"}
    answers = await asyncio.gather(*(answer(each, "POST", "/graphql", **options) for each in people.values()))
    assert not [
        text for text in answers if '"INTERNAL"' in text or ('"errors"' in text and '"path"' not in text)
    ]
    assert {who for who, text in zip(people, answers, strict=True) if not SHUT_OUT.search(text)} == ALLOWED[
        name
    ]


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.path)
async def test_a_route_admits_exactly_those_in_the_table(callers, route):
    people, project_id = callers
    method, path = min(route.methods), re.sub(r"\{.*?\}", "x", route.path.replace("{project_id}", project_id))
    answers = {who: await answer(each, method, path) for who, each in people.items()}
    assert {who for who, text in answers.items() if not SHUT_OUT.search(text)} == ALLOWED[route.path]
