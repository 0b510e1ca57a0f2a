"""The gRPC surface for repositories."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.execution.git import browsing
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.pull_requests import merging, store
from tallyworks.execution.pull_requests.watching import Watcher
from tallyworks.execution.repositories import adoption, creation, issues, promotion, records, steps
from tallyworks.execution.services import Services
from tallyworks.v1 import browsing_pb2 as read
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import ImportTicketsResponse
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND, ERROR_CODE_RATE_LIMITED
from tallyworks.v1.execution_pb2 import PullRequest
from tallyworks.v1.repositories_pb2_grpc import RepositoryServiceServicer

MAX_UPLOADS = 16


class Repositories(RepositoryServiceServicer):
    """What is shielded outlives its caller, who may not wait out the first fetch of a large repository."""

    def __init__(self, runtime: Runtime, services: Services) -> None:
        self.services = services
        self._uploads = asyncio.Semaphore(MAX_UPLOADS)
        runtime.spawn(Watcher(runtime, services).start())

    async def GetRepository(self, request: pb.BrowseRequest, context: Context) -> pb.Repository:
        return await records.current(self.services, request.scope) or pb.Repository()

    async def CreateRepository(self, request: pb.CreateRepositoryRequest, context: Context) -> pb.Repository:
        return await asyncio.shield(creation.create(self.services, request))

    async def AdoptRepository(self, request: pb.AdoptRepositoryRequest, context: Context) -> pb.Repository:
        return await asyncio.shield(adoption.plan(self.services, request))

    async def DecideAdoption(self, request: pb.DecideAdoptionRequest, context: Context) -> pb.Repository:
        return await asyncio.shield(adoption.decide(self.services, request))

    async def ResumeRepository(self, request: pb.ResumeRepositoryRequest, context: Context) -> pb.Repository:
        return await asyncio.shield(steps.resume(self.services, request))

    async def PromoteBranch(self, request: pb.PromoteBranchRequest, context: Context) -> read.Branch:
        return await promotion.promote(self.services, request)

    async def ListRepositoryEvents(
        self, request: pb.ListRepositoryEventsRequest, context: Context
    ) -> pb.ListRepositoryEventsResponse:
        in_project = records.history.c.project_id == request.scope.project_id
        found, next_cursor = await records.history.page(self.services.db, request.page, in_project)
        return pb.ListRepositoryEventsResponse(events=found, next_cursor=next_cursor)

    async def ImportIssues(self, request: pb.ImportIssuesRequest, context: Context) -> ImportTicketsResponse:
        return await issues.take_in(self.services, request)

    async def UploadPack(
        self, request: pb.UploadPackRequest, context: Context
    ) -> AsyncIterator[pb.PackChunk]:
        kept = self.services.origins.kept(request.scope.project_id)
        if not await kept.exists():
            raise Refusal(ERROR_CODE_NOT_FOUND, "The platform keeps no repository for that project.")
        if self._uploads.locked():
            raise Refusal(
                ERROR_CODE_RATE_LIMITED, f"{MAX_UPLOADS} clones are under way. Try again in a moment."
            )
        wants = request.wants if request.HasField("wants") else None
        async with self._uploads, aclosing(kept.upload(wants, version_2=request.version_2)) as chunks:
            async for chunk in chunks:
                yield pb.PackChunk(data=chunk)

    async def _at(self, request: pb.BrowseRequest) -> tuple[Mirror, str]:
        mirror = await self.services.project_mirror(request.scope)
        return mirror, await asyncio.shield(browsing.commit_of(mirror, request.ref))

    async def GetTree(self, request: pb.BrowseRequest, context: Context) -> read.Tree:
        return await browsing.tree(*await self._at(request), request.path, recursive=request.recursive)

    async def GetFile(self, request: pb.BrowseRequest, context: Context) -> read.FileContent:
        return await browsing.file(*await self._at(request), request.path)

    async def SearchCode(self, request: pb.BrowseRequest, context: Context) -> read.CodeSearch:
        return await browsing.search(*await self._at(request), request.text, request.path)

    async def ListBranches(self, request: pb.BrowseRequest, context: Context) -> read.Branches:
        return await browsing.branches(await self.services.project_mirror(request.scope))

    async def GetPullRequest(self, request: pb.BrowseRequest, context: Context) -> PullRequest:
        await merging.refresh(self.services, request.scope, store.of_ticket(request.scope))
        return await store.get(self.services.db, request.scope)

    async def GetDiff(self, request: pb.BrowseRequest, context: Context) -> read.Diff:
        return await merging.diff(self.services, request.scope, request.path)
