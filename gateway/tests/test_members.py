import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.gateway import start_gateway
from support.metering import eventually
from tallyworks.cli.output import Problem
from tallyworks.core.names import new_id
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, OWNER, VIEWER
from tallyworks.gateway.accounts import effective
from tallyworks.gateway.members import objection, with_role

PASSWORD = "a long enough password"
SET = """mutation($who: ID!, $role: MemberRole!, $in: ID) {
    setRole(accountId: $who, role: $role, projectId: $in)
}"""
REMOVE = "mutation($who: ID!) { removeMember(accountId: $who) }"
ACCEPT = """mutation($code: String!, $name: String!, $password: String!) {
    acceptInvitation(code: $code, name: $name, password: $password)
}"""
SIGN_IN = """mutation($name: String!, $password: String!, $in: String! = "") {
    signIn(name: $name, password: $password, workspace: $in)
}"""


@pytest.mark.parametrize(
    ("actor", "before", "place", "role", "protected", "allowed"),
    [
        ({"": MAINTAINER}, {"": VIEWER}, "", MAINTAINER, False, True),
        ({"": MAINTAINER}, {"": VIEWER}, "", OWNER, False, False),
        ({"": MAINTAINER}, {"": OWNER}, "", VIEWER, False, False),
        ({"": MAINTAINER}, {"": OWNER}, "p", VIEWER, False, False),
        ({"": MAINTAINER}, {"": OWNER, "p": VIEWER}, "p", 0, False, False),
        ({"": DEVELOPER}, {"": VIEWER}, "", DEVELOPER, False, False),
        ({"": VIEWER, "p": MAINTAINER}, {"": DEVELOPER}, "p", VIEWER, False, True),
        ({"": VIEWER, "p": OWNER}, {"": VIEWER}, "", DEVELOPER, False, False),
        ({"": MAINTAINER, "p": VIEWER}, {}, "", MAINTAINER, False, False),
        ({"": MAINTAINER, "p": VIEWER}, {"": MAINTAINER, "p": VIEWER}, "p", 0, True, False),
        ({"": OWNER}, {"": OWNER}, "", MAINTAINER, False, True),
        ({"": OWNER}, {"": OWNER}, "", MAINTAINER, True, False),
        ({"": OWNER}, {"": OWNER}, "p", VIEWER, True, False),
        ({"": OWNER}, {"": OWNER}, "", 0, True, False),
    ],
)
def test_who_may_change_whose_role(actor, before, place, role, protected, allowed):
    assert (
        not objection(actor, before, with_role(before, place, role), place, protected=protected)
    ) == allowed


places = st.sampled_from(["", "p", "q"])
roles = st.dictionaries(places, st.integers(VIEWER, OWNER))


@given(roles, roles, places, st.integers(0, OWNER))
def test_no_change_raises_anyone_above_its_author_anywhere(actor, before, place, role):
    after = with_role(before, place, role)
    if not objection(actor, before, after, place, protected=False):
        for each in ("", "p", "q", "another"):
            assert effective(after, each) <= max(effective(before, each), effective(actor, each))


@pytest.fixture(scope="module")
async def gateway(stack):
    await stack.start("metering", "backlog")
    return await start_gateway(stack)


@pytest.fixture
async def owner(gateway):
    person = await gateway.person()
    person.project_id = (await person.ask('mutation { createProject(name: "p") { id } }'))["id"]
    return person


async def code_of(coroutine):
    try:
        await coroutine
    except Problem as problem:
        return problem.code
    return None


async def invitation(inviter, role="DEVELOPER", project_id=None):
    query = "mutation($role: MemberRole!, $in: ID) { invite(role: $role, projectId: $in) }"
    return (await inviter.ask(query, role=role, **{"in": project_id})).partition("code=")[2]


async def joined(gateway, code, name=None, password=PASSWORD):
    name = name or f"n{new_id()}"
    person = gateway.caller(await gateway.caller("").ask(ACCEPT, code=code, name=name, password=password))
    person.account_id, person.name = (await person.ask("{ me { id } }"))["id"], name
    return person


async def role_of(person, project_id=None):
    return (await person.ask("query($in: ID) { me(projectId: $in) { role } }", **{"in": project_id}))["role"]


