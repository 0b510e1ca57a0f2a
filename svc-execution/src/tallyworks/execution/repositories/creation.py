"""Creating a project's repository."""

from tallyworks.core.errors import Refusal, conflict, invalid
from tallyworks.core.names import KEPT, new_id
from tallyworks.execution.git.origins import at, table
from tallyworks.execution.repositories import records, steps
from tallyworks.execution.repositories.plans import Goal
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import Project, UpdateProjectRequest
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, Scope


async def ensure(services: Services, scope: Scope) -> Project:
    """The project, with a kept repository if it had none. It can be repeated, also at the same time."""
    project = await services.project(scope)
    if project.repository:
        return project
    # One that a person began on a host is not replaced by a kept one.
    begun = await records.current(services, scope)
    if begun:
        repository = await steps.run(services, scope, begun.location) if begun.plan_id else begun
    else:
        repository = await create(services, pb.CreateRepositoryRequest(scope=scope))
    for step in repository.steps:
        if step.state == pb.REPOSITORY_STEP_STATE_FAILED:
            message = f"The repository is not ready. {step.error} `tallyworks repo resume` goes on."
            raise Refusal(ERROR_CODE_REPOSITORY, message)
    return await services.project(scope)


def never_made(repository: pb.Repository) -> bool:
    """Its creation was asked for, and went no further. So it may yet be asked for otherwise, or adopted."""
    return any(
        step.kind == pb.REPOSITORY_STEP_KIND_CREATE and step.state == pb.REPOSITORY_STEP_STATE_FAILED
        for step in repository.steps
    )


async def create(services: Services, request: pb.CreateRepositoryRequest) -> pb.Repository:
    scope, location = request.scope, request.url or KEPT
    if not request.url and (
        request.host not in (pb.HOST_KIND_UNSPECIFIED, pb.HOST_KIND_KEPT) or request.public
    ):
        raise invalid("Give the URL that the repository should have on its host.")
    project = await services.project(scope)
    if project.repository not in ("", location):
        raise conflict(f"The project already works on {project.repository}.")
    known = await table.find(services.db, at(project.id, location))
    if (known.provenance != pb.REPOSITORY_PROVENANCE_CREATED) if known else project.repository:
        raise conflict("That repository was adopted. `tallyworks repo adopt` shows what it lacks.")
    if not known or never_made(known):
        await _begin(services, request, location)
    repository = await steps.run(services, scope, location)
    if repository.state == pb.REPOSITORY_STATE_READY:
        await services.backlog.UpdateProject(UpdateProjectRequest(scope=scope, created_repository=location))
    return repository


async def _begin(services: Services, request: pb.CreateRepositoryRequest, location: str) -> None:
    scope, kind = request.scope, request.host or services.origins.kind_of(location)
    if location != KEPT and await (await services.origins.api(scope, location, kind)).exists():
        raise steps.exists_already(location)
    branching = request.branching or pb.BRANCHING_TRUNK
    repository = pb.Repository(
        project_id=scope.project_id,
        location=location,
        host=kind,
        provenance=pb.REPOSITORY_PROVENANCE_CREATED,
        state=pb.REPOSITORY_STATE_UNFINISHED,
        branching=branching,
        planned_branching=branching,
        steps=Goal(kind, branching).creating(),
        plan_id=new_id(),
        public=request.public,
    )
    async with services.db.transaction() as tx:
        added = await table.add(tx, repository)
        if added or never_made(await table.get(tx, at(scope.project_id, location), lock=True)):
            await records.note(
                tx, repository, pb.REPOSITORY_EVENT_KIND_CREATION_ASKED, scope.actor, repository.steps
            )
