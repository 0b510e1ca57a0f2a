"""The signed-in person: their workspaces, password, sign-ins and tokens."""

from datetime import timedelta
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import conflict, forbidden, invalid, not_found
from tallyworks.gateway import accounts, passwords
from tallyworks.gateway.access import MAINTAINER, OWNER, Anyone, InPerson, InWorkspace, ServiceToken, SignedIn
from tallyworks.gateway.accounts import credentials
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.context import Context, Gateway
from tallyworks.v1 import accounts_pb2 as pb

MAX_TOKEN_DAYS = 3650
MAX_NAME_LENGTH = 100

MemberRole: Any = enum(pb.MemberRole, "What a member may do, in rising order.")
CredentialKind: Any = enum(pb.CredentialKind, "How a credential came to be.")


@strawberry.type(description="A team, with its own projects, models and bill.")
class Workspace:
    id: strawberry.ID
    name: str = about("What its creator called it.")


@strawberry.type(description="The person whose credential this is.")
class Me:
    id: strawberry.ID
    name: str = about("What they sign in with.")
    workspace: Workspace = about("The one that this credential opens.")
    role: MemberRole | None = about("In effect in the project, or else in the workspace.")
    has_password: bool = about("Whether they can sign in with one.")


@strawberry.type(description="A personal token, a sign-in or an invitation, without its secret.")
class Credential:
    id: strawberry.ID
    kind: CredentialKind = about("Which of those it is.")
    name: str = about("What a token is for.")
    account_id: strawberry.ID = about("Its holder or, for an invitation, its sender.")
    project_id: strawberry.ID | None = about("The one project that it opens.")
    role: MemberRole | None = about("What an invitation gives.")
    created_at: Timestamp = about("When it was made.")
    expires_at: Timestamp | None = about("Null if it never expires.")


@strawberry.type(description="A personal token that has just been made.")
class NewToken:
    id: strawberry.ID
    token: str = about("Shown this once. Send it as `Authorization: Bearer TOKEN`.")


