"""The signed-in person, and their tokens."""

from datetime import timedelta

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import Refusal
from tallyworks.gateway import accounts
from tallyworks.gateway.access import VIEWER, InWorkspace, ServiceToken, SignedIn
from tallyworks.gateway.accounts import credentials
from tallyworks.gateway.api.fields import Connection, Info, connection, field, optional, page
from tallyworks.v1 import accounts_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN, ERROR_CODE_INVALID

MAX_TOKEN_DAYS = 3650
MAX_NAME_LENGTH = 100


@strawberry.type(description="A person.")
class Account:
    id: strawberry.ID
    name: str


@strawberry.type(description="A personal token, without its secret.")
class Token:
    id: strawberry.ID
    name: str
    project_id = optional("project_id", strawberry.ID, "The one project that it opens.")
    created_at: Timestamp
    expires_at = optional("expires_at", Timestamp, "Null if it never expires.")


@strawberry.type(description="A personal token that has just been made.")
class NewToken:
    id: strawberry.ID
    token: str = strawberry.field(description="Shown this once. Send it as `Authorization: Bearer TOKEN`.")


async def _new_token(info: Info, token: pb.Credential, lifetime: timedelta | None = None) -> NewToken:
    token.kind = pb.CREDENTIAL_KIND_TOKEN
    secret = await accounts.issue(info.context.gateway.db, token, lifetime)
    return NewToken(id=strawberry.ID(token.id), token=secret)


def _own_credential(info: Info) -> pb.Credential:
    person = info.context.person
    return pb.Credential(account_id=person.account.id, workspace_id=person.workspace.id)


@field(Account, SignedIn())
async def me(info: Info) -> pb.Account:
    """Whose credential this is."""
    return info.context.person.account


@field(Connection[Token], InWorkspace(VIEWER))
async def tokens(info: Info, first: int = 50, after: str | None = None) -> Connection[Token]:
    """Your personal tokens, oldest first."""
    own = credentials.c.account_id == info.context.person.account.id
    personal = credentials.c.kind == pb.CREDENTIAL_KIND_TOKEN
    return connection(*await credentials.page(info.context.gateway.db, page(first, after), own, personal))


@field(NewToken, ServiceToken())
async def sign_in_local_owner(info: Info, name: str) -> NewToken:
    """On a local installation, makes the first account if there is none, and gives its owner a new token."""
    gateway = info.context.gateway
    if not gateway.settings.local:
        raise Refusal(ERROR_CODE_FORBIDDEN, "Only a local installation signs its owner in this way.")
    workspace = await accounts.first_workspace(gateway.db, name)
    owner = pb.Credential(account_id=workspace.creator_id, workspace_id=workspace.id, name="This machine")
    return await _new_token(info, owner)


@field(str, InWorkspace(VIEWER))
async def create_sign_in_link(info: Info) -> str:
    """A link that signs a browser in as you, once, within 15 minutes."""
    link = _own_credential(info)
    link.kind = pb.CREDENTIAL_KIND_LINK
    gateway = info.context.gateway
    return f"{gateway.http.url}/sign-in?code={await accounts.issue(gateway.db, link)}"


@field(NewToken, InWorkspace(VIEWER))
async def create_token(
    info: Info, project_id: strawberry.ID | None = None, name: str = "", expires_in_days: int | None = None
) -> NewToken:
    """Makes a personal token, limited to a project if one is given."""
    if expires_in_days is not None and not 1 <= expires_in_days <= MAX_TOKEN_DAYS:
        raise Refusal(ERROR_CODE_INVALID, f"A token expires in 1 to {MAX_TOKEN_DAYS} days, or never.")
    if len(name) > MAX_NAME_LENGTH:
        raise Refusal(ERROR_CODE_INVALID, f"A token's name has at most {MAX_NAME_LENGTH} characters.")
    token = _own_credential(info)
    token.MergeFrom(pb.Credential(project_id=project_id or "", name=name))
    return await _new_token(info, token, timedelta(expires_in_days) if expires_in_days else None)


@field(bool, InWorkspace(VIEWER))
async def revoke_token(info: Info, id: strawberry.ID) -> bool:
    """Ends one of your tokens at once."""
    gateway = info.context.gateway
    await accounts.revoke(gateway.db, info.context.person.account.id, id)
    gateway.people.clear()
    return True


QUERIES = [me, tokens]
MUTATIONS = [sign_in_local_owner, create_sign_in_link, create_token, revoke_token]
