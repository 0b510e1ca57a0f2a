"""Puts the schema together. `python -m tallyworks.gateway.api.schema` prints it."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from graphql import GraphQLError
from strawberry.extensions import ValidationCache
from strawberry.schema.config import StrawberryConfig
from strawberry.schema.exceptions import InvalidOperationTypeError
from strawberry.tools import create_type
from strawberry.types import ExecutionResult
from strawberry.types.field import StrawberryField
from strawberry.types.graphql import OperationType

from tallyworks.core.errors import Refusal
from tallyworks.core.money import format_usd, parse_usd
from tallyworks.gateway import api
from tallyworks.gateway.api.changes import AnnouncesMutations
from tallyworks.gateway.api.errors import CODES, CodedErrors
from tallyworks.gateway.api.executor import Executor
from tallyworks.gateway.api.fields import Count, Money
from tallyworks.gateway.api.limits import Limits
from tallyworks.gateway.api.money_paths import check_money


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


def declared() -> list[StrawberryField]:
    """The fields at the top level of this package's modules."""
    names = [module.name for module in pkgutil.iter_modules(api.__path__) if module.name != "schema"]
    members = (each for name in names for each in vars(import_module(f"{api.__name__}.{name}")).values())
    return [each for each in members if isinstance(each, StrawberryField)]


def build_schema(fields: Iterable[StrawberryField] = ()) -> strawberry.Schema:
    roots: dict[str, list[StrawberryField]] = {}
    for field in fields or declared():
        if not (root := field.metadata.get("root")):
            raise TypeError(f"{field.python_name} does not declare its access with `query` or the like")
        roots.setdefault(root, []).append(field)
    types: dict[str, Any] = {root.lower(): create_type(root, held) for root, held in roots.items()}
    schema = Schema(
        **types,
        execution_context_class=Executor,
        config=StrawberryConfig(scalar_map=SCALARS),
        extensions=[CodedErrors, Limits, ValidationCache, AnnouncesMutations],
    )
    check_money(schema._schema)
    return schema


if __name__ == "__main__":
    print(build_schema())
