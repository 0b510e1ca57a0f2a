"""Lists that come a page at a time."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

import strawberry
from strawberry import argument

from tallyworks.core.errors import invalid
from tallyworks.core.records import MAX_PAGE
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.resolvers import From
from tallyworks.v1.common_pb2 import Page

T = TypeVar("T")
C = TypeVar("C")


@strawberry.type(description="Where a list goes on.")
class PageInfo:
    has_next_page: bool = about("False on the last page.")
    end_cursor: str | None = about("Pass it as `after` for the next page.")


@strawberry.type(description="One page of a list.")
class Connection(Generic[T]):
    nodes: list[T]
    page_info: PageInfo


def connection(nodes: Sequence[Any], next_cursor: str) -> Connection[Any]:
    return Connection(
        nodes=list(nodes), page_info=PageInfo(has_next_page=bool(next_cursor), end_cursor=next_cursor)
    )


def connection_with(kind: Callable[..., C], nodes: Sequence[Any], next_cursor: str, **totals: object) -> C:
    """One that has further fields, which `totals` fill."""
    return kind(**vars(connection(nodes, next_cursor)), **totals)


def _page(
    first: Annotated[int, argument(f"The page's size, at most {MAX_PAGE}.")] = 50, after: str | None = None
) -> Page:
    if not 1 <= first <= MAX_PAGE:
        raise invalid(f"Ask for 1 to {MAX_PAGE} items a page.")
    return Page(size=first, after=after or "")


Paging = Annotated[Page, From(_page)]
