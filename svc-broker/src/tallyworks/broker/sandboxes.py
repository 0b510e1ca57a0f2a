"""The record of sandboxes, and their life."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from tallyworks.broker import journal, spec
from tallyworks.broker.backend import Backend
from tallyworks.broker.locations.remote import Remote
from tallyworks.broker.locations.runners import Runners
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.names import RUNNER, enum_names
from tallyworks.core.records import Records
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest, Project
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_NO_RUNNER, Scope

log = logging.getLogger(__name__)

records = Records(pb.SandboxRecord, "sandboxes", columns="project_id")
_KINDS = enum_names(pb.SandboxKind.DESCRIPTOR)


def id_of(ref: pb.SandboxRef) -> str:
    if ref.kind not in _KINDS:
        raise Refusal(ERROR_CODE_INVALID, "A sandbox is a project's, a ticket's or a gate's.")
    return f"{ref.project_id}-{_KINDS[ref.kind]}-{ref.name}"


class Sandboxes:
    """A sandbox is recorded after it is made and forgotten before it is removed.

    So whatever a crash leaves half made or half removed has no record, and is swept away.
    """

    def __init__(self, db: Database, backlog: BacklogServiceStub, local: Backend, runners: Runners) -> None:
        self._db = db
        self._backlog = backlog
        self._local = local
        self._runners = runners
        # Those that this process has started on its own back end, whose commands need not read a record.
        self._here: set[str] = set()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def start(self, scope: Scope, ref: pb.SandboxRef) -> pb.Sandbox:
        if scope.project_id not in ("", ref.project_id):
            raise not_found("project")
        record = pb.SandboxRecord(id=id_of(ref), project_id=ref.project_id, sandbox=ref, scope=scope)
        record.scope.project_id = ref.project_id
        async with self._lock(record.id):
            project = await self.project(record.scope)
            record.on_runner = project.repository == RUNNER
            is_new = not await self._is_recorded(record.id, on_runner=record.on_runner)
            if is_new:
                await self._backend(record).remove(record.id)
            try:
                await self._start(record, project)
            except Refusal:
                if is_new:
                    with suppress(Refusal):
                        await self._backend(record).remove(record.id)
                raise
            return await self._describe(record)

    async def resume(self, sandbox_id: str) -> Backend | None:
        """Starts a sandbox that lost its processes, and returns where it runs. None if its files are gone."""
        async with self._lock(sandbox_id):
            if sandbox_id in self._here and await self._local.observe(sandbox_id) == pb.SANDBOX_STATE_RUNNING:
                return self._local
            if not (record := await self._find(sandbox_id)):
                return None
            observed = await self._backend(record).observe(sandbox_id)
            if observed == pb.SANDBOX_STATE_STOPPED:
                await self._start(record, await self.project(record.scope))
            return None if observed == pb.SANDBOX_STATE_MISSING else self._backend(record)

    async def stop(self, ref: pb.SandboxRef) -> pb.Sandbox:
        sandbox_id = id_of(ref)
        async with self._lock(sandbox_id):
            if not (record := await self._find(sandbox_id)):
                return self._sandbox(
                    ref, recorded=pb.SANDBOX_STATE_MISSING, observed=pb.SANDBOX_STATE_MISSING
                )
            record.state = pb.SANDBOX_STATE_STOPPED
            await records.save(self._db, record)
            await self._backend(record).stop(sandbox_id)
            return await self._describe(record)

    async def remove(self, ref: pb.SandboxRef) -> None:
        sandbox_id = id_of(ref)
        async with self._lock(sandbox_id):
            if record := await self._find(sandbox_id):
                await records.delete(self._db, records.c.id == sandbox_id)
                self._here.discard(sandbox_id)
                try:
                    await self._backend(record).remove(sandbox_id)
                except Refusal as refusal:
                    # A runner is tidied when it comes back.
                    if refusal.code != ERROR_CODE_NO_RUNNER:
                        raise
            # Only a project's own comes back under its name. In any other, nothing can run again.
            if ref.kind != pb.SANDBOX_KIND_PROJECT:
                await journal.forget(self._db, sandbox_id)

    async def inspect(self, request: pb.InspectSandboxesRequest) -> pb.InspectSandboxesResponse:
        of_project = records.c.project_id == request.project_id
        if request.HasField("page"):
            found, next_cursor = await records.page(self._db, request.page, of_project)
        else:
            found, next_cursor = await records.all(self._db, of_project), ""
        described = await asyncio.gather(*map(self._describe, found))
        return pb.InspectSandboxesResponse(sandboxes=described, next_cursor=next_cursor)

    async def setup_command(self, sandbox_id: str) -> str:
        record = await records.get(self._db, records.c.id == sandbox_id)
        return (await self.project(record.scope)).commands.setup

    async def project(self, scope: Scope) -> Project:
        project: Project = await self._backlog.GetProject(GetProjectRequest(scope=scope))
        return project

    async def sweep(self) -> None:
        recorded = {record.id for record in await records.all(self._db) if not record.on_runner}
        await self._remove_unrecorded(self._local, recorded, on_runner=False)

    async def tidy_runner(self, project_id: str, runner: Backend) -> None:
        """Carries out the stops and removals that it missed."""
        found = await records.all(self._db, records.c.project_id == project_id)
        await self._remove_unrecorded(runner, {each.id for each in found if each.on_runner}, on_runner=True)
        for record in found:
            if record.on_runner and record.state == pb.SANDBOX_STATE_STOPPED:
                await runner.stop(record.id)

    async def _remove_unrecorded(self, backend: Backend, recorded: set[str], *, on_runner: bool) -> None:
        for sandbox_id in await backend.existing() - recorded:
            async with self._lock(sandbox_id):
                try:
                    if not await self._is_recorded(sandbox_id, on_runner=on_runner):
                        await backend.remove(sandbox_id)
                except Refusal as refusal:
                    log.warning(refusal.message, extra={"sandbox": sandbox_id})

    def _lock(self, sandbox_id: str) -> asyncio.Lock:
        return self._locks.setdefault(sandbox_id, asyncio.Lock())

    def _backend(self, record: pb.SandboxRecord) -> Backend:
        return Remote(partial(self._runners.for_work, record.project_id)) if record.on_runner else self._local

    async def _find(self, sandbox_id: str) -> pb.SandboxRecord | None:
        return await records.find(self._db, records.c.id == sandbox_id)

    async def _is_recorded(self, sandbox_id: str, *, on_runner: bool) -> bool:
        record = await self._find(sandbox_id)
        return record is not None and record.on_runner == on_runner

    async def _start(self, record: pb.SandboxRecord, project: Project) -> None:
        self._here.discard(record.id)
        await self._backend(record).start(record, spec.effective(project.sandbox))
        record.state = pb.SANDBOX_STATE_RUNNING
        await records.save(self._db, record)
        if not record.on_runner:
            self._here.add(record.id)

    async def _describe(self, record: pb.SandboxRecord) -> pb.Sandbox:
        backend = self._backend(record)
        sandbox = self._sandbox(record.sandbox, recorded=record.state, notice=backend.notice)
        if record.on_runner:
            runner = await self._runners.find(record.project_id)
            sandbox.notice = f"The sandbox is on {runner.machine or 'a runner'}. {runner.notice}".strip()
        try:
            sandbox.observed = await backend.observe(record.id)
        except Refusal as refusal:
            sandbox.unobserved_reason = refusal.message
        return sandbox

    @staticmethod
    def _sandbox(ref: pb.SandboxRef, **facts: Any) -> pb.Sandbox:
        return pb.Sandbox(project_id=ref.project_id, kind=ref.kind, name=ref.name, **facts)
