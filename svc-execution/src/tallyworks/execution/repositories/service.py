"""The gRPC surface for repositories."""

from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.execution import pull_requests
from tallyworks.execution.git import browsing
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.repositories import creation
from tallyworks.execution.services import Services
from tallyworks.v1 import browsing_pb2 as read
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.backlog_pb2 import GetProjectRequest
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, Scope
from tallyworks.v1.execution_pb2 import PullRequest
from tallyworks.v1.repositories_pb2_grpc import RepositoryServiceServicer


class Repositories(RepositoryServiceServicer):
    def __init__(self, runtime: Runtime, services: Services) -> None:
        self.services = services

    async def CreateRepository(self, request: pb.CreateRepositoryRequest, context: Context) -> pb.Repository:
        return await creation.create(self.services, request)

    async def _mirror(self, scope: Scope) -> Mirror:
        project = await self.services.backlog.GetProject(GetProjectRequest(scope=scope))
        if not project.repository:
            message = "The project has no repository yet. `tallyworks repo create` makes one."
            raise Refusal(ERROR_CODE_REPOSITORY, message)
        return self.services.origins.mirror(scope, project.repository)

    async def _at(self, request: pb.BrowseRequest) -> tuple[Mirror, str]:
        mirror = await self._mirror(request.scope)
        return mirror, await browsing.commit_of(mirror, request.ref)

    async def GetTree(self, request: pb.BrowseRequest, context: Context) -> read.Tree:
        return await browsing.tree(*await self._at(request), request.path, recursive=request.recursive)

    async def GetFile(self, request: pb.BrowseRequest, context: Context) -> read.FileContent:
        return await browsing.file(*await self._at(request), request.path)

    async def SearchCode(self, request: pb.BrowseRequest, context: Context) -> read.CodeSearch:
        return await browsing.search(*await self._at(request), request.text, request.path)

    async def ListBranches(self, request: pb.BrowseRequest, context: Context) -> read.Branches:
        return await browsing.branches(await self._mirror(request.scope))

    async def GetPullRequest(self, request: pb.BrowseRequest, context: Context) -> PullRequest:
        await pull_requests.refresh(self.services, request.scope, pull_requests.of_task(request.scope))
        return await pull_requests.get(self.services.db, request.scope)

    async def GetDiff(self, request: pb.BrowseRequest, context: Context) -> read.Diff:
        return await pull_requests.diff(self.services, request.scope, request.path)
