"""Moves work up a kept repository's staged branches, since nobody can push to those."""

from itertools import pairwise

from tallyworks.core.errors import conflict, invalid
from tallyworks.core.names import KEPT
from tallyworks.execution.actions import approvals
from tallyworks.execution.git.origins import DEVELOPMENT
from tallyworks.execution.git.process import TRUNK
from tallyworks.execution.repositories import records
from tallyworks.execution.repositories.plans import STAGING
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.actions_pb2 import BranchChange, Proposal
from tallyworks.v1.browsing_pb2 import Branch

SOURCES = {target: source for source, target in pairwise((DEVELOPMENT, STAGING, TRUNK))}


async def promote(services: Services, request: pb.PromoteBranchRequest) -> Branch:
    scope, target = request.scope, request.into
    repository = await services.origins.record(scope.project_id, await services.location(scope))
    if (repository.location, repository.branching) != (KEPT, pb.BRANCHING_STAGED):
        raise conflict("That is for a kept repository with staged branches. Merge with git, or on the host.")
    if target not in SOURCES:
        raise invalid(f"Work is promoted into {' or '.join(SOURCES)}.")
    source, mirror = SOURCES[target], services.origins.mirror(scope, KEPT)
    commit = await mirror.fetch(source)
    if not commit.startswith(request.commit):
        raise conflict(f"{source} has a newer commit than the one you gave. Look at it again.")

    proposal = Proposal(merge=BranchChange(branch=source, commit=commit, target=target))
    await approvals.unless_denied(services, scope, proposal, request.role)
    if await mirror.fetch(target) != commit:
        step = pb.RepositoryStep(
            kind=pb.REPOSITORY_STEP_KIND_BRANCH,
            state=pb.REPOSITORY_STEP_STATE_DONE,
            description=f"Move {target} up to {commit[:12]} of {source}",
        )
        # Only this moves these branches, so it is always a fast-forward.
        await mirror.push(commit, target)
        async with services.db.transaction() as tx:
            await records.note(tx, repository, pb.REPOSITORY_EVENT_KIND_PROMOTED, scope.actor, [step])
    return Branch(name=target, commit=commit)
