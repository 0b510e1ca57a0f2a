"""Moves work up a kept repository's staged branches, since nobody can push to those."""

from itertools import pairwise

from tallyworks.core.errors import Refusal
from tallyworks.core.names import KEPT
from tallyworks.execution import policy
from tallyworks.execution.git.origins import DEVELOPMENT
from tallyworks.execution.git.process import TRUNK
from tallyworks.execution.repositories import records
from tallyworks.execution.repositories.plans import STAGING
from tallyworks.execution.repositories.records import conflict
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_DENY, BranchChange, Proposal
from tallyworks.v1.browsing_pb2 import Branch
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN, ERROR_CODE_INVALID

SOURCES = {target: source for source, target in pairwise((DEVELOPMENT, STAGING, TRUNK))}


async def promote(services: Services, request: pb.PromoteBranchRequest) -> Branch:
    scope, target = request.scope, request.into
    repository = await services.origins.record(scope.project_id, await records.location_of(services, scope))
    if (repository.location, repository.branching) != (KEPT, pb.BRANCHING_STAGED):
        raise conflict("That is for a kept repository with staged branches. Merge with git, or on the host.")
    if target not in SOURCES:
        raise Refusal(ERROR_CODE_INVALID, f"Work is promoted into {' or '.join(SOURCES)}.")
    source, mirror = SOURCES[target], services.origins.mirror(scope, KEPT)
    commit = await mirror.fetch(source)
    if not commit.startswith(request.commit):
        raise conflict(f"{source} has a newer commit than the one you gave. Look at it again.")

    proposal = Proposal(merge=BranchChange(branch=source, commit=commit, target=target))
    rules = (await services.work_settings.get(scope.project_id)).policy
    decision = policy.decide(proposal, rules, role=request.role, network=False)
    if decision.ruling == RULING_DENY:
        raise Refusal(ERROR_CODE_FORBIDDEN, decision.reason)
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
