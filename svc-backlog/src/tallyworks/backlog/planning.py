"""The gRPC surface for what a team plans."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from tallyworks.backlog import (
    architecture,
    assignments,
    build_order,
    changes,
    checks,
    chores,
    epics,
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
from tallyworks.v1 import architecture_pb2, forms_pb2, rules_pb2, stories_pb2, versions_pb2
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.backlog_pb2 import Ticket
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub
from tallyworks.v1.planning_pb2_grpc import PlanningServiceServicer

Saved = TypeVar("Saved", rules_pb2.SaveRuleResponse, stories_pb2.SaveStoryResponse)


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

    async def SaveRule(
        self, request: rules_pb2.SaveRuleRequest, context: Context
    ) -> rules_pb2.SaveRuleResponse:
        if request.rule:
            return await make_once(self.db, request, rules_pb2.SaveRuleResponse, rules.save)
        return await self._add(request, rules_pb2.SaveRuleResponse, tables.rules, rules.save)

    async def SaveStory(
        self, request: stories_pb2.SaveStoryRequest, context: Context
    ) -> stories_pb2.SaveStoryResponse:
        if request.story:
            return await make_once(self.db, request, stories_pb2.SaveStoryResponse, stories.save)
        return await self._add(request, stories_pb2.SaveStoryResponse, tables.stories, stories.save)

    async def SaveBrief(self, request: rules_pb2.SaveBriefRequest, context: Context) -> rules_pb2.Brief:
        return await make_once(self.db, request, rules_pb2.Brief, rules.save_brief)

    async def ListRules(
        self, request: rules_pb2.ListRulesRequest, context: Context
    ) -> rules_pb2.ListRulesResponse:
        await projects.get(self.db, request.scope)
        return await rules.search(self.db, request)

    async def PromoteStories(
        self, request: stories_pb2.PromoteStoriesRequest, context: Context
    ) -> stories_pb2.StoryResults:
        return await make_once(self.db, request, stories_pb2.StoryResults, promotion.promote)

    async def ReturnStory(
        self, request: stories_pb2.ReturnStoryRequest, context: Context
    ) -> stories_pb2.Story:
        return await make(self.db, request, promotion.send_back)

    async def ArchiveStory(
        self, request: stories_pb2.ArchiveStoryRequest, context: Context
    ) -> stories_pb2.Story:
        return await make_once(self.db, request, stories_pb2.Story, stories.archive)

    async def GetStory(self, request: stories_pb2.GetStoryRequest, context: Context) -> stories_pb2.Story:
        project = await projects.get(self.db, request.scope)
        return await story_store.get(self.db, project.id, request.story)

    async def ListStories(
        self, request: stories_pb2.ListStoriesRequest, context: Context
    ) -> stories_pb2.ListStoriesResponse:
        await projects.get(self.db, request.scope)
        return await stories.search(self.db, request)

    async def AssignModules(
        self, request: stories_pb2.AssignModulesRequest, context: Context
    ) -> stories_pb2.StoryResults:
        return await make_once(self.db, request, stories_pb2.StoryResults, assignments.assign)

    async def ListEpics(
        self, request: stories_pb2.ListEpicsRequest, context: Context
    ) -> stories_pb2.ListEpicsResponse:
        project = await projects.get(self.db, request.scope)
        return await epics.search(self.db, project.id, request.page)

    async def RenameEpic(self, request: stories_pb2.RenameEpicRequest, context: Context) -> stories_pb2.Epic:
        return await make(self.db, request, epics.rename)

    async def SaveModuleMap(
        self, request: architecture_pb2.SaveModuleMapRequest, context: Context
    ) -> architecture_pb2.Architecture:
        return await make_once(self.db, request, architecture_pb2.Architecture, architecture.save_map)

    async def SaveContract(
        self, request: architecture_pb2.SaveContractRequest, context: Context
    ) -> architecture_pb2.Contract:
        return await make_once(self.db, request, architecture_pb2.Contract, architecture.save_contract)

    async def SaveSystem(
        self, request: architecture_pb2.SaveSystemRequest, context: Context
    ) -> architecture_pb2.Architecture:
        return await make_once(self.db, request, architecture_pb2.Architecture, architecture.save_system)

    async def GetArchitecture(
        self, request: architecture_pb2.GetArchitectureRequest, context: Context
    ) -> architecture_pb2.Architecture:
        return await architecture.read(self.db, await projects.get(self.db, request.scope))

    async def AddChore(self, request: pb.AddChoreRequest, context: Context) -> Ticket:
        return await make_once(self.db, request, Ticket, chores.add)

    async def ListBuildable(
        self, request: pb.ListBuildableRequest, context: Context
    ) -> pb.ListBuildableResponse:
        return await make(self.db, request, build_order.buildable)

    async def AskQuestions(self, request: forms_pb2.AskQuestionsRequest, context: Context) -> forms_pb2.Form:
        return await make_once(self.db, request, forms_pb2.Form, forms.ask)

    async def AnswerForm(self, request: forms_pb2.AnswerFormRequest, context: Context) -> forms_pb2.Form:
        return await make(self.db, request, forms.answer)

    async def ListVersions(
        self, request: versions_pb2.ListVersionsRequest, context: Context
    ) -> versions_pb2.ListVersionsResponse:
        await projects.get(self.db, request.scope)
        return await versions.search(self.db, request)

    async def GetOverview(self, request: pb.GetOverviewRequest, context: Context) -> pb.Overview:
        return await overview.read(self.db, await projects.get(self.db, request.scope))

    async def GetDeliveryMetrics(
        self, request: pb.GetDeliveryMetricsRequest, context: Context
    ) -> pb.DeliveryMetrics:
        await projects.get(self.db, request.scope)
        return await metrics.read(self.db, self.metering, request.scope)
