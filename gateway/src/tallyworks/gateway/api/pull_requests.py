"""Pull requests, and merging them."""

from typing import Any

import strawberry

from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import MAINTAINER, VIEWER, InProject
from tallyworks.gateway.api.fields import Connection, Info, about, connection, enum, field, optional, page
from tallyworks.gateway.api.runs import ChangeSize
from tallyworks.gateway.api.tickets import ticket_scope
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND
from tallyworks.v1.repositories_pb2 import BrowseRequest

# Both may fetch from a remote, and a merge pushes to it.
GIT_TIMEOUT_S = 110

PullRequestState: Any = enum(pb.PullRequestState.DESCRIPTOR, "CLOSED is on its host, without a merge.")


@strawberry.type(description="A ticket's branch, offered for merging.")
class PullRequest:
    task_id: strawberry.ID = about("Its ticket, which has no other pull request.", name="ticketId")
    state: PullRequestState = about("Whether it has been merged.")
    title: str = about("Its ticket's title.")
    summary: str = about("The developer's own words.")
    branch: str = about("The branch that holds the work.")
    commit: str = about("The commit on offer. Give it to `merge` to merge no other.")
    session_id: strawberry.ID = about("The run that offered that commit.", name="runId")
    url = optional("url", str, "Its page on GitHub or GitLab. Null if only the platform keeps it.")
    host_trouble = optional("host_trouble", str, "Why the last look at its host failed, if it did.")
    target = optional("target", str, "Null if its run started from a detached HEAD.")
    change: ChangeSize = about("Its size against its base.")
    gated: bool = about("Whether the commit has passed every gate but the merge.")
    conflicts: list[str] = about("The files in which it conflicts with its target.")


@field(Connection[PullRequest], InProject(VIEWER))
async def pull_requests(
    info: Info, project_id: strawberry.ID, first: int = 50, after: str | None = None
) -> Connection[PullRequest]:
    """A project's pull requests, oldest first.

    Asking runs git for each open one, to find its conflicts and to notice a merge that was made by hand.
    """
    request = pb.ListPullRequestsRequest(scope=info.context.scope(project_id), page=page(first, after))
    found = await info.context.gateway.execution.ListPullRequests(request, timeout=GIT_TIMEOUT_S)
    return connection(found.pull_requests, found.next_cursor)


@field(PullRequest | None, InProject(VIEWER))
async def pull_request(info: Info, project_id: strawberry.ID, ticket: str) -> pb.PullRequest | None:
    """A ticket's pull request, as it stands now. Null until it has one."""
    request = BrowseRequest(scope=await ticket_scope(info, project_id, ticket))
    try:
        return await info.context.gateway.repositories.GetPullRequest(request, timeout=GIT_TIMEOUT_S)
    except Refusal as refusal:
        if refusal.code != ERROR_CODE_NOT_FOUND:
            raise
        return None


@field(PullRequest, InProject(MAINTAINER))
async def merge(info: Info, project_id: strawberry.ID, ticket: str, commit: str = "") -> pb.PullRequest:
    """Merges a ticket's gated commit, once. With `commit`, only if that is still the pull request's."""
    scope = await ticket_scope(info, project_id, ticket)
    request = pb.MergePullRequestRequest(scope=scope, role=info.context.role_in(project_id), commit=commit)
    return await info.context.gateway.execution.MergePullRequest(request, timeout=GIT_TIMEOUT_S)


QUERIES = [pull_request, pull_requests]
MUTATIONS = [merge]
