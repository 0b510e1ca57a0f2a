"""A project's repository: creating or adopting it, and importing its issues."""

from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.errors import Refusal
from tallyworks.gateway.access import DEVELOPER, MAINTAINER, VIEWER, InProject
from tallyworks.gateway.api.browsing import Branch
from tallyworks.gateway.api.fields import Connection, Info, about, connection, enum, field, optional, page
from tallyworks.gateway.api.pull_requests import GIT_TIMEOUT_S
from tallyworks.gateway.api.tickets import Import
from tallyworks.gateway.context import GIT_PATH
from tallyworks.v1 import browsing_pb2
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest, ImportTicketsResponse
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID

HostKind: Any = enum(
    pb.HostKind.DESCRIPTOR, "Where a repository lives. Of a PLAIN remote, only git is asked."
)
RepositoryProvenance: Any = enum(
    pb.RepositoryProvenance.DESCRIPTOR, "Whether the platform made a repository. It never changes."
)
Branching: Any = enum(
    pb.Branching.DESCRIPTOR, "TRUNK: work merges into the default branch. STAGED: into `dev`, before `qa`."
)
RepositoryState: Any = enum(
    pb.RepositoryState.DESCRIPTOR, "PLANNED waits for a decision. UNFINISHED has steps that have not passed."
)
StepKind: Any = enum(pb.RepositoryStepKind.DESCRIPTOR, "What a step does.")
StepState: Any = enum(pb.RepositoryStepState.DESCRIPTOR, "How far a step has come.")
EventKind: Any = enum(pb.RepositoryEventKind.DESCRIPTOR, "What an entry in a repository's history records.")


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
    error = optional("error", str, "Why it failed, also once that is acknowledged.")


async def _clone_url(root: Any, info: Info) -> str | None:
    if root.host != pb.HOST_KIND_KEPT:
        return None
    gateway = info.context.gateway
    project = await gateway.backlog.GetProject(GetProjectRequest(scope=info.context.scope(root.project_id)))
    name = project.folder.rpartition("-")[0] or "repository"
    return f"{gateway.http.url}{GIT_PATH}{project.id}/{name}.git"


@strawberry.type(description="The git repository that a project works on.")
class Repository:
    location: str = about("A path, a URL, or `kept`.")
    host: HostKind = about("Where it lives.")
    provenance: RepositoryProvenance = about("Whether it was created or adopted.")
    state: RepositoryState = about("Whether anything is left to decide or to do.")
    branching: Branching = about("The policy in effect.")
    planned_branching = optional("planned_branching", Branching, "The policy once its steps have passed.")
    plan_id = optional("plan_id", strawberry.ID, "Names these steps. `decideAdoption` takes it.")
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
    plan_id = optional("plan_id", strawberry.ID, "The plan that it concerns.")
    steps: list[RepositoryStep] = about("Those that it concerns, as they then stood, with their errors.")
    actor = strawberry.field(
        lambda root: f"user:{root.actor.id}", graphql_type=str, description="Who decided or asked: `user:ID`."
    )


@field(Repository | None, InProject(VIEWER))
async def repository(info: Info, project_id: strawberry.ID) -> pb.Repository | None:
    """The project's repository, or the one that is being made for it. Null if there is neither."""
    request = pb.BrowseRequest(scope=info.context.scope(project_id))
    found = await info.context.gateway.repositories.GetRepository(request)
    return found if found.location else None


@field(Connection[RepositoryEvent], InProject(VIEWER))
async def repository_history(
    info: Info, project_id: strawberry.ID, first: int = 50, after: str | None = None
) -> Connection[RepositoryEvent]:
    """Who decided what about the project's repositories, and how each step went. Oldest first."""
    request = pb.ListRepositoryEventsRequest(scope=info.context.scope(project_id), page=page(first, after))
    found = await info.context.gateway.repositories.ListRepositoryEvents(request)
    return connection(found.events, found.next_cursor)


