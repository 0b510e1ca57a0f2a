"""People, their workspaces and their credentials."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.v1 import accounts_pb2 as pb
from tallyworks.v1 import common_pb2 as common

LIFETIMES = {pb.CREDENTIAL_KIND_LINK: timedelta(minutes=15), pb.CREDENTIAL_KIND_SIGN_IN: timedelta(days=30)}

accounts = Records(pb.Account, "accounts")
workspaces = Records(pb.Workspace, "workspaces")
memberships = Records(pb.Membership, "memberships", key="workspace_id account_id project_id")
credentials = Records(pb.Credential, "credentials", columns="kind digest account_id expires_at")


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
        return self.roles.get(project_id, self.roles.get("", pb.MEMBER_ROLE_UNSPECIFIED))


def unauthenticated() -> Refusal:
    return Refusal(
        common.ERROR_CODE_UNAUTHENTICATED,
        "The token is missing, wrong or expired. Send a personal token as `Authorization: Bearer TOKEN`.",
    )


def expired(credential: pb.Credential) -> bool:
    return credential.HasField("expires_at") and credential.expires_at.seconds <= time.time()


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


async def identify(db: Queries, kind: pb.CredentialKind.ValueType, secret: str) -> Person:
    credential = await credentials.find(
        db, credentials.c.digest == _digest(secret), credentials.c.kind == kind
    )
    if credential is None:
        raise unauthenticated()
    held = await memberships.all(
        db,
        memberships.c.workspace_id == credential.workspace_id,
        memberships.c.account_id == credential.account_id,
    )
    return Person(
        account=await accounts.get(db, accounts.c.id == credential.account_id),
        workspace=await workspaces.get(db, workspaces.c.id == credential.workspace_id),
        credential=credential,
        roles={membership.project_id: membership.role for membership in held},
    )


async def issue(db: Queries, credential: pb.Credential, lifetime: timedelta | None = None) -> str:
    """Completes and stores a credential. Returns its secret, which cannot be had again."""
    secret = f"tw_{secrets.token_urlsafe(32)}"
    credential.MergeFrom(pb.Credential(id=new_id(), digest=_digest(secret), created_at=now()))
    if lifetime := LIFETIMES.get(credential.kind, lifetime):
        credential.expires_at.FromDatetime(datetime.now(UTC) + lifetime)
    await credentials.add(db, credential)
    return secret


async def revoke(db: Database, account_id: str, credential_id: str) -> None:
    async with db.transaction() as tx:
        own = credentials.c.account_id == account_id
        if not await credentials.delete(tx, own, credentials.c.id == credential_id):
            raise not_found("token")
        await tx.publish(pb.AccessChanged())


async def redeem_link(db: Database, code: str) -> str:
    """Exchanges a link's code, once, for the secret of a sign-in."""
    spend = credentials.table.delete().returning(credentials.table)
    spend = spend.where(credentials.c.digest == _digest(code), credentials.c.kind == pb.CREDENTIAL_KIND_LINK)
    async with db.transaction() as tx:
        links = await credentials.fetch(tx, spend)
        if not links or expired(links[0]):
            message = "This link has been used or has expired. `tallyworks up` prints a new one."
            raise Refusal(common.ERROR_CODE_UNAUTHENTICATED, message)
        links[0].kind = pb.CREDENTIAL_KIND_SIGN_IN
        return await issue(tx, links[0])


async def forget_expired(db: Database) -> None:
    await credentials.delete(db, credentials.c.expires_at < sa.func.now())


async def first_workspace(db: Database, name: str) -> pb.Workspace:
    """The installation's first workspace. It is made, with its owner, only while no account exists."""
    async with db.transaction() as tx:
        await tx.execute(sa.text("LOCK TABLE accounts IN EXCLUSIVE MODE"))
        if await accounts.find(tx):
            return await workspaces.get(tx)
        account = pb.Account(id=new_id(), name=name)
        workspace = pb.Workspace(id=new_id(), name=name, creator_id=account.id)
        await accounts.add(tx, account)
        await workspaces.add(tx, workspace)
        owner = pb.Membership(workspace_id=workspace.id, account_id=account.id, role=pb.MEMBER_ROLE_OWNER)
        await memberships.add(tx, owner)
    return workspace
