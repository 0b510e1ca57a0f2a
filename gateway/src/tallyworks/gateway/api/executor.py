"""Reads plain attributes directly. They are nearly all the fields of a long list."""

from collections.abc import Callable
from functools import cache
from typing import Any

from graphql import GraphQLObjectType, get_nullable_type, is_leaf_type, is_non_null_type
from strawberry.schema.schema import StrawberryGraphQLCoreExecutionContext


@cache
def _plain_fields(kind: GraphQLObjectType) -> dict[str, tuple[Callable[..., Any], Callable[..., Any], bool]]:
    """Scalars with no resolver and no guard: how each is read and written, and whether it may be null."""
    plain = {}
    for name, field in kind.fields.items():
        declared, leaf = field.extensions.get("strawberry-definition"), get_nullable_type(field.type)
        if declared and declared.is_basic_field and field.resolve and is_leaf_type(leaf):
            plain[name] = (field.resolve, leaf.coerce_output_value, not is_non_null_type(field.type))
    return plain


class Executor(StrawberryGraphQLCoreExecutionContext):
    def execute_field(self, kind: GraphQLObjectType, source: Any, details: Any, *rest: Any) -> Any:
        if plain := _plain_fields(kind).get(details[0].node.name.value):
            read, write, nullable = plain
            try:
                if (value := read(source)) is not None:
                    return write(value)
                if nullable:
                    return None
            except Exception:
                # The long way meets the same fault, and reports it with its path.
                pass
        return super().execute_field(kind, source, details, *rest)
