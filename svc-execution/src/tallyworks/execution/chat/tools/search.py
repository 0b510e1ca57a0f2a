"""The same search that people use."""

from typing import Annotated

from pydantic import Field

from tallyworks.execution import search
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.text import paragraphs
from tallyworks.execution.tools.base import Tool, Words
from tallyworks.v1 import search_pb2 as pb
from tallyworks.v1.log_pb2 import ToolReturned

RESULTS = 5


def _cited(result: pb.SearchResult) -> str:
    if result.kind == pb.SOURCE_KIND_CHAT:
        return f"chat {result.source[-8:]}, message {result.position}"
    return result.source if result.kind == pb.SOURCE_KIND_RECORD else f"{result.source}:{result.position}"


class SearchProject(Tool):
    """Search the project's docs, decision records, rules and earlier chats for a `question`, by its words and
    its meaning. It does not search code."""

    name = "search"

    question: Annotated[Words, Field(max_length=1000)]

    async def run(self, desk: Desk) -> ToolReturned:
        request = pb.SearchRequest(scope=desk.scope, text=self.question, limit=RESULTS)
        answer = await search.search(desk.services, request)
        found = [
            f"[{_cited(each)}] {each.heading} (result {each.id})\n{each.text}" for each in answer.results
        ]
        return ToolReturned(text=paragraphs(*found or ["Nothing was found."], *answer.degraded))


class RateResult(Tool):
    """Say whether a search's `result`, given by its id, was `helpful`."""

    name = "rate_result"

    result: Annotated[Words, Field(max_length=100)]
    helpful: bool

    async def run(self, desk: Desk) -> ToolReturned:
        await desk.services.index.RateResult(
            pb.RateResultRequest(scope=desk.scope, result_id=self.result, helpful=self.helpful)
        )
        return ToolReturned(text="Noted.")
