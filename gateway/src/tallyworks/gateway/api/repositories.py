"""A project's repository: creating or adopting it."""

from typing import Any

import strawberry

from tallyworks.gateway.access import MAINTAINER, InProject
from tallyworks.gateway.api.fields import Info, about, enum, field, optional
from tallyworks.gateway.api.pull_requests import GIT_TIMEOUT_S
from tallyworks.v1 import repositories_pb2 as pb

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


@strawberry.type(description="The git repository that a project works on.")
class Repository:
    location: str = about("A path, a URL, or `kept`.")
    host: HostKind = about("Where it lives.")
    provenance: RepositoryProvenance = about("Whether it was created or adopted.")
    state: RepositoryState = about("Whether anything is left to decide or to do.")
    branching: Branching = about("The policy in effect.")
    steps: list[RepositoryStep] = about("What sets it up, in order.")


@field(Repository, InProject(MAINTAINER))
async def create_repository(
    info: Info, project_id: strawberry.ID, branching: Branching | None = None
) -> pb.Repository:
    """Makes a repository that the platform keeps, for a project that has none. Asking again goes on."""
    request = pb.CreateRepositoryRequest(
        scope=info.context.scope(project_id), branching=branching or pb.BRANCHING_TRUNK
    )
    return await info.context.gateway.repositories.CreateRepository(request, timeout=GIT_TIMEOUT_S)


MUTATIONS = [create_repository]
