"""The backlog's gRPC surface."""

from tallyworks.backlog import projects
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceServicer
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub


class Backlog(BacklogServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        self.db = runtime.db
        self.local = runtime.settings.local
        self.metering = runtime.client(MeteringServiceStub, "metering")

    async def CreateProject(self, request: pb.CreateProjectRequest, context: Context) -> pb.Project:
        projects.check_repository(request.repository, local=self.local)
        return await projects.create(self.db, self.metering, request)

    async def GetProject(self, request: pb.GetProjectRequest, context: Context) -> pb.Project:
        return await projects.get(self.db, request.scope)

    async def ListProjects(
        self, request: pb.ListProjectsRequest, context: Context
    ) -> pb.ListProjectsResponse:
        return await projects.search(self.db, request)

    async def UpdateProject(self, request: pb.UpdateProjectRequest, context: Context) -> pb.Project:
        projects.check_repository(request.repository, local=self.local)
        return await projects.update(self.db, request)


async def start(runtime: Runtime) -> None:
    await runtime.serve(Backlog(runtime))
