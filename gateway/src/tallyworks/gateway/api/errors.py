"""Gives every GraphQL error a stable code, and hides what went wrong inside."""

from collections.abc import Iterator

from graphql import GraphQLError
from strawberry.extensions import MaskErrors

from tallyworks.core import telemetry
from tallyworks.core.names import enum_names
from tallyworks.core.rpc.server import as_refusal
from tallyworks.v1.common_pb2 import ErrorCode

CODES = {number: name.upper() for number, name in enum_names(ErrorCode.DESCRIPTOR).items()}


class CodedErrors(MaskErrors):
    def on_operation(self) -> Iterator[None]:
        with telemetry.span("graphql"):
            yield from super().on_operation()

    def anonymise_error(self, error: GraphQLError) -> GraphQLError:
        if (
            error.original_error is None
            or error.path is None
            or isinstance(error.original_error, GraphQLError)
        ):
            message, code = error.message, "INVALID"
        else:
            refusal = as_refusal(error.original_error)
            message, code = refusal.message, CODES[refusal.code]
        return GraphQLError(
            message, error.nodes, error.source, error.positions, error.path, None, {"code": code}
        )
