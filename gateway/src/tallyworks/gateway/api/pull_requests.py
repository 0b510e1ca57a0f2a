"""Pull requests, and merging them."""

from typing import Any

import strawberry

from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import MAINTAINER, VIEWER, InProject
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.runs import ChangeSize
from tallyworks.gateway.api.scopes import ProjectRole, ProjectScope, TicketScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND
from tallyworks.v1.repositories_pb2 import BrowseRequest

# Both may fetch from a remote, and a merge pushes to it.
GIT_TIMEOUT_S = 110

PullRequestState: Any = enum(pb.PullRequestState, "CLOSED is on its host, without a merge.")


@strawberry.type(description="A ticket's branch, offered for merging.")
class PullRequest:
    ticket_id: strawberry.ID = about("Its ticket, which has no other pull request.")
    state: PullRequestState = about("Whether it has been merged.")
    title: str = about("Its ticket's title.")
    summary: str = about("The developer's own words.")
    branch: str = about("The branch that holds the work.")
    commit: str = about("The commit on offer. Give it to `merge` to merge no other.")
    run_id: strawberry.ID = about("The run that offered that commit.")
    url: str | None = about("Its page on GitHub or GitLab. Null if only the platform keeps it.")
    host_trouble: str | None = about("Why the last look at its host failed, if it did.")
    target: str | None = about("Null if its run started from a detached HEAD.")
    change: ChangeSize = about("Its size against its base.")
    gated: bool = about("Whether the commit has passed every gate but the merge.")
    conflicts: list[str] = about("The files in which it conflicts with its target.")


@query(Connection[PullRequest], InProject(VIEWER))
async def pull_requests(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[PullRequest]:
    """A project's pull requests, oldest first.

    Asking runs git for each open one, to find its conflicts and to notice a merge that was made by hand.
    """
    request = pb.ListPullRequestsRequest(scope=scope, page=page)
    found = await gateway.execution.ListPullRequests(request, timeout=GIT_TIMEOUT_S)
    return connection(found.pull_requests, found.next_cursor)


@query(PullRequest | None, InProject(VIEWER))
async def pull_request(gateway: Gateway, scope: TicketScope) -> pb.PullRequest | None:
    """A ticket's pull request, as it stands now. Null until it has one."""
    request = BrowseRequest(scope=scope)
    try:
        return await gateway.repositories.GetPullRequest(request, timeout=GIT_TIMEOUT_S)
    except Refusal as refusal:
        if refusal.code != ERROR_CODE_NOT_FOUND:
            raise
        return None


@mutation(PullRequest, InProject(MAINTAINER))
async def merge(gateway: Gateway, scope: TicketScope, role: ProjectRole, commit: str = "") -> pb.PullRequest:
    """Merges a ticket's gated commit, once. With `commit`, only if that is still the pull request's."""
    request = pb.MergePullRequestRequest(scope=scope, role=role, commit=commit)
    return await gateway.execution.MergePullRequest(request, timeout=GIT_TIMEOUT_S)
