"""Runs a repository's steps. Each checks before it acts, so any of them can be repeated."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from tallyworks.core.errors import Refusal, conflict
from tallyworks.execution.git.kept import Kept
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.origins import at, table
from tallyworks.execution.hosts.base import Host
from tallyworks.execution.repositories import records
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import UpdateProjectRequest
from tallyworks.v1.common_pb2 import Scope

PASSED = (pb.REPOSITORY_STEP_STATE_DONE, pb.REPOSITORY_STEP_STATE_ACKNOWLEDGED)
TITLE = "Add the pull request template and the branching policy"

_running: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def exists_already(location: str) -> Refusal:
    return conflict(f"{location} exists already. `tallyworks repo adopt` shows what it lacks.")


async def _unless(done: Callable[[], Awaitable[object]], act: Callable[[], Awaitable[object]]) -> None:
    if await done():
        return
    try:
        await act()
    except Refusal:
        # Another process may have been quicker, or only the answer was lost.
        if not await done():
            raise


@dataclass(frozen=True)
class _Site:
    services: Services
    scope: Scope
    repository: pb.Repository

    @property
    def _mirror(self) -> Mirror:
        return self.services.origins.mirror(self.scope, self.repository.location)

    async def _api(self) -> Host:
        return await self.services.origins.api(self.scope, self.repository.location)

    async def _holder(self) -> Kept | Host:
        is_kept = self.repository.host == pb.HOST_KIND_KEPT
        return self.services.origins.kept(self.scope.project_id) if is_kept else await self._api()

    async def settle(self, step: pb.RepositoryStep) -> None:
        match step.kind:
            case pb.REPOSITORY_STEP_KIND_CREATE:
                holder = await self._holder()
                await _unless(holder.exists, partial(holder.create, public=self.repository.public))
                # Someone may have made and filled it since this step first failed.
                if isinstance(holder, Host) and await self._mirror.branches():
                    raise exists_already(self.repository.location)
            case pb.REPOSITORY_STEP_KIND_PROTECTION:
                holder = await self._holder()
                for branch in step.branches:
                    await _unless(partial(holder.is_protected, branch), partial(holder.protect, branch))
            case pb.REPOSITORY_STEP_KIND_PULL_REQUEST:
                await (await self._api()).offer(step.branches[0], step.base, TITLE, "")
            case _:
                await _unless(partial(self._mirror.fetch, step.branches[0]), partial(self._make_branch, step))

    async def _make_branch(self, step: pb.RepositoryStep) -> None:
        mirror = self._mirror
        commit = await mirror.fetch(step.base) if step.base else ""
        if step.base and not commit:
            raise conflict(f"The branch {step.base} is no longer in the repository.")
        if step.files:
            tree = await mirror.with_files(commit, {each.path: each.text for each in step.files})
            commit = await mirror.commit(tree, [commit] if commit else [], TITLE)
        await mirror.push(commit, step.branches[0], new=True)


def _next(repository: pb.Repository) -> int | None:
    return next((place for place, step in enumerate(repository.steps) if step.state not in PASSED), None)


async def run(services: Services, scope: Scope, location: str) -> pb.Repository:
    """Goes on from the first step that has not passed, and stops at one that fails."""
    async with _running.setdefault(scope.project_id, asyncio.Lock()):
        repository = await table.get(services.db, at(scope.project_id, location))
        while repository.state == pb.REPOSITORY_STATE_UNFINISHED:
            if (place := _next(repository)) is None:
                return await _finish(services, scope, repository)
            error = ""
            try:
                await _Site(services, scope, repository).settle(repository.steps[place])
            except Refusal as refusal:
                error = refusal.message
            repository = await _record(services, scope, repository, place, error)
            if error and _next(repository) == place:
                break
        return repository


async def _record(
    services: Services, scope: Scope, seen: pb.Repository, place: int, error: str
) -> pb.Repository:
    async with services.db.transaction() as tx:
        stored = await table.get(tx, at(seen.project_id, seen.location), lock=True)
        if stored.plan_id == seen.plan_id and (step := stored.steps[place]).state not in PASSED:
            step.error = error
            step.state = pb.REPOSITORY_STEP_STATE_FAILED if error else pb.REPOSITORY_STEP_STATE_DONE
            kind = pb.REPOSITORY_EVENT_KIND_STEP_FAILED if error else pb.REPOSITORY_EVENT_KIND_STEP_DONE
            await records.note(tx, stored, kind, scope.actor, [step])
    return stored


async def _finish(services: Services, scope: Scope, seen: pb.Repository) -> pb.Repository:
    """The record changes last, so that going on finishes what a crash left."""
    if seen.provenance == pb.REPOSITORY_PROVENANCE_CREATED:
        await services.backlog.UpdateProject(
            UpdateProjectRequest(scope=scope, created_repository=seen.location)
        )
    async with services.db.transaction() as tx:
        stored = await table.get(tx, at(seen.project_id, seen.location), lock=True)
        if stored.plan_id == seen.plan_id and stored.state == pb.REPOSITORY_STATE_UNFINISHED:
            stored.state, stored.branching = pb.REPOSITORY_STATE_READY, stored.planned_branching
            await records.note(tx, stored, pb.REPOSITORY_EVENT_KIND_FINISHED, scope.actor)
    return stored


async def resume(services: Services, request: pb.ResumeRepositoryRequest) -> pb.Repository:
    scope = request.scope
    repository = await records.current(services, scope)
    if not repository or repository.state != pb.REPOSITORY_STATE_UNFINISHED:
        raise conflict("The project's repository has no unfinished steps.")
    if request.acknowledge:
        async with services.db.transaction() as tx:
            stored = await table.get(tx, at(scope.project_id, repository.location), lock=True)
            failed = [step for step in stored.steps if step.state == pb.REPOSITORY_STEP_STATE_FAILED]
            if [step.kind for step in failed] != [pb.REPOSITORY_STEP_KIND_PROTECTION]:
                raise conflict("Only a failed protection can be acknowledged. Mend the cause, and resume.")
            failed[0].state = pb.REPOSITORY_STEP_STATE_ACKNOWLEDGED
            await records.note(tx, stored, pb.REPOSITORY_EVENT_KIND_ACKNOWLEDGED, scope.actor, failed)
    return await run(services, scope, repository.location)
