"""The record of sandboxes, and their life."""

import asyncio
import logging
from weakref import WeakValueDictionary

from tallyworks.broker import spec
from tallyworks.broker.backend import Backend
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.names import enum_names
from tallyworks.core.records import Records
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest, Project
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceStub
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, Scope

log = logging.getLogger(__name__)

records = Records(pb.SandboxRecord, "sandboxes", columns="project_id")
_KINDS = enum_names(pb.SandboxKind.DESCRIPTOR)


def id_of(ref: pb.SandboxRef) -> str:
    if ref.kind not in _KINDS:
        raise Refusal(ERROR_CODE_INVALID, "A sandbox is a project's, a task's or a gate's.")
    return f"{ref.project_id}-{_KINDS[ref.kind]}-{ref.name}"


class Sandboxes:
    """A sandbox is recorded after it is made and forgotten before it is removed.

    So whatever a crash leaves half made or half removed has no record, and is swept away.
    """

    def __init__(self, db: Database, backlog: BacklogServiceStub, backend: Backend) -> None:
        self._db = db
        self._backlog = backlog
        self._backend = backend
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def start(self, scope: Scope, ref: pb.SandboxRef) -> pb.Sandbox:
        if scope.project_id not in ("", ref.project_id):
            raise not_found("project")
        record = pb.SandboxRecord(id=id_of(ref), project_id=ref.project_id, sandbox=ref, scope=scope)
        record.scope.project_id = ref.project_id
        async with self._lock(record.id):
            await self._remove_unrecorded(record.id)
            try:
                await self._start(record)
            except Refusal:
                await self._remove_unrecorded(record.id)
                raise
            return await self._describe(record)

    async def resume(self, sandbox_id: str) -> Backend | None:
        """Starts a sandbox that lost its processes, and returns where it runs. None if its files are gone."""
        async with self._lock(sandbox_id):
            observed = await self._backend.observe(sandbox_id)
            if observed == pb.SANDBOX_STATE_STOPPED and (record := await self._find(sandbox_id)):
                await self._start(record)
                return self._backend
            return self._backend if observed == pb.SANDBOX_STATE_RUNNING else None

    async def stop(self, ref: pb.SandboxRef) -> pb.Sandbox:
        sandbox_id = id_of(ref)
        async with self._lock(sandbox_id):
            if record := await self._find(sandbox_id):
                record.state = pb.SANDBOX_STATE_STOPPED
                await records.save(self._db, record)
            await self._backend.stop(sandbox_id)
            unknown = pb.SandboxRecord(id=sandbox_id, sandbox=ref, state=pb.SANDBOX_STATE_MISSING)
            return await self._describe(record or unknown)

    async def remove(self, ref: pb.SandboxRef) -> None:
        sandbox_id = id_of(ref)
        async with self._lock(sandbox_id):
            await records.delete(self._db, records.c.id == sandbox_id)
            await self._backend.remove(sandbox_id)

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
        return (await self._project(record)).commands.setup

    async def sweep(self) -> None:
        recorded = {record.id for record in await records.all(self._db)}
        for sandbox_id in await self._backend.existing() - recorded:
            async with self._lock(sandbox_id):
                try:
                    await self._remove_unrecorded(sandbox_id)
                except Refusal as refusal:
                    log.warning(refusal.message, extra={"sandbox": sandbox_id})

    def _lock(self, sandbox_id: str) -> asyncio.Lock:
        return self._locks.setdefault(sandbox_id, asyncio.Lock())

    async def _find(self, sandbox_id: str) -> pb.SandboxRecord | None:
        return await records.find(self._db, records.c.id == sandbox_id)

    async def _project(self, record: pb.SandboxRecord) -> Project:
        project: Project = await self._backlog.GetProject(GetProjectRequest(scope=record.scope))
        return project

    async def _start(self, record: pb.SandboxRecord) -> None:
        await self._backend.start(record, spec.effective((await self._project(record)).sandbox))
        record.state = pb.SANDBOX_STATE_RUNNING
        await records.save(self._db, record)

    async def _remove_unrecorded(self, sandbox_id: str) -> None:
        if not await self._find(sandbox_id):
            await self._backend.remove(sandbox_id)

    async def _describe(self, record: pb.SandboxRecord) -> pb.Sandbox:
        ref = record.sandbox
        sandbox = pb.Sandbox(
            project_id=ref.project_id,
            kind=ref.kind,
            name=ref.name,
            recorded=record.state,
            notice=self._backend.notice,
        )
        try:
            sandbox.observed = await self._backend.observe(record.id)
        except Refusal as refusal:
            sandbox.unobserved_reason = refusal.message
        return sandbox
