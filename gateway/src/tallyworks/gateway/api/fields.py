"""What the schema's modules are made of."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from enum import IntEnum
from typing import Annotated, Any, Generic, NewType, TypeVar

import strawberry
from google.protobuf.descriptor import EnumDescriptor
from strawberry.extensions import FieldExtension

from tallyworks.core.errors import Refusal
from tallyworks.core.names import enum_names
from tallyworks.core.records import MAX_PAGE
from tallyworks.gateway.access import Access
from tallyworks.gateway.context import RECHECK_S, Context
from tallyworks.v1.comments import ENUM_VALUES
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_UNAVAILABLE, Page

T = TypeVar("T")
Info = strawberry.Info[Context, None]

# Micro-dollars here, and a decimal string of dollars on the wire.
Money = NewType("Money", int)
# A whole number that may pass the 32 bits of GraphQL's Int, such as a sum of tokens.
Count = NewType("Count", int)

ProjectId = Annotated[strawberry.ID, strawberry.argument("The project.")]
First = Annotated[int, strawberry.argument(f"The page's size, at most {MAX_PAGE}.")]


class Guard(FieldExtension):
    """Checks access before a field resolves, and again before each item of a subscription.

    The project is the field's `project_id` argument, or else that of the object which has the field.
    """

    def __init__(self, access: Access) -> None:
        self.access = access

    async def resolve_async(self, next_: Any, source: Any, info: Any, **arguments: Any) -> Any:
        project_id = arguments.get("project_id") or project_of(source)
        await self.access.check(info.context, project_id)
        result = next_(source, info, **arguments)
        if inspect.isasyncgen(result):
            return self._while_allowed(result, info.context, project_id)
        return await result if inspect.isawaitable(result) else result

    async def _while_allowed(
        self, items: AsyncGenerator[T, Any], context: Context, project_id: str
    ) -> AsyncIterator[T]:
        """Also checks while nothing comes, so that a quiet subscription ends with its access too."""
        async with aclosing(items):
            coming = asyncio.ensure_future(anext(items))
            try:
                while True:
                    changed = asyncio.ensure_future(context.gateway.access_changed.wait())
                    try:
                        await asyncio.wait(
                            (coming, changed), timeout=RECHECK_S, return_when="FIRST_COMPLETED"
                        )
                    finally:
                        changed.cancel()
                    if context.gateway.stopping:
                        raise Refusal(ERROR_CODE_UNAVAILABLE, "The gateway is restarting. Subscribe again.")
                    await self.access.check(context, project_id)
                    if coming.done():
                        yield coming.result()
                        coming = asyncio.ensure_future(anext(items))
            except StopAsyncIteration:
                return
            finally:
                coming.cancel()
                await asyncio.gather(coming, return_exceptions=True)


def project_of(source: object) -> str:
    return str(getattr(source, "id" if type(source).__name__ == "Project" else "project_id", ""))


def field(returns: Any, access: Access, *, name: str | None = None) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function a field with declared access. Its docstring is the description."""

    def declare(resolver: Callable[..., Any]) -> Any:
        return strawberry.field(
            resolver,
            name=name,
            graphql_type=returns,
            description=f"{inspect.getdoc(resolver)}\n\nNeeds {access}.",
            extensions=[Guard(access)],
            is_subscription=inspect.isasyncgenfunction(resolver),
        )

    return declare


def about(description: str, **options: Any) -> Any:
    """A field that is its object's attribute."""
    return strawberry.field(description=description, **options)


def optional(attribute: str, returns: Any, description: str, *, name: str | None = None) -> Any:
    """A field that is null where the message's is unset or, for one without presence, empty."""

    def resolve(root: Any) -> Any:
        value = getattr(root, attribute)
        if root.DESCRIPTOR.fields_by_name[attribute].has_presence:
            return value if root.HasField(attribute) else None
        return value or None

    return strawberry.field(resolve, name=name, graphql_type=returns | None, description=description)


def enum(values: EnumDescriptor, description: str, *, name: str | None = None) -> Any:
    """A protobuf enum without its prefix and its zero. Annotate the result as `Any` to use it as a type.

    A value's description is its comment in the contract.
    """
    members = {member.upper(): number for number, member in enum_names(values).items() if number}
    make: Any = IntEnum
    made = strawberry.enum(make(name or values.name, members), description=description)
    # `strawberry.enum_value` does not fit an IntEnum, whose members protobuf takes as they are.
    for value in made.__strawberry_definition__.values:
        value.description = ENUM_VALUES.get(values.values_by_number[value.value].name)
    return made


@strawberry.type(description="Where a list goes on.")
class PageInfo:
    has_next_page: bool = about("False on the last page.")
    end_cursor: str | None = strawberry.field(description="Pass it as `after` for the next page.")


@strawberry.type(description="One page of a list.")
class Connection(Generic[T]):
    nodes: list[T]
    page_info: PageInfo


def connection(nodes: Sequence[Any], next_cursor: str) -> Connection[Any]:
    more = PageInfo(has_next_page=bool(next_cursor), end_cursor=next_cursor or None)
    return Connection(nodes=list(nodes), page_info=more)


def page(first: int, after: str | None) -> Page:
    if not 1 <= first <= MAX_PAGE:
        raise Refusal(ERROR_CODE_INVALID, f"Ask for 1 to {MAX_PAGE} items a page.")
    return Page(size=first, after=after or "")
