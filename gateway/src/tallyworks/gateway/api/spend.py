"""What was spent."""

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.gateway.access import OWNER, InWorkspace
from tallyworks.gateway.api.fields import Connection, Count, Info, Money, connection, field, optional, page
from tallyworks.v1 import metering_pb2 as pb


@strawberry.type(description="A row of the ledger: one attempt that may have been billed.")
class Call:
    id: strawberry.ID
    settled_at: Timestamp
    provider: str
    model: str
    cost_micros: Money = strawberry.field(name="costUsd")
    input_tokens: Count
    output_tokens: Count
    cached_tokens = optional("cached_tokens", Count, "The part of the input that was read from cache.")
    cache_write_tokens = optional("cache_write_tokens", Count, "The part of the input that was cached.")
    estimated: bool


@field(Connection[Call], InWorkspace(OWNER))
async def calls(
    info: Info, project_id: strawberry.ID, first: int = 50, after: str | None = None
) -> Connection[Call]:
    """A project's ledger, oldest first."""
    request = pb.ListCallsRequest(scope=info.context.scope(project_id), page=page(first, after))
    found = await info.context.gateway.metering.ListCalls(request)
    return connection(found.calls, found.next_cursor)


QUERIES = [calls]
