"""Search over what a project has written down."""

from typing import Annotated, Any

import strawberry
from strawberry import argument

from tallyworks.core.errors import invalid
from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import search_pb2 as pb

SourceKind: Any = enum(pb.SourceKind, "Where a passage comes from.")
SearchMode: Any = enum(pb.SearchMode, "How a search compares.")
MAX_RESULTS = 50
# A project's first search reads all of its documents.
TIMEOUT_S = 110


@strawberry.type(description="One passage, with its source.")
class SearchResult:
    id: strawberry.ID
    kind: SourceKind = about("What its source is.")
    source: str = about("A file's path, a record's key such as `R3`, or a chat's id.")
    position: int = about("Its first line in a file, or its event's number in a chat.")
    heading: str = about("The source's title, and the headings above the passage.")
    text: str = about("At most 1,000 characters.")
    helpful: int = about("Votes for this passage, in any search. They do not change the order.")
    unhelpful: int = about("Votes against it.")


@strawberry.type(description="The answer to one search.")
class Search:
    id: strawberry.ID
    results: list[SearchResult] = about("The best first.")
    degraded: list[str] = about("Each way in which it fell short, such as having no embedding model.")


@query(Search, InProject(VIEWER))
async def search(
    gateway: Gateway,
    scope: ProjectScope,
    text: Annotated[str, argument("A question or some words, of at most 1,000 characters.")],
    limit: Annotated[int, argument(f"How many results, at most {MAX_RESULTS}.")] = 10,
    mode: Annotated[SearchMode | None, argument("The default is both.")] = None,
) -> pb.SearchAnswer:
    """Searches the docs, decision records, rules and chats. Embeddings are charged to the project."""
    if not 1 <= limit <= MAX_RESULTS:
        raise invalid(f"Ask for 1 to {MAX_RESULTS} results.")
    request = pb.SearchRequest(scope=scope, text=text, limit=limit, mode=mode or pb.SEARCH_MODE_BOTH)
    return await gateway.search.Search(request, timeout=TIMEOUT_S)


@mutation(bool, InProject(DEVELOPER))
async def rate_result(
    gateway: Gateway,
    scope: ProjectScope,
    id: strawberry.ID,
    helpful: Annotated[bool, argument("Whether it answered the question.")],
) -> bool:
    """Votes on a search's result. Your second vote on it replaces the first."""
    await gateway.index.RateResult(pb.RateResultRequest(scope=scope, result_id=id, helpful=helpful))
    return True
