"""Runs a repository's steps. Each checks before it acts, so any of them can be repeated."""

import asyncio
from dataclasses import dataclass
from weakref import WeakValueDictionary

from tallyworks.core.errors import Refusal
from tallyworks.execution.git.kept import Kept
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.origins import at, table
from tallyworks.execution.repositories import plans, records
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import UpdateProjectRequest
from tallyworks.v1.common_pb2 import Scope

PASSED = (pb.REPOSITORY_STEP_STATE_DONE, pb.REPOSITORY_STEP_STATE_ACKNOWLEDGED)
MESSAGE = "Add the pull request template and the branching policy"

_running: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Site:
    """What steps act on."""

    mirror: Mirror
    host: Kept

    async def has(self, step: pb.RepositoryStep) -> bool:
        match step.kind:
            case pb.REPOSITORY_STEP_KIND_CREATE:
                return await self.host.exists()
            case pb.REPOSITORY_STEP_KIND_PROTECTION:
                return await self.host.is_protected(step.branch)
        return bool(await self.mirror.fetch(step.branch))

    async def act(self, step: pb.RepositoryStep) -> None:
        match step.kind:
            case pb.REPOSITORY_STEP_KIND_CREATE:
                await self.host.create(plans.TRUNK)
            case pb.REPOSITORY_STEP_KIND_PROTECTION:
                await self.host.protect(step.branch)
            case _:
                await self._make_branch(step)

    async def _make_branch(self, step: pb.RepositoryStep) -> None:
        commit = await self.mirror.fetch(step.base) if step.base else ""
        if step.base and not commit:
            raise records.conflict(f"The branch {step.base} is no longer in the repository.")
        if step.files:
            tree = await self.mirror.with_files(commit, {each.path: each.text for each in step.files})
            commit = await self.mirror.commit(tree, [commit] if commit else [], MESSAGE)
        await self.mirror.push(commit, step.branch)

    async def settle(self, step: pb.RepositoryStep) -> None:
        if await self.has(step):
            return
        try:
            await self.act(step)
        except Refusal:
            # Another process may have been quicker, or only the answer was lost.
            if not await self.has(step):
                raise


async def run(services: Services, scope: Scope, location: str) -> pb.Repository:
    """Goes on from the first step that has not passed, and stops at one that fails."""
    where = at(scope.project_id, location)
    site = Site(services.origins.mirror(scope, location), Kept(services.origins.kept(scope.project_id)))
    async with _running.setdefault(scope.project_id, asyncio.Lock()):
        repository = await table.get(services.db, where)
        if repository.state != pb.REPOSITORY_STATE_UNFINISHED:
            return repository
        for place, step in enumerate(repository.steps):
            if step.state in PASSED:
                continue
            try:
                await site.settle(step)
                step.state, step.error = pb.REPOSITORY_STEP_STATE_DONE, ""
            except Refusal as refusal:
                step.state, step.error = pb.REPOSITORY_STEP_STATE_FAILED, refusal.message
            stored = await _record(services, scope, repository, place)
            if step.error or stored.plan_id != repository.plan_id:
                return stored
        await services.backlog.UpdateProject(UpdateProjectRequest(scope=scope, created_repository=location))
        repository.state = pb.REPOSITORY_STATE_READY
        await table.save(services.db, repository)
        return repository


async def _record(services: Services, scope: Scope, seen: pb.Repository, place: int) -> pb.Repository:
    step = seen.steps[place]
    kind = pb.REPOSITORY_EVENT_KIND_STEP_FAILED if step.error else pb.REPOSITORY_EVENT_KIND_STEP_DONE
    async with services.db.transaction() as tx:
        stored = await table.get(tx, at(seen.project_id, seen.location), lock=True)
        if stored.plan_id == seen.plan_id and stored.steps[place].state not in PASSED:
            stored.steps[place].CopyFrom(step)
            await table.save(tx, stored)
            await records.note(tx, stored, kind, scope.actor, [step])
    return stored
