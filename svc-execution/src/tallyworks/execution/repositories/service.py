"""The gRPC surface for repositories."""

from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.execution.repositories import creation
from tallyworks.execution.services import Services
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.repositories_pb2_grpc import RepositoryServiceServicer


class Repositories(RepositoryServiceServicer):
    def __init__(self, runtime: Runtime, services: Services) -> None:
        self.services = services

    async def CreateRepository(self, request: pb.CreateRepositoryRequest, context: Context) -> pb.Repository:
        return await creation.create(self.services, request)
