"""What the schema's types are made of."""

from enum import IntEnum
from functools import cached_property
from typing import Any, NewType

import strawberry
from google.protobuf.message import Message
from strawberry.types.base import StrawberryOptional
from strawberry.types.field import StrawberryField

from tallyworks.core.names import enum_names
from tallyworks.gateway.access import Access
from tallyworks.gateway.api.guard import Guard
from tallyworks.v1.comments import ENUM_VALUES

# Micro-dollars here, and a decimal string of dollars on the wire.
Money = NewType("Money", int)
# A whole number that may pass the 32 bits of GraphQL's Int, such as a sum of tokens.
Count = NewType("Count", int)


class Attribute(StrawberryField):
    def get_result(self, source: Any, info: Any, args: Any, kwargs: Any) -> Any:
        value = getattr(source, self.python_name)
        if not self._nullable:
            return value
        if isinstance(source, Message) and source.DESCRIPTOR.fields_by_name[self.python_name].has_presence:
            return value if source.HasField(self.python_name) else None
        return value or None

    @cached_property
    def _nullable(self) -> bool:
        return isinstance(self.type, StrawberryOptional)


def about(description: str, *, name: str | None = None, **default: Any) -> Any:
    """A field that is its object's attribute. If it may be null, it is so where that is unset or empty."""
    return Attribute(description=description, graphql_name=name, **default)


def restricted(access: Access, description: str, *, name: str) -> Any:
    """An attribute that not everyone who sees its object may read. For the others it is an error."""
    guard = Guard(access)
    return strawberry.field(description=guard.described(description), name=name, extensions=[guard])


def enum(values: Any, description: str, *, name: str | None = None) -> Any:
    """A protobuf enum without its prefix and its zero. Annotate the result as `Any` to use it as a type.

    A value's description is its comment in the contract.
    """
    members = {member.upper(): number for number, member in enum_names(values.DESCRIPTOR).items() if number}
    make: Any = IntEnum
    made = strawberry.enum(make(name or values.DESCRIPTOR.name, members), description=description)
    # `strawberry.enum_value` does not fit an IntEnum, whose members protobuf takes as they are.
    for value in made.__strawberry_definition__.values:
        value.description = ENUM_VALUES.get(values.Name(value.value))
    return made
