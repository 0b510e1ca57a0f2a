"""A project's repository: creating or adopting it, and importing its issues."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import invalid
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, InProject
from tallyworks.gateway.api.browsing import Branch
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.provenance import named
from tallyworks.gateway.api.pull_requests import GIT_TIMEOUT_S
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectRole, ProjectScope
from tallyworks.gateway.api.tickets import Import
from tallyworks.gateway.context import GIT_PATH, Context, Gateway
from tallyworks.v1 import browsing_pb2
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest, ImportTicketsResponse

HostKind: Any = enum(pb.HostKind, "Where a repository lives. Of a PLAIN remote, only git is asked.")
RepositoryProvenance: Any = enum(
    pb.RepositoryProvenance, "Whether the platform made a repository. It never changes."
)
Branching: Any = enum(
    pb.Branching, "TRUNK: work merges into the default branch. STAGED: into `dev`, before `qa`."
)
RepositoryState: Any = enum(
    pb.RepositoryState, "PLANNED waits for a decision. UNFINISHED has steps that have not passed."
)
StepKind: Any = enum(pb.RepositoryStepKind, "What a step does.")
StepState: Any = enum(pb.RepositoryStepState, "How far a step has come.")
EventKind: Any = enum(pb.RepositoryEventKind, "What an entry in a repository's history records.")


@strawberry.type(description="A file that a step adds.")
class PlannedFile:
    path: str = about("From the repository's root.")
    text: str = about("All of its content.")


@strawberry.type(description="One step of setting a repository up. It checks before it acts.")
class RepositoryStep:
    kind: StepKind = about("What it does.")
    state: StepState = about("How far it has come.")
    description: str = about("What it does, in a line.")
    files: list[PlannedFile] = about("The files that it adds.")
    error: str | None = about("Why it failed, also once that is acknowledged.")


async def _clone_url(root: Any, info: strawberry.Info[Context, None]) -> str | None:
    if root.host != pb.HOST_KIND_KEPT:
        return None
    context = info.context
    project = await context.gateway.backlog.GetProject(
        GetProjectRequest(scope=context.scope(root.project_id))
    )
    name = project.folder.rpartition("-")[0] or "repository"
    return f"{context.gateway.http.url}{GIT_PATH}{project.id}/{name}.git"


@strawberry.type(description="The git repository that a project works on.")
class Repository:
    location: str = about("A path, a URL, or `kept`.")
    host: HostKind = about("Where it lives.")
    provenance: RepositoryProvenance = about("Whether it was created or adopted.")
    state: RepositoryState = about("Whether anything is left to decide or to do.")
    branching: Branching = about("The policy in effect.")
    planned_branching: Branching | None = about("The policy once its steps have passed.")
    plan_id: strawberry.ID | None = about("Names these steps. `decideAdoption` takes it.")
    steps: list[RepositoryStep] = about("What sets it up, in order.")
    notes: list[str] = about("What the plan leaves out, and why.")
    clone_url = strawberry.field(
        _clone_url, description="For a kept one: where members clone it, with a token as the password."
    )


@strawberry.type(description="Something that was decided about a project's repository, or done to it.")
class RepositoryEvent:
    id: strawberry.ID
    kind: EventKind = about("What happened.")
    at: Timestamp = about("When.")
    location: str = about("The repository that it concerns.")
    plan_id: strawberry.ID | None = about("The plan that it concerns.")
    steps: list[RepositoryStep] = about("Those that it concerns, as they then stood, with their errors.")
    actor = strawberry.field(
        lambda root: named(root.actor), graphql_type=str, description="Who decided or asked: `user:ID`."
    )


@query(Repository | None, InProject(VIEWER))
async def repository(gateway: Gateway, scope: ProjectScope) -> pb.Repository | None:
    """The project's repository, or the one that is being made for it. Null if there is neither."""
    found = await gateway.repositories.GetRepository(pb.BrowseRequest(scope=scope))
    return found if found.location else None


