"""Who belongs to a workspace and its projects, and who may change that."""

from collections.abc import Mapping

from tallyworks.core.database import Database, Transaction
from tallyworks.core.errors import forbidden, not_found
from tallyworks.core.records import now
from tallyworks.gateway import accounts
from tallyworks.gateway.accounts import Person, credentials, effective, memberships, workspaces
from tallyworks.v1 import accounts_pb2 as pb

Roles = Mapping[str, int]


def with_role(roles: Roles, project_id: str, role: int) -> Roles:
    """No role in a project goes back to the workspace's. No role in the workspace ends them all."""
    if role:
        return {**roles, project_id: role}
    return {place: held for place, held in roles.items() if project_id not in ("", place)}


def objection(actor: Roles, before: Roles, after: Roles, place: str, *, protected: bool) -> str:
    """Why the actor may not change someone's roles, or nothing. `protected`: the creator, or the actor."""
    if effective(actor, place) < pb.MEMBER_ROLE_MAINTAINER:
        return "Only a maintainer manages members."
    # A change in the workspace is felt in every project where the person has no role of their own.
    for each in {place, *actor, *before}:
        old, new = effective(before, each), effective(after, each)
        if protected and new < old:
            return "Nobody lowers their own role or that of the workspace's creator."
        if old != new and max(old, new) > effective(actor, each):
            return "You cannot give a role above your own, or change that of someone who is above you."
    if after.get(place, 0) > effective(actor, place):
        return "You cannot give a role above your own."
    return ""


async def _lock(tx: Transaction, workspace_id: str) -> pb.Workspace:
    """Changes take turns, so that two owners cannot remove each other."""
    return await workspaces.get(tx, workspaces.c.id == workspace_id, lock=True)


async def _change(tx: Transaction, workspace: pb.Workspace, actor_id: str, change: pb.Membership) -> None:
    account_id, place = change.account_id, change.project_id
    actor = await accounts.roles_of(tx, workspace.id, actor_id)
    before = await accounts.roles_of(tx, workspace.id, account_id)
    after = with_role(before, place, change.role)
    if reason := objection(
        actor, before, after, place, protected=account_id in (actor_id, workspace.creator_id)
    ):
        raise forbidden(reason)

    ids = {"workspace_id": workspace.id, "account_id": account_id}
    await memberships.delete(tx, *(memberships.c[name] == value for name, value in ids.items()))
    event = pb.RolesChanged(workspace_id=workspace.id, account_id=account_id, at=now())
    for project_id, role in after.items():
        event.roles[project_id] = pb.MemberRole.ValueType(role)
        membership = pb.Membership(workspace_id=workspace.id, account_id=account_id, project_id=project_id)
        membership.role = event.roles[project_id]
        await memberships.add(tx, membership)
    if not after:
        await credentials.delete(tx, *(credentials.c[name] == value for name, value in ids.items()))
    await tx.publish(pb.AccessChanged())
    await tx.publish(event)


async def set_role(db: Database, actor: Person, change: pb.Membership) -> None:
    """For someone who already belongs. An unspecified role removes it."""
    async with db.transaction() as tx:
        workspace = await _lock(tx, actor.workspace.id)
        if not await accounts.roles_of(tx, workspace.id, change.account_id):
            raise not_found("member")
        await _change(tx, workspace, actor.account.id, change)


async def invite(db: Database, actor: Person, project_id: str, role: pb.MemberRole.ValueType) -> str:
    """Returns the invitation's code."""
    if reason := objection(actor.roles, {}, {project_id: role}, project_id, protected=False):
        raise forbidden(reason)
    invitation = actor.new_credential(pb.CREDENTIAL_KIND_INVITATION)
    invitation.MergeFrom(pb.Credential(project_id=project_id, role=role))
    return await accounts.issue(db, invitation)


async def join(tx: Transaction, invitation: pb.Credential, account_id: str) -> str:
    """Gives the role, if the inviter still may, and never lowers one. Returns the secret of a sign-in."""
    workspace = await _lock(tx, invitation.workspace_id)
    held = await accounts.roles_of(tx, workspace.id, account_id)
    if not held:
        await accounts.require_room(tx, account_id)
    if effective(held, invitation.project_id) < invitation.role:
        change = pb.Membership(account_id=account_id, project_id=invitation.project_id, role=invitation.role)
        await _change(tx, workspace, invitation.account_id, change)
    return await accounts.sign_in(tx, account_id, workspace.id)
