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
        cause = error.original_error
        # An argument that cannot be read has a place in the query, and none in the answer.
        if cause is None or isinstance(cause, GraphQLError) or (error.nodes and error.path is None):
            message, code = error.message, "INVALID"
        else:
            refusal = as_refusal(cause)
            message, code = refusal.message, CODES[refusal.code]
        return GraphQLError(
            message, error.nodes, error.source, error.positions, error.path, None, {"code": code}
        )