@field(Repository, InProject(MAINTAINER))
async def create_repository(
    info: Info,
    project_id: strawberry.ID,
    branching: Branching | None = None,
    url: str = "",
    host: HostKind | None = None,
    public: bool = False,
) -> pb.Repository:
    """Makes a repository for a project that has none: a kept one, or one at `url` on GitHub or GitLab.

    A self-hosted one needs `host`. A step that fails is in the answer, and asking again goes on from it.
    """
    if url:
        await info.context.check_address(url)
    request = pb.CreateRepositoryRequest(
        scope=info.context.scope(project_id),
        branching=branching or pb.BRANCHING_TRUNK,
        url=url,
        host=host or pb.HOST_KIND_UNSPECIFIED,
        public=public,
    )
    return await info.context.gateway.repositories.CreateRepository(request, timeout=GIT_TIMEOUT_S)


@field(Repository, InProject(MAINTAINER))
async def adopt_repository(
    info: Info, project_id: strawberry.ID, branching: Branching | None = None, host: HostKind | None = None
) -> pb.Repository:
    """Draws up a plan of what the repository lacks, in place of any earlier one. It changes nothing."""
    request = pb.AdoptRepositoryRequest(
        scope=info.context.scope(project_id),
        branching=branching or pb.BRANCHING_UNSPECIFIED,
        host=host or pb.HOST_KIND_UNSPECIFIED,
    )
    return await info.context.gateway.repositories.AdoptRepository(request, timeout=GIT_TIMEOUT_S)


@field(Repository, InProject(MAINTAINER))
async def decide_adoption(
    info: Info, project_id: strawberry.ID, plan_id: strawberry.ID, approve: bool
) -> pb.Repository:
    """Runs the whole plan, or takes the repository as it is. CONFLICT if the plan has been replaced."""
    request = pb.DecideAdoptionRequest(scope=info.context.scope(project_id), plan_id=plan_id, approve=approve)
    return await info.context.gateway.repositories.DecideAdoption(request, timeout=GIT_TIMEOUT_S)


@field(Repository, InProject(MAINTAINER))
async def resume_repository(
    info: Info, project_id: strawberry.ID, acknowledge: bool = False
) -> pb.Repository:
    """Goes on with steps that stopped short. With `acknowledge`, without the protection that failed."""
    request = pb.ResumeRepositoryRequest(scope=info.context.scope(project_id), acknowledge=acknowledge)
    return await info.context.gateway.repositories.ResumeRepository(request, timeout=GIT_TIMEOUT_S)


@field(Branch, InProject(MAINTAINER))
async def promote_branch(
    info: Info, project_id: strawberry.ID, into: str, commit: str = ""
) -> browsing_pb2.Branch:
    """In a kept, staged repository, moves `qa` up to `dev`, or `main` up to `qa`.

    With `commit`, only if that is still the latest of the branch below.
    """
    scope, role = info.context.scope(project_id), info.context.role_in(project_id)
    request = pb.PromoteBranchRequest(scope=scope, role=role, into=into, commit=commit)
    return await info.context.gateway.repositories.PromoteBranch(request, timeout=GIT_TIMEOUT_S)


@field(Import, InProject(DEVELOPER))
async def import_issues(
    info: Info, project_id: strawberry.ID, numbers: list[int] | None = None, labels: list[str] | None = None
) -> ImportTicketsResponse:
    """Makes tickets, once each, of the host's issues: these, or the open ones with all these labels."""
    if numbers and labels:
        raise Refusal(ERROR_CODE_INVALID, "Give either numbers or labels.")
    request = pb.ImportIssuesRequest(scope=info.context.scope(project_id), numbers=numbers, labels=labels)
    return await info.context.gateway.repositories.ImportIssues(request, timeout=GIT_TIMEOUT_S)


QUERIES = [repository, repository_history]
MUTATIONS = [
    create_repository,
    adopt_repository,
    decide_adoption,
    resume_repository,
    promote_branch,
    import_issues,
]