async def test_an_invitation_admits_one_person_once(gateway, owner):
    code = await invitation(owner)
    assert await code_of(gateway.caller(code).ask("{ me { id } }")) == "UNAUTHENTICATED"
    assert (await gateway.http.get(f"/join?code={code}")).status == 200
    assert await code_of(joined(gateway, code, password="short")) == "INVALID"
    tries = await asyncio.gather(*(joined(gateway, code) for _ in range(3)), return_exceptions=True)
    (person,) = (each for each in tries if not isinstance(each, Exception))
    assert await role_of(person, owner.project_id) == "DEVELOPER"
    assert len((await owner.ask("{ members { nodes { id } } }"))["nodes"]) == 2


async def test_an_invitation_is_worth_no_more_than_its_sender_is_now(gateway, owner):
    maintainer = await gateway.person(MAINTAINER, beside=owner)
    assert await code_of(invitation(maintainer, "OWNER")) == "FORBIDDEN"
    code = await invitation(maintainer, "MAINTAINER")
    await owner.ask(SET, who=maintainer.account_id, role="VIEWER")
    assert await code_of(joined(gateway, code)) == "FORBIDDEN"


async def test_a_project_s_member_has_that_project_alone_and_is_never_the_workspace_s_owner(gateway, owner):
    other = (await owner.ask('mutation { createProject(name: "other") { id } }'))["id"]
    person = await joined(gateway, await invitation(owner, "OWNER", owner.project_id))
    assert [await role_of(person, place) for place in (owner.project_id, other, None)] == [
        "OWNER",
        None,
        None,
    ]
    assert await person.ask("{ projects { nodes { name } } }") == {"nodes": [{"name": "p"}]}
    later = await joined(gateway, await invitation(owner, "VIEWER", other))
    assert await later.ask("{ projects(first: 1) { nodes { name } } }") == {"nodes": [{"name": "other"}]}
    assert await code_of(person.ask("{ workspaceSummary { __typename } }")) == "FORBIDDEN"


async def test_one_account_in_two_workspaces_sees_one_at_a_time(gateway, owner, monkeypatch):
    person = await joined(gateway, await invitation(owner))
    elsewhere = await gateway.person()
    code = await invitation(elsewhere, "VIEWER")
    with pytest.raises(Problem, match="That name is taken"):
        await joined(gateway, code, person.name, "not the password")
    with monkeypatch.context() as patch:
        patch.setattr("tallyworks.gateway.accounts.MAX_WORKSPACES", 1)
        with pytest.raises(Problem, match="can be in 1 workspaces"):
            await joined(gateway, code, person.name)
    there = await joined(gateway, code, person.name.upper())
    assert there.account_id == person.account_id
    assert await code_of(role_of(there, owner.project_id)) == "NOT_FOUND"
    secret = await gateway.caller("").ask(
        SIGN_IN, name=person.name, password=PASSWORD, **{"in": elsewhere.workspace_id}
    )
    assert await role_of(gateway.caller(secret)) == "VIEWER"


async def test_guessing_a_password_is_limited_across_gateways_and_says_nothing_of_the_name(
    stack, gateway, owner
):
    person = await joined(gateway, await invitation(owner))
    strangers = [gateway.caller(""), (await start_gateway(stack)).caller("")]
    tries = [strangers[n % 2].ask(SIGN_IN, name=person.name, password="a wrong guess") for n in range(12)]
    assert (
        sorted(await asyncio.gather(*map(code_of, tries))) == ["RATE_LIMITED"] * 2 + ["UNAUTHENTICATED"] * 10
    )
    assert await code_of(strangers[0].ask(SIGN_IN, name=person.name, password=PASSWORD)) == "RATE_LIMITED"
    with pytest.raises(Problem, match="The name or the password is wrong"):
        await strangers[0].ask(SIGN_IN, name="nobody", password="")


async def test_a_new_password_needs_the_old_one_and_ends_other_sign_ins(gateway, owner):
    person = await joined(gateway, await invitation(owner))
    other = gateway.caller(await gateway.caller("").ask(SIGN_IN, name=person.name, password=PASSWORD))
    change = 'mutation($old: String!) { setPassword(password: "another long password", current: $old) }'
    assert await code_of(person.ask(change, old="a wrong guess")) == "FORBIDDEN"
    await person.ask(change, old=PASSWORD)
    assert await code_of(role_of(other)) == "UNAUTHENTICATED"
    assert await person.ask("mutation { signOut }")
    assert await code_of(role_of(person)) == "UNAUTHENTICATED"


