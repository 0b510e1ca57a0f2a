"""Execution's gRPC surface, and its workers."""

from collections.abc import Awaitable, Callable

from tallyworks.core.bus import Envelope
from tallyworks.core.errors import invalid
from tallyworks.core.records import MAX_PAGE, Condition
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.execution import log, policy, retention
from tallyworks.execution.actions import approvals, errands
from tallyworks.execution.chat import service as chats
from tallyworks.execution.chat.program import ChatProgram
from tallyworks.execution.jobs import Job, Program, Workers
from tallyworks.execution.learning import schedule
from tallyworks.execution.learning.program import RoundProgram
from tallyworks.execution.learning.service import Learning
from tallyworks.execution.pull_requests import merging, store
from tallyworks.execution.repositories.service import Repositories
from tallyworks.execution.run import sessions, steering
from tallyworks.execution.run.program import RunProgram
from tallyworks.execution.run.steering import helm
from tallyworks.execution.search import Search
from tallyworks.execution.services import Services
from tallyworks.execution.ticket.program import TicketProgram
from tallyworks.v1 import execution_pb2 as pb
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER, RolesChanged
from tallyworks.v1.actions_pb2 import AUTONOMY_ASK, Decision, Policy, Proposal, SandboxChange
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, QuestionAnswered
from tallyworks.v1.common_pb2 import Empty, ProjectIds, Scope
from tallyworks.v1.execution_pb2_grpc import ExecutionServiceServicer
from tallyworks.v1.log_pb2 import SessionEvent

PROGRAMS: dict[int, Callable[[Services, Job], Program]] = {
    pb.PURPOSE_RUN: RunProgram,
    pb.PURPOSE_TEAM_RUN: RunProgram,
    pb.PURPOSE_CHAT: ChatProgram,
    pb.PURPOSE_ERRAND: errands.Errand,
    pb.PURPOSE_RETROSPECTIVE: RoundProgram,
    pb.PURPOSE_PROFILE: RoundProgram,
}


