"""The backlog's gRPC surface."""

from tallyworks.backlog import (
    changes,
    claims,
    gates,
    importing,
    projects,
    questions,
    replies,
    tickets,
    versions,
)
from tallyworks.backlog.planning import Planning
from tallyworks.backlog.search.service import Index
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Retention
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.backlog_pb2_grpc import BacklogServiceServicer
from tallyworks.v1.common_pb2 import Empty, ProjectIds
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub


class Backlog(BacklogServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        self.db = runtime.db
        self.settings = runtime.settings
        self.metering = runtime.client(MeteringServiceStub, "metering")

    async def CreateProject(self, request: pb.CreateProjectRequest, context: Context) -> pb.Project:
        await projects.check_repository(self.settings, request.repository)
        return await projects.create(self.db, self.metering, request)

    async def GetProject(self, request: pb.GetProjectRequest, context: Context) -> pb.Project:
        return await projects.get(self.db, request.scope)

    async def ListProjects(
        self, request: pb.ListProjectsRequest, context: Context
    ) -> pb.ListProjectsResponse:
        return await projects.search(self.db, request)

    async def FindWaiting(self, request: ProjectIds, context: Context) -> ProjectIds:
        return await projects.waiting(self.db, request)

    async def UpdateProject(self, request: pb.UpdateProjectRequest, context: Context) -> pb.Project:
        await projects.check_repository(self.settings, request.repository)
        return await projects.update(self.db, request)

    async def ImportTickets(
        self, request: pb.ImportTicketsRequest, context: Context
    ) -> pb.ImportTicketsResponse:
        return await importing.take_in(self.db, request)

    async def FindTicket(self, request: pb.FindTicketRequest, context: Context) -> pb.Ticket:
        return await tickets.find(self.db, request.scope, request.reference)

    async def ListTickets(self, request: pb.ListTicketsRequest, context: Context) -> pb.ListTicketsResponse:
        return await tickets.search(self.db, request)

    async def ClaimTicket(self, request: pb.ClaimTicketRequest, context: Context) -> pb.ClaimTicketResponse:
        return await claims.claim(self.db, request)

    async def MoveTicket(self, request: pb.MoveTicketRequest, context: Context) -> pb.Ticket:
        return await tickets.move(self.db, request)

    async def ReleaseTickets(self, request: pb.ReleaseTicketsRequest, context: Context) -> Empty:
        await tickets.release(self.db, request.scope)
        return Empty()

    async def ListGates(self, request: pb.ListGatesRequest, context: Context) -> pb.ListGatesResponse:
        return pb.ListGatesResponse(gates=gates.ACTIVE)

    async def ListQuestions(
        self, request: pb.ListQuestionsRequest, context: Context
    ) -> pb.ListQuestionsResponse:
        return await questions.search(self.db, request)

    async def AnswerQuestion(self, request: pb.AnswerQuestionRequest, context: Context) -> pb.Question:
        return await changes.make(self.db, request, questions.answer)


async def start(runtime: Runtime) -> None:
    runtime.every(3600, lambda: replies.forget_old(runtime.db))
    if days := Retention().keep_versions_days:
        runtime.every(3600, lambda: versions.forget_replaced(runtime.db, days))
    await runtime.serve(Backlog(runtime), Planning(runtime), Index(runtime))
