"""People, their workspaces and their credentials."""

import hashlib
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from tallyworks.core.database import Database, Queries, Transaction
from tallyworks.core.errors import Refusal, forbidden, invalid
from tallyworks.core.names import new_id
from tallyworks.core.records import Condition, Records, now
from tallyworks.v1 import accounts_pb2 as pb
from tallyworks.v1 import common_pb2 as common

MAX_WORKSPACES = 100
LIFETIMES = {
    pb.CREDENTIAL_KIND_LINK: timedelta(minutes=15),
    pb.CREDENTIAL_KIND_RESET: timedelta(days=1),
    pb.CREDENTIAL_KIND_INVITATION: timedelta(days=7),
    pb.CREDENTIAL_KIND_SIGN_IN: timedelta(days=30),
}
# The others are only ever exchanged for something else.
OPENING = (pb.CREDENTIAL_KIND_TOKEN, pb.CREDENTIAL_KIND_SIGN_IN)

accounts = Records(pb.Account, "accounts", columns="name")
workspaces = Records(pb.Workspace, "workspaces")
memberships = Records(pb.Membership, "memberships", key="workspace_id account_id project_id")
credentials = Records(
    pb.Credential, "credentials", columns="kind digest account_id workspace_id project_id expires_at"
)


def effective(roles: Mapping[str, int], project_id: str) -> int:
    """A role in a project replaces the workspace's there, upwards or downwards."""
    return roles.get(project_id, roles.get("", pb.MEMBER_ROLE_UNSPECIFIED))


@dataclass(frozen=True)
class Person:
    """Someone who has shown a credential."""

    account: pb.Account
    workspace: pb.Workspace
    credential: pb.Credential
    # By project id, with the workspace's own under "".
    roles: dict[str, int]

    def role_in(self, project_id: str) -> int:
        """The role that this credential carries in a project or, for "", in the workspace."""
        if self.credential.project_id not in ("", project_id):
            return pb.MEMBER_ROLE_UNSPECIFIED
        return effective(self.roles, project_id)

    def new_credential(self, kind: pb.CredentialKind.ValueType) -> pb.Credential:
        return pb.Credential(kind=kind, account_id=self.account.id, workspace_id=self.workspace.id)


def unauthenticated() -> Refusal:
    return Refusal(
        common.ERROR_CODE_UNAUTHENTICATED,
        "The token is missing, wrong or expired. Send a personal token as `Authorization: Bearer TOKEN`.",
    )


def expired(credential: pb.Credential) -> bool:
    return credential.HasField("expires_at") and credential.expires_at.seconds <= time.time()


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


async def roles_of(db: Queries, workspace_id: str, account_id: str) -> dict[str, int]:
    held = await memberships.all(
        db, memberships.c.workspace_id == workspace_id, memberships.c.account_id == account_id
    )
    return {membership.project_id: membership.role for membership in held}


async def identify(db: Queries, secret: str) -> Person:
    credential = await credentials.find(
        db, credentials.c.digest == digest(secret), credentials.c.kind.in_(OPENING)
    )
    return await holder(db, credential)


async def holder(db: Queries, credential: pb.Credential | None) -> Person:
    roles = await roles_of(db, credential.workspace_id, credential.account_id) if credential else {}
    if not credential or not roles:
        raise unauthenticated()
    return Person(
        account=await accounts.get(db, accounts.c.id == credential.account_id),
        workspace=await workspaces.get(db, workspaces.c.id == credential.workspace_id),
        credential=credential,
        roles=roles,
    )


async def named(db: Queries, name: str) -> pb.Account | None:
    return await accounts.find(db, sa.func.lower(accounts.c.name) == sa.func.lower(name))


