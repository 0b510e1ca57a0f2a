"""The gRPC surface of instructions, learning and the router."""

from tallyworks.core.errors import invalid
from tallyworks.core.rpc.server import Context
from tallyworks.execution import log, pages
from tallyworks.execution.actions import errands
from tallyworks.execution.learning import history, profiles, proposals, rounds
from tallyworks.execution.learning.tools import TARGETS
from tallyworks.execution.roster import AGENTS
from tallyworks.execution.services import Services
from tallyworks.execution.settings import instructions
from tallyworks.v1 import learning_pb2 as pb
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.catalog_service_pb2 import ResolveRequest
from tallyworks.v1.common_pb2 import Empty
from tallyworks.v1.execution_pb2 import ListEventsResponse, Session
from tallyworks.v1.learning_pb2_grpc import LearningServiceServicer

# By whether they are prompts.
NAMES = {True: list(dict.fromkeys(name for agent in AGENTS for name in agent.prompts)), False: TARGETS}


def _check_name(request: pb.InstructionsRequest) -> None:
    if request.name not in (names := NAMES[request.is_prompt]):
        raise invalid(f"The {'prompts' if request.is_prompt else 'agents'} are: {', '.join(names)}.")


class Learning(LearningServiceServicer):
    def __init__(self, services: Services) -> None:
        self.services = services
        self.db = services.db

    async def ListInstructions(
        self, request: pb.LearningRequest, context: Context
    ) -> pb.ListInstructionsResponse:
        current = await instructions.Current.load(self.db, request.scope)
        found = (current.of(name, is_prompt=kind) for kind in (False, True) for name in NAMES[kind])
        return pb.ListInstructionsResponse(instructions=found)

    async def ListInstructionVersions(
        self, request: pb.InstructionsRequest, context: Context
    ) -> pb.ListInstructionsResponse:
        _check_name(request)
        return await instructions.versions(self.db, request)

    async def ProposeInstructions(self, request: pb.InstructionsRequest, context: Context) -> Session:
        _check_name(request)
        async with self.db.transaction() as tx:
            before = (await instructions.Current.load(tx, request.scope)).of(
                request.name, is_prompt=request.is_prompt
            )
            proposal = Proposal(instructions=instructions.change_to(before, request.text))
            return await errands.ask(tx, request.scope, request.role, proposal)

    async def RunRetrospective(self, request: pb.LearningRequest, context: Context) -> Session:
        kinds = log.IS_RUN | log.IS_CHAT
        return await rounds.retrospective(self.services, await log.session_of(self.db, request.scope, kinds))

    async def ListHypotheses(self, request: pb.LearningRequest, context: Context) -> ListEventsResponse:
        return await pages.unsettled(self.db, request.scope.project_id, "supposed", "judged", request.page)

    async def DecideHypothesis(self, request: pb.DecideHypothesisRequest, context: Context) -> Empty:
        async with self.db.transaction() as tx:
            await proposals.decide_hypothesis(tx, request)
        return Empty()

    async def RunProfiler(self, request: pb.LearningRequest, context: Context) -> Empty:
        await rounds.profiler(self.services, request.scope, request.role)
        return Empty()

    async def GetProfile(self, request: pb.LearningRequest, context: Context) -> pb.Profile:
        return await profiles.get(self.db, request.scope)

    async def SetProfiling(self, request: pb.SetProfilingRequest, context: Context) -> Empty:
        async with self.db.transaction() as tx:
            await profiles.set_opted_out(tx, request.scope, request.opted_out)
        return Empty()

    async def ListHistory(self, request: pb.LearningRequest, context: Context) -> ListEventsResponse:
        return await history.latest(self.db, request.scope.project_id, request.page)

    async def GetToolRouter(self, request: pb.LearningRequest, context: Context) -> pb.Router:
        return pb.Router(model=await self.services.routers.model_of(request.scope.workspace_id))

    async def SetToolRouter(self, request: pb.SetToolRouterRequest, context: Context) -> pb.Router:
        if request.model:
            await self.services.catalog.Resolve(
                ResolveRequest(scope=request.scope, choice=ModelChoice(model=request.model))
            )
        router = pb.Router(workspace_id=request.scope.workspace_id, model=request.model)
        await self.services.routers.save(router)
        return router
