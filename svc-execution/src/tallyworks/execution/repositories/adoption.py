"""Adopting a repository that exists: a plan of what it lacks, and a person's decision on that."""

from tallyworks.core.errors import conflict, invalid
from tallyworks.core.names import git_host, new_id
from tallyworks.execution.git.origins import at, table
from tallyworks.execution.hosts import WITH_API
from tallyworks.execution.repositories import records, steps
from tallyworks.execution.repositories.creation import never_made
from tallyworks.execution.repositories.plans import Goal
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.common_pb2 import Scope


def _kind(known: pb.Repository, said: pb.HostKind.ValueType) -> pb.HostKind.ValueType:
    if said in (pb.HOST_KIND_UNSPECIFIED, known.host):
        return known.host
    if not git_host(known.location) or said not in (*WITH_API, pb.HOST_KIND_PLAIN):
        raise invalid("A host is GitHub, GitLab or plain, and needs an http or https URL.")
    return said


async def _survey(services: Services, scope: Scope, planned: pb.Repository) -> None:
    """Fills in its steps and notes. It only reads."""
    mirror = services.origins.mirror(scope, planned.location)
    trunk = await mirror.head_branch()
    if not trunk:
        raise conflict("The repository's HEAD is detached. Switch to its main branch, then adopt it.")
    goal = Goal(planned.host, planned.planned_branching, trunk)
    if trunk in goal.lasting[1:]:
        raise conflict(f"Its default branch is {trunk}, where the staged policy needs the released one.")
    unprotected = None
    if host := await services.origins.host(scope, planned.location, planned.host):
        if not await host.exists():
            raise conflict(
                "The host's API does not show that repository to the token. Check the kind of host."
            )
        unprotected = [branch for branch in goal.lasting if not await host.is_protected(branch)]
    elif planned.host in WITH_API:
        remedy = f"tallyworks key set {git_host(planned.location)}"
        planned.notes.append(f"Without a token, nothing is protected and no pull request is opened: {remedy}")
    else:
        planned.notes.append("Only on GitHub and GitLab are branches protected, and pull requests opened.")
    paths = await mirror.paths(await mirror.fetch(trunk))
    planned.steps.extend(goal.adopting(planned.plan_id, paths, await mirror.branches(), unprotected))


async def plan(services: Services, request: pb.AdoptRepositoryRequest) -> pb.Repository:
    scope, location = request.scope, await services.location(request.scope)
    known = await services.origins.record(scope.project_id, location)
    if known.provenance == pb.REPOSITORY_PROVENANCE_CREATED and not never_made(known):
        raise conflict("The platform created that repository, so there is nothing to adopt.")
    in_effect = pb.BRANCHING_TRUNK if never_made(known) else known.branching
    planned = pb.Repository(
        project_id=scope.project_id,
        location=location,
        host=_kind(known, request.host),
        provenance=pb.REPOSITORY_PROVENANCE_ADOPTED,
        state=pb.REPOSITORY_STATE_PLANNED,
        branching=in_effect,
        planned_branching=request.branching or in_effect,
        plan_id=new_id(),
    )
    await _survey(services, scope, planned)
    async with services.db.transaction() as tx:
        if never_made(known):
            await table.delete(tx, at(scope.project_id, location))
        await records.note(tx, planned, pb.REPOSITORY_EVENT_KIND_PLANNED, scope.actor, planned.steps)
    return planned


async def decide(services: Services, request: pb.DecideAdoptionRequest) -> pb.Repository:
    """It counts once: the same decision again succeeds, and the other is refused."""
    scope, location = request.scope, await services.location(request.scope)
    async with services.db.transaction() as tx:
        stored = await table.find(tx, at(scope.project_id, location), lock=True)
        if not stored or stored.provenance != pb.REPOSITORY_PROVENANCE_ADOPTED or not stored.plan_id:
            raise conflict("There is no plan to decide on. `tallyworks repo adopt` draws one up.")
        if stored.plan_id != request.plan_id:
            raise conflict("That plan has been replaced. Look at the new one: tallyworks repo show")
        if stored.state == pb.REPOSITORY_STATE_PLANNED:
            shown, stored.approved = list(stored.steps), request.approve
            if request.approve:
                stored.state, kind = pb.REPOSITORY_STATE_UNFINISHED, pb.REPOSITORY_EVENT_KIND_APPROVED
            else:
                stored.state, kind = pb.REPOSITORY_STATE_READY, pb.REPOSITORY_EVENT_KIND_TAKEN_AS_IT_IS
                stored.planned_branching = stored.branching
                del stored.steps[:]
            await records.note(tx, stored, kind, scope.actor, shown)
        elif stored.approved != request.approve:
            raise conflict(
                "That plan has been decided the other way. `tallyworks repo adopt` draws up another."
            )
    return await steps.run(services, scope, location)


async def take_as_it_is(services: Services, scope: Scope, location: str) -> None:
    """For work on a repository about which nobody has decided."""
    repository = await services.origins.record(scope.project_id, location)
    if not repository.plan_id:
        async with services.db.transaction() as tx:
            if await table.add(tx, repository):
                await records.note(tx, repository, pb.REPOSITORY_EVENT_KIND_TAKEN_AS_IT_IS, scope.actor)
