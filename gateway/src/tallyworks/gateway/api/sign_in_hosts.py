"""The git hosts that people can sign in through."""

import strawberry

from tallyworks.core.errors import conflict
from tallyworks.gateway.access import Anyone, InPerson
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.context import Context
from tallyworks.gateway.git_hosts import enabled_hosts
from tallyworks.gateway.oauth import identities
from tallyworks.v1.accounts_pb2 import Identity

MAX_LINKED = 100


@strawberry.type(description="A git host that the operator has enabled for signing in.")
class SignInHost:
    title: str = about("What people call it.")
    path: str = about("Where a browser begins. Add `?invitation=CODE` to join, or `?link=yes` to link it.")


@strawberry.type(description="A user at a git host who can sign in to an account.")
class LinkedUser:
    host: str = about("The host's URL.")
    subject: str = about("The host's number for the user.")
    name: str = about("What the host called the user when they were linked.")


@query(list[SignInHost], Anyone())
async def sign_in_hosts() -> list[SignInHost]:
    """At most two: GitHub and GitLab."""
    return [SignInHost(title=host.title, path=f"/sign-in/{name}") for name, host in enabled_hosts().items()]


@query(list[LinkedUser], InPerson())
async def linked_users(context: Context) -> list[Identity]:
    """Those that sign in to your account, at most 100."""
    own = identities.c.account_id == context.person.account.id
    return (await identities.all(context.gateway.db, own))[:MAX_LINKED]


@mutation(bool, InPerson())
async def unlink_user(context: Context, host: str, subject: str) -> bool:
    """False if it was not linked to your account. Your last way to sign in is refused."""
    account = context.person.account
    own = identities.c.account_id == account.id
    async with context.gateway.db.transaction() as tx:
        await tx.take_turn(f"identities/{account.id}")
        unlinked = await identities.delete(
            tx, own, identities.c.host == host, identities.c.subject == subject
        )
        if unlinked and not account.password_hash and not await identities.all(tx, own):
            raise conflict("That is your only way to sign in. Set a password first.")
    return bool(unlinked)