def _check_name(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise invalid(f"A name has at most {MAX_NAME_LENGTH} characters, on one line.")


async def _new_token(context: Context, token: pb.Credential, lifetime: timedelta | None = None) -> NewToken:
    secret = await accounts.issue(context.gateway.db, token, lifetime)
    return NewToken(id=strawberry.ID(token.id), token=secret)


async def _owner_s_token(context: Context, workspace: pb.Workspace) -> NewToken:
    token = pb.Credential(
        kind=pb.CREDENTIAL_KIND_TOKEN,
        account_id=workspace.creator_id,
        workspace_id=workspace.id,
        name="This machine",
    )
    return await _new_token(context, token)


@query(Me, SignedIn())
async def me(context: Context, project_id: strawberry.ID | None = None) -> Me:
    """Whose credential this is, and their role in a project or in the workspace."""
    person = context.person
    if project_id:
        await context.check_project(project_id)
    return Me(
        id=strawberry.ID(person.account.id),
        name=person.account.name,
        workspace=Workspace(id=strawberry.ID(person.workspace.id), name=person.workspace.name),
        role=person.role_in(project_id or ""),
        has_password=bool(person.account.password_hash),
    )


@query(list[Workspace], InPerson())
async def workspaces(context: Context) -> list[pb.Workspace]:
    """The workspaces that you belong to, at most 100. `signIn` names the one to open."""
    return await accounts.workspaces_of(context.gateway.db, context.person.account.id)


@query(Connection[Credential], InPerson())
async def tokens(
    context: Context, page: Paging, project_id: strawberry.ID | None = None
) -> Connection[Credential]:
    """Your tokens, sign-ins and device keys, oldest first.

    With a project, its tokens: everyone's, if you maintain it.
    """
    person = context.person
    kinds = (*accounts.OPENING, pb.CREDENTIAL_KIND_DEVICE_KEY)
    where = [credentials.c.workspace_id == person.workspace.id, credentials.c.kind.in_(kinds)]
    if project_id:
        where.append(credentials.c.project_id == project_id)
    if not project_id or person.role_in(project_id) < MAINTAINER:
        where.append(credentials.c.account_id == person.account.id)
    return connection(*await credentials.page(context.gateway.db, page, *where))


@mutation(NewToken, ServiceToken())
async def sign_in_local_owner(context: Context, name: str) -> NewToken:
    """On a local installation, makes the first account if there is none, and gives its owner a new token."""
    gateway = context.gateway
    if not gateway.settings.local:
        raise forbidden("Only a local installation signs its owner in this way.")
    workspace, _ = await accounts.first_workspace(gateway.db, name)
    return await _owner_s_token(context, workspace)


@mutation(NewToken, ServiceToken())
async def create_first_account(context: Context, name: str) -> NewToken:
    """Makes the first account and its workspace, only while there is none."""
    workspace, is_new = await accounts.first_workspace(context.gateway.db, name)
    if not is_new:
        raise conflict("There is already an account. Ask its owner for an invitation.")
    return await _owner_s_token(context, workspace)


@mutation(str, Anyone())
async def sign_in(gateway: Gateway, name: str, password: str, workspace: str = "") -> str:
    """Returns a sign-in that lasts 30 days, to send as a token. It opens your first workspace by default."""
    db = gateway.db
    return await accounts.sign_in(db, (await passwords.check(db, name, password)).id, workspace)


@mutation(bool, SignedIn())
async def sign_out(context: Context) -> bool:
    """Ends this sign-in. False for a personal token, which `revokeToken` ends."""
    this = credentials.c.id == context.person.credential.id
    return await _revoke(context, this, credentials.c.kind == pb.CREDENTIAL_KIND_SIGN_IN)


@mutation(str, InPerson())
async def create_sign_in_link(context: Context) -> str:
    """A link that signs a browser in as you, once, within 15 minutes."""
    gateway = context.gateway
    code = await accounts.issue(gateway.db, context.person.new_credential(pb.CREDENTIAL_KIND_LINK))
    return f"{gateway.http.url}/sign-in?code={code}"


@mutation(bool, InPerson())
async def set_password(context: Context, password: str, current: str = "") -> bool:
    """Sets your password, given the current one if you have one, and ends your other sign-ins."""
    db, person = context.gateway.db, context.person
    account = await accounts.accounts.get(db, accounts.accounts.c.id == person.account.id)
    if account.password_hash:
        # Not UNAUTHENTICATED, which tells a client that its sign-in has ended.
        wrong = forbidden("The current password is wrong.")
        await passwords.check(db, account.name, current, wrong)
    password_hash = await passwords.hashed(password)
    async with db.transaction() as tx:
        await passwords.replace(tx, account, password_hash, person.credential.id)
    context.gateway.forget_people()
    return True


@mutation(str, ServiceToken())
async def create_reset_link(gateway: Gateway, name: str) -> str:
    """A link that sets someone's password, once, within a day.

    No role may make one: it opens all of that person's workspaces, and what is theirs alone.
    """
    if not (account := await accounts.named(gateway.db, name)):
        raise not_found("account")
    # A credential needs a workspace, and someone who was removed has none.
    anywhere = await accounts.workspaces.get(gateway.db)
    reset = pb.Credential(kind=pb.CREDENTIAL_KIND_RESET, account_id=account.id, workspace_id=anywhere.id)
    return f"{gateway.http.url}/reset-password?code={await accounts.issue(gateway.db, reset)}"


@mutation(str, Anyone())
async def reset_password(gateway: Gateway, code: str, password: str) -> str:
    """Sets a password with a reset link's code, and ends the person's sign-ins. Returns their name."""
    # First, so that a stranger cannot make the gateway hash.
    await accounts.waiting(gateway.db, pb.CREDENTIAL_KIND_RESET, code)
    password_hash = await passwords.hashed(password)
    async with gateway.db.transaction() as tx:
        reset = await accounts.redeem(tx, pb.CREDENTIAL_KIND_RESET, code)
        account = await accounts.accounts.get(tx, accounts.accounts.c.id == reset.account_id)
        await passwords.replace(tx, account, password_hash)
    gateway.forget_people()
    return account.name


@mutation(Workspace, InWorkspace(OWNER))
async def create_workspace(context: Context, name: str) -> pb.Workspace:
    """Makes another workspace, with you as its creator."""
    _check_name(name)
    account_id = context.person.account.id
    async with context.gateway.db.transaction() as tx:
        joined = await accounts.workspaces_of(tx, account_id)
        if not name.strip() or name.lower() in (each.name.lower() for each in joined):
            raise invalid("Give it a name that none of your workspaces has.")
        await accounts.require_room(tx, account_id)
        return await accounts.create_workspace(tx, name, account_id)


@mutation(NewToken, InPerson())
async def create_token(
    context: Context,
    project_id: strawberry.ID | None = None,
    name: str = "",
    expires_in_days: int | None = None,
) -> NewToken:
    """Makes a personal token, limited to a project if one is given."""
    if expires_in_days is not None and not 1 <= expires_in_days <= MAX_TOKEN_DAYS:
        raise invalid(f"A token expires in 1 to {MAX_TOKEN_DAYS} days, or never.")
    _check_name(name)
    token = context.person.new_credential(pb.CREDENTIAL_KIND_TOKEN)
    token.MergeFrom(pb.Credential(project_id=project_id or "", name=name))
    return await _new_token(context, token, timedelta(expires_in_days) if expires_in_days else None)


@mutation(bool, InPerson())
async def revoke_token(context: Context, id: strawberry.ID) -> bool:
    """Ends a credential at once: your own or, as a maintainer, an invitation or a project's token."""
    person = context.person
    here = (credentials.c.id == id, credentials.c.workspace_id == person.workspace.id)
    found = await credentials.find(context.gateway.db, *here) or pb.Credential()
    managed = bool(found.project_id) or found.kind == pb.CREDENTIAL_KIND_INVITATION
    if found.account_id != person.account.id and not (
        managed and person.role_in(found.project_id) >= MAINTAINER
    ):
        raise not_found("token")
    return await _revoke(context, *here)


async def _revoke(context: Context, *where: Any) -> bool:
    count = await accounts.revoke(context.gateway.db, *where)
    context.gateway.forget_people()
    return bool(count)
