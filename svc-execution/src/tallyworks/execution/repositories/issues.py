"""A host's issues become tickets."""

import json

from tallyworks.core.errors import Refusal
from tallyworks.execution.hosts.base import Host, Issue
from tallyworks.execution.services import Services
from tallyworks.v1.backlog_pb2 import ImportTicketsRequest, ImportTicketsResponse, TicketFile
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND
from tallyworks.v1.repositories_pb2 import ImportIssuesRequest

# A ticket's description may have 64 KiB.
MAX_BODY_BYTES = 60_000


async def _numbered(host: Host, number: int) -> Issue:
    if issue := await host.issue(number):
        return issue
    raise Refusal(ERROR_CODE_NOT_FOUND, f"The repository has no issue #{number}.")


def _row(host: Host, issue: Issue) -> dict[str, object]:
    body = issue.body.encode(errors="replace")[:MAX_BODY_BYTES].decode(errors="ignore")
    return {
        "number": issue.number,
        "title": issue.title,
        "description": f"{body}\n\n{host.issue_pages}{issue.number}",
        "state": "open" if issue.is_open else "closed",
    }


async def take_in(services: Services, request: ImportIssuesRequest) -> ImportTicketsResponse:
    """They go in as the host's own export would, so they get the same keys and dependencies."""
    host = await services.origins.api(request.scope, await services.location(request.scope))
    if request.numbers:
        found = [await _numbered(host, number) for number in request.numbers]
    else:
        found = await host.issues(request.labels)
    if not found:
        return ImportTicketsResponse()
    content = json.dumps([_row(host, issue) for issue in found], ensure_ascii=False).encode(errors="replace")
    file = TicketFile(content=content, filename="issues.json")
    imported = await services.backlog.ImportTickets(ImportTicketsRequest(scope=request.scope, file=file))
    imported.notes.extend(
        f"#{issue.number} is long. Its first {MAX_BODY_BYTES:,} bytes were taken."
        for issue in found
        if len(issue.body.encode(errors="replace")) > MAX_BODY_BYTES
    )
    return imported
