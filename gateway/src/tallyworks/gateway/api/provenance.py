"""Who wrote an artifact."""

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.names import enum_names
from tallyworks.gateway.api.fields import about
from tallyworks.v1.common_pb2 import Actor, ActorKind

_ACTOR_KINDS = enum_names(ActorKind.DESCRIPTOR)


def named(actor: Actor) -> str:
    return f"{_ACTOR_KINDS[actor.kind]}:{actor.id}"


@strawberry.type(description="Who wrote one version of an artifact, and when.")
class Provenance:
    version: int = about("From 1. The highest is the current one.")
    at: Timestamp = about("When it was written.")
    author = strawberry.field(
        lambda root: named(root.author), graphql_type=str, description="`user:ID` or `agent:NAME`."
    )
    session_id: strawberry.ID | None = about("The session that it came from, if any.")
