"""Creating a project's repository."""

from tallyworks.core.errors import Refusal
from tallyworks.core.names import KEPT, new_id
from tallyworks.execution.git.origins import table
from tallyworks.execution.repositories import plans, records, steps
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest, Project, UpdateProjectRequest
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, Scope


async def ensure(services: Services, scope: Scope) -> Project:
    """The project, with a kept repository if it had none. It can be repeated, also at the same time."""
    project = await services.backlog.GetProject(GetProjectRequest(scope=scope))
    if project.repository:
        return project
    repository = await create(services, pb.CreateRepositoryRequest(scope=scope))
    for step in repository.steps:
        if step.state == pb.REPOSITORY_STEP_STATE_FAILED:
            raise Refusal(ERROR_CODE_REPOSITORY, f"The repository could not be made. {step.error}")
    return await services.backlog.GetProject(GetProjectRequest(scope=scope))


async def create(services: Services, request: pb.CreateRepositoryRequest) -> pb.Repository:
    scope, location = request.scope, KEPT
    project = await services.backlog.GetProject(GetProjectRequest(scope=scope))
    if project.repository not in ("", location):
        raise records.conflict(f"The project already works on {project.repository}.")
    branching = request.branching or pb.BRANCHING_TRUNK
    repository = pb.Repository(
        project_id=project.id,
        location=location,
        host=pb.HOST_KIND_KEPT,
        provenance=pb.REPOSITORY_PROVENANCE_CREATED,
        state=pb.REPOSITORY_STATE_UNFINISHED,
        branching=branching,
        steps=plans.for_creating(pb.HOST_KIND_KEPT, branching),
        plan_id=new_id(),
    )
    async with services.db.transaction() as tx:
        if await table.add(tx, repository):
            await records.note(tx, repository, pb.REPOSITORY_EVENT_KIND_CREATION_ASKED, scope.actor)
    repository = await steps.run(services, scope, location)
    if repository.state == pb.REPOSITORY_STATE_READY:
        await services.backlog.UpdateProject(UpdateProjectRequest(scope=scope, created_repository=location))
    return repository