async def test_a_reset_link_sets_a_password_once_and_ends_sign_ins_and_a_lock_out(
    stack, gateway, owner, monkeypatch
):
    person, stranger = await joined(gateway, await invitation(owner)), gateway.caller("")
    monkeypatch.setattr("tallyworks.gateway.passwords.MAX_TRIES", 1)
    assert await code_of(stranger.ask(SIGN_IN, name=person.name, password="a guess")) == "UNAUTHENTICATED"
    operator = gateway.caller(stack.settings.service_token.get_secret_value())
    make = "mutation($name: String!) { createResetLink(name: $name) }"
    code, spare = [(await operator.ask(make, name=person.name)).partition("code=")[2] for _ in range(2)]
    assert await code_of(role_of(gateway.caller(code))) == "UNAUTHENTICATED"

    reset = "mutation($code: String!, $new: String!) { resetPassword(code: $code, password: $new) }"
    assert await code_of(stranger.ask(reset, code=code, new="short")) == "INVALID"
    assert await stranger.ask(reset, code=code, new="another long password") == person.name
    for useless in (code, spare, await invitation(owner)):
        assert await code_of(stranger.ask(reset, code=useless, new=PASSWORD)) == "UNAUTHENTICATED"
    assert await code_of(role_of(person)) == "UNAUTHENTICATED"
    assert await stranger.ask(SIGN_IN, name=person.name, password="another long password")


async def test_a_refusal_says_whether_the_role_or_the_token_falls_short(gateway, owner):
    with pytest.raises(Problem, match="maintainer role in the project, and yours is viewer"):
        await invitation(await gateway.person(VIEWER, beside=owner), project_id=owner.project_id)
    made = await owner.ask(
        "mutation($in: ID) { createToken(projectId: $in) { token } }", **{"in": owner.project_id}
    )
    with pytest.raises(Problem, match="more than a token for one project"):
        await gateway.caller(made["token"]).ask("{ workspaceSummary { __typename } }")


async def test_a_maintainer_revokes_a_project_s_token_at_once_on_every_gateway(
    stack, gateway, owner, monkeypatch
):
    monkeypatch.setattr("tallyworks.gateway.context.RECHECK_S", 3600)
    second = await start_gateway(stack)
    holder, bystander, maintainer = [
        await gateway.person(role, beside=owner) for role in (DEVELOPER, DEVELOPER, MAINTAINER)
    ]
    create = "mutation($in: ID) { createToken(projectId: $in) { id token } }"
    limited, unlimited = await holder.ask(create, **{"in": owner.project_id}), await holder.ask(create)
    there = second.caller(limited["token"])
    assert await role_of(there, owner.project_id) == "DEVELOPER"

    revoke = "mutation($id: ID!) { revokeToken(id: $id) }"
    assert await code_of(bystander.ask(revoke, id=limited["id"])) == "NOT_FOUND"
    assert await code_of(maintainer.ask(revoke, id=unlimited["id"])) == "NOT_FOUND"
    await maintainer.ask(revoke, id=limited["id"])
    assert await eventually(lambda: code_of(role_of(there))) == "UNAUTHENTICATED"


async def test_a_removed_member_s_quiet_subscription_ends(stack, gateway, owner):
    member = await gateway.person(VIEWER, beside=owner)
    second = await start_gateway(stack)
    query = f'subscription {{ projectEvents(projectId: "{owner.project_id}") {{ type }} }}'
    async with second.http.ws_connect(
        "/graphql", protocols=["graphql-transport-ws"], headers=member.headers
    ) as socket:
        await socket.send_json({"type": "connection_init"})
        await socket.receive_json()
        await socket.send_json({"type": "subscribe", "id": "1", "payload": {"query": query}})
        with pytest.raises(TimeoutError):
            await socket.receive_json(timeout=0.5)
        await owner.ask(REMOVE, who=member.account_id)
        assert "UNAUTHENTICATED" in str(await socket.receive_json(timeout=20))


@pytest.mark.parametrize(
    "repository", ["/home/someone/private", "git@git.example:a/b", "http://127.0.0.1:1/r"]
)
async def test_only_an_owner_reaches_the_machine_s_own_files_and_ports(gateway, owner, repository):
    change = "mutation($in: ID!, $at: String) { updateProject(projectId: $in, repository: $at) { id } }"
    variables = {"in": owner.project_id, "at": repository}
    assert (
        await code_of((await gateway.person(MAINTAINER, beside=owner)).ask(change, **variables))
        == "FORBIDDEN"
    )
    assert await owner.ask(change, **variables)
