"""Puts the schema together. `python -m tallyworks.gateway.api.schema` prints it."""

from collections.abc import Sequence
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from graphql import GraphQLError
from strawberry.extensions import ValidationCache
from strawberry.schema.config import StrawberryConfig
from strawberry.schema.exceptions import InvalidOperationTypeError
from strawberry.tools import create_type
from strawberry.types import ExecutionResult
from strawberry.types.graphql import OperationType

from tallyworks.core.errors import Refusal
from tallyworks.core.money import format_usd, parse_usd
from tallyworks.gateway.api import (
    accounts,
    actions,
    architecture,
    backlog,
    bindings,
    browsing,
    budgets,
    changes,
    chats,
    events,
    instructions,
    learning,
    locations,
    members,
    models,
    projects,
    providers,
    pull_requests,
    repositories,
    rules,
    runs,
    sandboxes,
    search,
    sign_in_hosts,
    spend,
    stories,
    tickets,
    webhooks,
)
from tallyworks.gateway.api.errors import CODES, CodedErrors
from tallyworks.gateway.api.fields import Count, Guard, Money
from tallyworks.gateway.api.limits import Limits
from tallyworks.gateway.api.money_paths import check_money

# Each lists its root fields in QUERIES, MUTATIONS and SUBSCRIPTIONS.
FEATURES = [
    accounts,
    sign_in_hosts,
    changes,
    members,
    projects,
    tickets,
    backlog,
    rules,
    stories,
    architecture,
    runs,
    chats,
    events,
    actions,
    pull_requests,
    repositories,
    browsing,
    search,
    instructions,
    learning,
    providers,
    models,
    bindings,
    spend,
    budgets,
    webhooks,
    sandboxes,
    locations,
]


def _parse_money(value: object) -> int:
    if not isinstance(value, str):
        raise GraphQLError('Write money as a string, such as "0.50".')
    try:
        return parse_usd(value)
    except ValueError as error:
        raise GraphQLError(str(error)) from None


SCALARS: dict[object, Any] = {
    Money: strawberry.scalar(
        name="Money",
        description='US dollars as a decimal string with at most six places, such as "0.50".',
        serialize=format_usd,
        parse_value=_parse_money,
    ),
    Count: strawberry.scalar(
        name="Count",
        description="A whole number that may be too large for Int.",
        serialize=int,
        parse_value=int,
    ),
    Timestamp: strawberry.scalar(
        name="Time", description="An RFC 3339 time in UTC.", serialize=Timestamp.ToJsonString
    ),
}


class Schema(strawberry.Schema):
    async def execute(self, *arguments: Any, **options: Any) -> ExecutionResult:
        """Strawberry would run a subscription that is sent as a plain request, and fail on its result."""
        options["allowed_operation_types"] = (OperationType.QUERY, OperationType.MUTATION)
        try:
            return await super().execute(*arguments, **options)
        except InvalidOperationTypeError:
            message = "A subscription needs a WebSocket, or the header `Accept: text/event-stream`."
            return ExecutionResult(None, [GraphQLError(message, extensions={"code": "INVALID"})])

    def process_errors(self, errors: list[GraphQLError], execution_context: Any = None) -> None:
        """`CodedErrors` logs what needs it, but never sees a request that is refused before it is parsed."""
        for error in errors:
            cause = error.original_error
            error.extensions = {"code": CODES[cause.code] if isinstance(cause, Refusal) else "INVALID"}


def _root(name: str, listed: str, features: Sequence[object]) -> Any:
    fields = [field for feature in features for field in getattr(feature, listed, ())]
    for field in fields:
        if not any(isinstance(extension, Guard) for extension in field.extensions):
            raise TypeError(f"{name}.{field.python_name} does not declare its access")
    return create_type(name, fields) if fields else None


def build_schema(features: Sequence[object] = FEATURES) -> strawberry.Schema:
    schema = Schema(
        query=_root("Query", "QUERIES", features),
        mutation=_root("Mutation", "MUTATIONS", features),
        subscription=_root("Subscription", "SUBSCRIPTIONS", features),
        config=StrawberryConfig(scalar_map=SCALARS),
        extensions=[CodedErrors, Limits, ValidationCache, changes.AnnouncesMutations],
    )
    check_money(schema._schema)
    return schema


if __name__ == "__main__":
    print(build_schema())
