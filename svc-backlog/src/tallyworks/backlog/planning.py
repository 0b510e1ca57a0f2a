"""The gRPC surface for what a team plans."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from tallyworks.backlog import (
    architecture,
    build_order,
    changes,
    checks,
    chores,
    forms,
    metrics,
    overview,
    projects,
    promotion,
    replies,
    rules,
    stories,
    story_store,
    tables,
    versions,
)
from tallyworks.backlog.changes import Change, make, make_once
from tallyworks.backlog.duplicates import Duplicates
from tallyworks.core.records import Records
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.backlog_pb2 import Ticket
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub
from tallyworks.v1.planning_pb2_grpc import PlanningServiceServicer

Saved = TypeVar("Saved", pb.SaveRuleResponse, pb.SaveStoryResponse)


class Planning(PlanningServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        self.db = runtime.db
        self.metering = runtime.client(MeteringServiceStub, "metering")
        self.duplicates = Duplicates(self.db, self.metering)

    async def _add(
        self,
        request: Any,
        kind: type[Saved],
        records: Records[Any],
        save: Callable[[Change, Any], Awaitable[Saved]],
    ) -> Saved:
        """Looks for similar titles first, so that the project is not locked while a model is at work."""
        await projects.get(self.db, request.scope)
        if earlier := await replies.stored(self.db, changes.reply_id(request), kind):
            return earlier
        similar = await self.duplicates.warnings(
            request.scope, records, checks.line("The title", request.title)
        )

        async def save_and_warn(change: Change, request: Any) -> Saved:
            saved = await save(change, request)
            saved.warnings.extend(similar)
            return saved

        return await make_once(self.db, request, kind, save_and_warn)

    async def SaveRule(self, request: pb.SaveRuleRequest, context: Context) -> pb.SaveRuleResponse:
        if request.rule:
            return await make_once(self.db, request, pb.SaveRuleResponse, rules.save)
        return await self._add(request, pb.SaveRuleResponse, tables.rules, rules.save)

    async def SaveStory(self, request: pb.SaveStoryRequest, context: Context) -> pb.SaveStoryResponse:
        if request.story:
            return await make_once(self.db, request, pb.SaveStoryResponse, stories.save)
        return await self._add(request, pb.SaveStoryResponse, tables.stories, stories.save)

    async def SaveBrief(self, request: pb.SaveBriefRequest, context: Context) -> pb.Brief:
        return await make_once(self.db, request, pb.Brief, rules.save_brief)

    async def ListRules(self, request: pb.ListRulesRequest, context: Context) -> pb.ListRulesResponse:
        await projects.get(self.db, request.scope)
        return await rules.search(self.db, request)

    async def PromoteStories(self, request: pb.PromoteStoriesRequest, context: Context) -> pb.StoryResults:
        return await make_once(self.db, request, pb.StoryResults, promotion.promote)

    async def ReturnStory(self, request: pb.ReturnStoryRequest, context: Context) -> pb.Story:
        return await make(self.db, request, promotion.send_back)

    async def ArchiveStory(self, request: pb.ArchiveStoryRequest, context: Context) -> pb.Story:
        return await make_once(self.db, request, pb.Story, stories.archive)

    async def GetStory(self, request: pb.GetStoryRequest, context: Context) -> pb.Story:
        project = await projects.get(self.db, request.scope)
        modules = await story_store.module_names(self.db, project.id)
        return await story_store.get(self.db, project.id, request.story, modules)

    async def ListStories(self, request: pb.ListStoriesRequest, context: Context) -> pb.ListStoriesResponse:
        await projects.get(self.db, request.scope)
        return await stories.search(self.db, request)

    async def AssignModules(self, request: pb.AssignModulesRequest, context: Context) -> pb.StoryResults:
        return await make_once(self.db, request, pb.StoryResults, promotion.assign)

    async def SaveModuleMap(self, request: pb.SaveModuleMapRequest, context: Context) -> pb.Architecture:
        return await make_once(self.db, request, pb.Architecture, architecture.save_map)

    async def SaveContract(self, request: pb.SaveContractRequest, context: Context) -> pb.Contract:
        return await make_once(self.db, request, pb.Contract, architecture.save_contract)

    async def SaveSystem(self, request: pb.SaveSystemRequest, context: Context) -> pb.Architecture:
        return await make_once(self.db, request, pb.Architecture, architecture.save_system)

    async def GetArchitecture(self, request: pb.GetArchitectureRequest, context: Context) -> pb.Architecture:
        return await architecture.read(self.db, await projects.get(self.db, request.scope))

    async def AddChore(self, request: pb.AddChoreRequest, context: Context) -> Ticket:
        return await make_once(self.db, request, Ticket, chores.add)

    async def ListBuildable(
        self, request: pb.ListBuildableRequest, context: Context
    ) -> pb.ListBuildableResponse:
        return await make(self.db, request, build_order.buildable)

    async def AskQuestions(self, request: pb.AskQuestionsRequest, context: Context) -> pb.Form:
        return await make_once(self.db, request, pb.Form, forms.ask)

    async def AnswerForm(self, request: pb.AnswerFormRequest, context: Context) -> pb.Form:
        return await make(self.db, request, forms.answer)

    async def ListVersions(
        self, request: pb.ListVersionsRequest, context: Context
    ) -> pb.ListVersionsResponse:
        await projects.get(self.db, request.scope)
        return await versions.search(self.db, request)

    async def GetOverview(self, request: pb.GetOverviewRequest, context: Context) -> pb.Overview:
        return await overview.read(self.db, await projects.get(self.db, request.scope))

    async def GetMetrics(self, request: pb.GetMetricsRequest, context: Context) -> pb.DeliveryMetrics:
        await projects.get(self.db, request.scope)
        return await metrics.read(self.db, self.metering, request.scope)
