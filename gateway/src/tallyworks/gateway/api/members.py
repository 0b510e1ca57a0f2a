"""Members, their roles, and invitations."""

import sqlalchemy as sa
import strawberry

from tallyworks.core.errors import Refusal
from tallyworks.gateway import accounts, passwords
from tallyworks.gateway import members as rules
from tallyworks.gateway.access import MAINTAINER, VIEWER, Anyone, InPerson
from tallyworks.gateway.accounts import credentials, effective, memberships
from tallyworks.gateway.api.accounts import Credential, MemberRole
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.context import Context, Gateway
from tallyworks.v1 import accounts_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_UNAUTHENTICATED

ProjectId = strawberry.ID | None


@strawberry.type(description="A person who belongs to the workspace or to one of its projects.")
class Member:
    id: strawberry.ID
    name: str = about("What they sign in with.")
    role: MemberRole | None = about("In effect here. Null for a member of some projects only.")
    inherited: bool = about("Whether a project's role comes from the workspace.")
    creator: bool = about("Whether they made the workspace, and pay for its agents.")


@query(Connection[Member], InPerson(VIEWER))
async def members(context: Context, page: Paging, project_id: ProjectId = None) -> Connection[Member]:
    """Everyone with a role in the project, or else anywhere in the workspace, oldest first."""
    db, workspace, place = context.gateway.db, context.person.workspace, project_id or ""
    here = [memberships.c.workspace_id == workspace.id]
    if place:
        here.append(memberships.c.project_id.in_(("", place)))
    belongs = accounts.accounts.c.id.in_(sa.select(memberships.c.account_id).where(*here))
    found, next_cursor = await accounts.accounts.page(db, page, belongs)
    roles: dict[str, dict[str, int]] = {account.id: {} for account in found}
    for membership in await memberships.all(db, *here, memberships.c.account_id.in_(roles)):
        roles[membership.account_id][membership.project_id] = membership.role
    nodes = [
        Member(
            id=strawberry.ID(account.id),
            name=account.name,
            role=effective(roles[account.id], place),
            inherited=bool(place) and place not in roles[account.id],
            creator=account.id == workspace.creator_id,
        )
        for account in found
    ]
    return connection(nodes, next_cursor)


@query(Connection[Credential], InPerson(MAINTAINER))
async def invitations(context: Context, page: Paging, project_id: ProjectId = None) -> Connection[Credential]:
    """The open invitations to the project, or else to the workspace. `revokeToken` ends one."""
    where = (
        credentials.c.workspace_id == context.person.workspace.id,
        credentials.c.project_id == (project_id or ""),
        credentials.c.kind == pb.CREDENTIAL_KIND_INVITATION,
        credentials.c.expires_at > sa.func.now(),
    )
    return connection(*await credentials.page(context.gateway.db, page, *where))


@mutation(str, InPerson(MAINTAINER))
async def invite(context: Context, role: MemberRole, project_id: ProjectId = None) -> str:
    """A link that gives one person a role, no higher than yours, within 7 days."""
    gateway = context.gateway
    code = await rules.invite(gateway.db, context.person, project_id or "", role)
    return f"{gateway.http.url}/join?code={code}"


@mutation(str, Anyone())
async def accept_invitation(gateway: Gateway, code: str, name: str, password: str) -> str:
    """Joins under a new name, or under yours with its password. Returns a sign-in, to send as a token."""
    # First, so that nobody without an invitation learns which names exist.
    await accounts.waiting(gateway.db, pb.CREDENTIAL_KIND_INVITATION, code)
    if known := await accounts.named(gateway.db, name):
        taken = "That name is taken. Choose another or, if it is yours, give its password."
        await passwords.check(gateway.db, name, password, Refusal(ERROR_CODE_UNAUTHENTICATED, taken))
    password_hash = "" if known else await passwords.hashed(password)
    async with gateway.db.transaction() as tx:
        invitation = await accounts.redeem(tx, pb.CREDENTIAL_KIND_INVITATION, code)
        secret = await rules.join(
            tx, invitation, (known or await accounts.create(tx, name, password_hash)).id
        )
    gateway.forget_people()
    return secret


async def _set(
    context: Context, account_id: str, project_id: ProjectId, role: pb.MemberRole.ValueType
) -> bool:
    change = pb.Membership(account_id=account_id, project_id=project_id or "", role=role)
    await rules.set_role(context.gateway.db, context.person, change)
    context.gateway.forget_people()
    return True


@mutation(bool, InPerson(MAINTAINER))
async def set_role(
    context: Context, account_id: strawberry.ID, role: MemberRole, project_id: ProjectId = None
) -> bool:
    """Sets a member's role. In a project it replaces their workspace role, upwards or downwards."""
    return await _set(context, account_id, project_id, role)


@mutation(bool, InPerson(MAINTAINER))
async def remove_member(context: Context, account_id: strawberry.ID, project_id: ProjectId = None) -> bool:
    """Ends their own role in a project or, with no project, all their roles and credentials."""
    return await _set(context, account_id, project_id, pb.MEMBER_ROLE_UNSPECIFIED)