class Execution(ExecutionServiceServicer):
    def __init__(self, services: Services) -> None:
        self.services = services
        self.db = services.db

    async def _steer(self, scope: Scope, change: Callable[[steering.Helm], Awaitable[None]]) -> pb.Run:
        async with helm(self.services, scope) as run:
            await change(run)
        return await sessions.report(self.services, run.session)

    async def StartRun(self, request: pb.StartRunRequest, context: Context) -> pb.Run:
        return await sessions.report(self.services, await sessions.start(self.services, request))

    async def GetRun(self, request: pb.GetRunRequest, context: Context) -> pb.Run:
        return await sessions.report(self.services, await log.session_of(self.db, request.scope, log.IS_RUN))

    async def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> pb.ListRunsResponse:
        in_project = log.sessions.c.project_id == request.scope.project_id
        found, next_cursor = await log.sessions.page(self.db, request.page, in_project, log.IS_RUN)
        runs = await sessions.reports(self.services, found)
        return pb.ListRunsResponse(runs=runs, next_cursor=next_cursor)

    async def ListEvents(self, request: pb.ListEventsRequest, context: Context) -> pb.ListEventsResponse:
        session = await log.session_of(self.db, request.scope)
        where: list[Condition] = []
        if request.types:
            if unknown := set(request.types) - set(log.TYPES):
                message = f"No event has the type {min(unknown)!r}. The types are {', '.join(log.TYPES)}."
                raise invalid(message)
            where.append(log.events.c.type.in_(list(request.types)))
        if request.scope.ticket_id:
            where.append(log.events.c.ticket_id == request.scope.ticket_id)
        after, size = request.page.after or "0", request.page.size or MAX_PAGE
        if not after.isdecimal() or len(after) > 18:
            raise invalid("The cursor of a log is an event's number.")
        found = await log.read(
            self.db, session.id, *where, after=int(after), limit=size, latest=request.latest
        )
        more = len(found) == size and not request.latest
        return pb.ListEventsResponse(events=found, next_cursor=str(found[-1].number) if more else "")

    async def StopRun(self, request: pb.StopRunRequest, context: Context) -> pb.Run:
        return await self._steer(request.scope, steering.stop)

    async def ResumeRun(self, request: pb.ResumeRunRequest, context: Context) -> pb.Run:
        return await self._steer(request.scope, lambda run: steering.resume(self.services, run, request))

    async def PostMessage(self, request: pb.PostMessageRequest, context: Context) -> SessionEvent:
        async with helm(self.services, request.scope) as run:
            return await steering.post_message(run, request.text)

    async def CancelMessage(self, request: pb.CancelMessageRequest, context: Context) -> Empty:
        async with helm(self.services, request.scope) as run:
            await steering.cancel_message(run, request.number)
        return Empty()

    async def RetryTicket(self, request: pb.RetryTicketRequest, context: Context) -> pb.Run:
        return await self._steer(request.scope, lambda run: steering.retry(run, request))

    async def WaiveFindings(self, request: pb.WaiveFindingsRequest, context: Context) -> pb.Run:
        return await self._steer(request.scope, lambda run: steering.waive(run, request))

    async def FindWaiting(self, request: ProjectIds, context: Context) -> ProjectIds:
        return await log.waiting(self.db, request)

    async def ListPendingActions(
        self, request: pb.ListPendingActionsRequest, context: Context
    ) -> pb.ListEventsResponse:
        return await approvals.pending(self.db, request)

    async def DecideAction(
        self, request: pb.DecideActionRequest, context: Context
    ) -> pb.DecideActionResponse:
        return pb.DecideActionResponse(added_rules=await approvals.decide(self.services, request))

    async def OperateSandbox(self, request: pb.OperateSandboxRequest, context: Context) -> pb.Session:
        proposal = Proposal(sandbox=SandboxChange(operation=request.operation))
        async with self.db.transaction() as tx:
            return await errands.ask(tx, request.scope, request.role, proposal)

    async def CheckCommand(self, request: pb.CheckCommandRequest, context: Context) -> Decision:
        rules, network = Policy(autonomy=AUTONOMY_ASK), False
        if request.scope.project_id:
            rules = (await self.services.work_settings.get(request.scope.project_id)).policy
            project = await self.services.project(request.scope)
            network = project.sandbox.network == NETWORK_EGRESS
        return policy.decide(
            Proposal(command=request.command), rules, role=MEMBER_ROLE_DEVELOPER, network=network
        )

    async def GetWorkSettings(self, request: pb.GetWorkSettingsRequest, context: Context) -> pb.WorkSettings:
        return await schedule.with_switches(self.services, request.scope)

    async def UpdateWorkSettings(
        self, request: pb.UpdateWorkSettingsRequest, context: Context
    ) -> pb.WorkSettings:
        await self.services.work_settings.update(
            request.scope.project_id, request.changes, request.remove_rules
        )
        return await schedule.with_switches(self.services, request.scope)

    async def ListPullRequests(
        self, request: pb.ListPullRequestsRequest, context: Context
    ) -> pb.ListPullRequestsResponse:
        if not request.page.after:
            await merging.refresh(self.services, request.scope)
        table = store.table
        found, next_cursor = await table.page(
            self.db, request.page, table.c.project_id == request.scope.project_id
        )
        return pb.ListPullRequestsResponse(pull_requests=found, next_cursor=next_cursor)

    async def MergePullRequest(self, request: pb.MergePullRequestRequest, context: Context) -> pb.PullRequest:
        return await merging.merge(self.services, request)


async def start(runtime: Runtime) -> None:
    services = Services(runtime)

    def program(job: Job) -> Program:
        return (TicketProgram if job.lease.ticket_id else PROGRAMS[job.session.purpose])(services, job)

    async def answered(event: QuestionAnswered, _: Envelope) -> None:
        await steering.question_answered(services, event)

    await runtime.bus.listen(pb.RolesStored, lambda event: services.roles.cache.clear())
    runtime.every(
        1,
        lambda: runtime.bus.consume("execution", RolesChanged, lambda event, _: services.roles.store(event)),
    )
    await runtime.bus.listen(pb.WorkSettingsChanged, lambda event: services.work_settings.cache.clear())
    runtime.every(1, lambda: runtime.bus.consume("execution", QuestionAnswered, answered))
    await runtime.bus.listen(pb.WorkSettingsChanged, lambda event: services.routers.cache.clear())
    runtime.every(min(max(services.settings.learning_delay_s, 0.1), 60), lambda: schedule.sweep(services))
    chats.listen(runtime, services)
    retention.start(runtime)
    await Workers(runtime, services.settings.lease_s, program).start()
    await runtime.serve(
        Execution(services),
        Repositories(runtime, services),
        chats.Chats(services),
        Search(services),
        Learning(services),
    )