@query(Connection[RepositoryEvent], InProject(VIEWER))
async def repository_history(
    gateway: Gateway, scope: ProjectScope, page: Paging
) -> Connection[RepositoryEvent]:
    """Who decided what about the project's repositories, and how each step went. Oldest first."""
    request = pb.ListRepositoryEventsRequest(scope=scope, page=page)
    found = await gateway.repositories.ListRepositoryEvents(request)
    return connection(found.events, found.next_cursor)


@mutation(Repository, InProject(MAINTAINER))
async def create_repository(
    context: Context,
    scope: ProjectScope,
    branching: Branching | None = None,
    url: str = "",
    host: HostKind | None = None,
    public: bool = False,
) -> pb.Repository:
    """Makes a repository for a project that has none: a kept one, or one at `url` on GitHub or GitLab.

    A self-hosted one needs `host`. A step that fails is in the answer, and asking again goes on from it.
    """
    if url:
        await context.check_address(url)
    request = pb.CreateRepositoryRequest(
        scope=scope,
        branching=branching or pb.BRANCHING_TRUNK,
        url=url,
        host=host or pb.HOST_KIND_UNSPECIFIED,
        public=public,
    )
    return await context.gateway.repositories.CreateRepository(request, timeout=GIT_TIMEOUT_S)


@mutation(Repository, InProject(MAINTAINER))
async def adopt_repository(
    gateway: Gateway, scope: ProjectScope, branching: Branching | None = None, host: HostKind | None = None
) -> pb.Repository:
    """Draws up a plan of what the repository lacks, in place of any earlier one. It changes nothing."""
    request = pb.AdoptRepositoryRequest(
        scope=scope, branching=branching or pb.BRANCHING_UNSPECIFIED, host=host or pb.HOST_KIND_UNSPECIFIED
    )
    return await gateway.repositories.AdoptRepository(request, timeout=GIT_TIMEOUT_S)


@mutation(Repository, InProject(MAINTAINER))
async def decide_adoption(
    gateway: Gateway, scope: ProjectScope, plan_id: strawberry.ID, approve: bool
) -> pb.Repository:
    """Runs the whole plan, or takes the repository as it is. CONFLICT if the plan has been replaced."""
    request = pb.DecideAdoptionRequest(scope=scope, plan_id=plan_id, approve=approve)
    return await gateway.repositories.DecideAdoption(request, timeout=GIT_TIMEOUT_S)


@mutation(Repository, InProject(MAINTAINER))
async def resume_repository(
    gateway: Gateway, scope: ProjectScope, acknowledge: bool = False
) -> pb.Repository:
    """Goes on with steps that stopped short. With `acknowledge`, without the protection that failed."""
    request = pb.ResumeRepositoryRequest(scope=scope, acknowledge=acknowledge)
    return await gateway.repositories.ResumeRepository(request, timeout=GIT_TIMEOUT_S)


@mutation(Branch, InProject(MAINTAINER))
async def promote_branch(
    gateway: Gateway, scope: ProjectScope, role: ProjectRole, into: str, commit: str = ""
) -> browsing_pb2.Branch:
    """In a kept, staged repository, moves `qa` up to `dev`, or `main` up to `qa`.

    With `commit`, only if that is still the latest of the branch below.
    """
    request = pb.PromoteBranchRequest(scope=scope, role=role, into=into, commit=commit)
    return await gateway.repositories.PromoteBranch(request, timeout=GIT_TIMEOUT_S)


@mutation(Import, InProject(DEVELOPER))
async def import_issues(
    gateway: Gateway, scope: ProjectScope, numbers: list[int] | None = None, labels: list[str] | None = None
) -> ImportTicketsResponse:
    """Makes tickets, once each, of the host's issues: these, or the open ones with all these labels."""
    if numbers and labels:
        raise invalid("Give either numbers or labels.")
    request = pb.ImportIssuesRequest(scope=scope, numbers=numbers, labels=labels)
    return await gateway.repositories.ImportIssues(request, timeout=GIT_TIMEOUT_S)