async def create(db: Queries, name: str, password_hash: str = "") -> pb.Account:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@+-]{0,99}", name):
        message = (
            "A name has 1 to 100 ASCII letters, digits and _ . @ + -, so that none can pass for another."
        )
        raise invalid(message)
    account = pb.Account(id=new_id(), name=name, password_hash=password_hash)
    if not await accounts.add(db, account):
        raise Refusal(common.ERROR_CODE_ALREADY_EXISTS, "That name is taken. Choose another.")
    return account


async def issue(db: Queries, credential: pb.Credential, lifetime: timedelta | None = None) -> str:
    """Completes and stores a credential. Returns its secret, which cannot be had again."""
    secret = f"tw_{secrets.token_urlsafe(32)}"
    credential.MergeFrom(pb.Credential(id=new_id(), digest=digest(secret), created_at=now()))
    if lifetime := LIFETIMES.get(credential.kind, lifetime):
        credential.expires_at.FromDatetime(datetime.now(UTC) + lifetime)
    await credentials.add(db, credential)
    return secret


async def revoke(db: Database, *where: Condition) -> int:
    async with db.transaction() as tx:
        count = await credentials.delete(tx, *where)
        await tx.publish(pb.AccessChanged())
    return count


async def waiting(db: Queries, kind: pb.CredentialKind.ValueType, code: str) -> pb.Credential:
    """The link or invitation with that code. Within a transaction, it stays locked."""
    found = await credentials.find(
        db, credentials.c.digest == digest(code), credentials.c.kind == kind, lock=True
    )
    if not found or expired(found):
        message = "This link has been used or has expired. Get a new one where you got it."
        raise Refusal(common.ERROR_CODE_UNAUTHENTICATED, message)
    return found


async def redeem(tx: Transaction, kind: pb.CredentialKind.ValueType, code: str) -> pb.Credential:
    """Uses it up, unless the transaction fails."""
    found = await waiting(tx, kind, code)
    await credentials.delete(tx, credentials.c.id == found.id)
    return found


async def workspaces_of(db: Queries, account_id: str) -> list[pb.Workspace]:
    joined = sa.select(memberships.c.workspace_id).where(memberships.c.account_id == account_id)
    return await workspaces.all(db, workspaces.c.id.in_(joined))


async def require_room(tx: Transaction, account_id: str) -> None:
    """For one more workspace. A person's are listed whole."""
    await accounts.get(tx, accounts.c.id == account_id, lock=True)
    if len(await workspaces_of(tx, account_id)) >= MAX_WORKSPACES:
        raise invalid(f"A person can be in {MAX_WORKSPACES} workspaces. Have an owner remove you from one.")


async def sign_in(db: Queries, account_id: str, workspace: str = "") -> str:
    """The secret of a new sign-in, to the workspace with that id or name, or else the person's first."""
    for each in await workspaces_of(db, account_id):
        if workspace.lower() in ("", each.id, each.name.lower()):
            kind = pb.CREDENTIAL_KIND_SIGN_IN
            return await issue(db, pb.Credential(kind=kind, account_id=account_id, workspace_id=each.id))
    raise forbidden("You are not a member there. Ask for an invitation.")


async def forget_expired(db: Database) -> None:
    await credentials.delete(db, credentials.c.expires_at < sa.func.now())


async def create_workspace(tx: Transaction, name: str, creator_id: str) -> pb.Workspace:
    workspace = pb.Workspace(id=new_id(), name=name, creator_id=creator_id)
    await workspaces.add(tx, workspace)
    owner = pb.Membership(workspace_id=workspace.id, account_id=creator_id, role=pb.MEMBER_ROLE_OWNER)
    await memberships.add(tx, owner)
    return workspace


async def first_workspace(db: Database, name: str) -> tuple[pb.Workspace, bool]:
    """The installation's first workspace, and whether it is new. It is made only while no account exists."""
    async with db.transaction() as tx:
        await tx.execute(sa.text("LOCK TABLE accounts IN EXCLUSIVE MODE"))
        if await accounts.find(tx):
            return await workspaces.get(tx), False
        return await create_workspace(tx, name, (await create(tx, name)).id), True
