"""The git hosts that people can sign in through."""

import strawberry

from tallyworks.gateway.access import Anyone
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.resolvers import query
from tallyworks.gateway.git_hosts import enabled_hosts


@strawberry.type(description="A git host that the operator has enabled for signing in.")
class SignInHost:
    title: str = about("What people call it.")
    path: str = about("Where a browser begins. Add `?invitation=CODE` to join, or `?link=yes` to link it.")


@query(list[SignInHost], Anyone())
async def sign_in_hosts() -> list[SignInHost]:
    """At most two: GitHub and GitLab."""
    return [SignInHost(title=host.title, path=f"/sign-in/{name}") for name, host in enabled_hosts().items()]
