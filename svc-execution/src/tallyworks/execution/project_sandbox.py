"""The project's own sandbox, which proves that its image and commands work before any developer starts."""

from tallyworks.core.errors import Refusal
from tallyworks.execution import log, output
from tallyworks.execution.actions import Authority, Slot, Waiting
from tallyworks.execution.evidence import comparison
from tallyworks.execution.evidence.running import run_tests
from tallyworks.execution.failures import failure_of
from tallyworks.execution.jobs import Job, Rest
from tallyworks.execution.run.baseline import commands_for
from tallyworks.execution.run.sessions import has_repository
from tallyworks.execution.sandbox import Sandbox
from tallyworks.execution.services import Services
from tallyworks.v1 import actions_pb2 as actions
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.backlog_pb2 import UpdateProjectRequest
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_PROJECT
from tallyworks.v1.evidence_pb2 import TestRun
from tallyworks.v1.execution_pb2 import PURPOSE_ERRAND, OperateSandboxRequest, Session

NAME = "main"
MAX_LOG_BYTES = 3000


async def operate(services: Services, job: Job, change: actions.SandboxChange) -> pb.SandboxChanged:
    """For a change that has been allowed. It can be repeated."""
    sandbox = Sandbox(services.broker, job.scope, SANDBOX_KIND_PROJECT, NAME)
    changed = pb.SandboxChanged(operation=change.operation)
    if change.operation == actions.SANDBOX_OPERATION_STOP:
        await sandbox.end_processes()
        return changed
    if change.operation == actions.SANDBOX_OPERATION_REMOVE:
        await sandbox.remove()
        return changed

    mirror = services.origins.mirror(job.scope, (await has_repository(services, job.scope)).repository)
    if change.HasField("spec"):
        request = UpdateProjectRequest(scope=job.scope, sandbox=change.spec, typed=change.commands)
        await services.backlog.UpdateProject(request)
    base = await mirror.fetch(await mirror.default_branch())
    commands = await commands_for(services, job, mirror, base)
    await sandbox.remove()
    changed.notice = (await sandbox.start()).notice
    changed.proof.CopyFrom(await run_tests(sandbox, mirror, base, commands, services.settings.test_timeout_s))
    changed.fault = _fault(changed.proof)
    return changed


def _fault(proof: TestRun) -> str:
    if comparison.passes(proof) or proof.found_none or comparison.comparable(proof):
        return ""
    log_text = output.cut(proof.log, MAX_LOG_BYTES).strip()
    return f"On the repository as it is now, {comparison.describe(proof)}.\n{log_text}"


async def ask(services: Services, request: OperateSandboxRequest) -> Session:
    session = Session(purpose=PURPOSE_ERRAND, scope=request.scope, role=request.role)
    async with services.db.transaction() as tx:
        await log.create(tx, session, pb.SandboxAsked(operation=request.operation))
    return session


class Errand:
    """The job of a session in which a person asked for one change."""

    def __init__(self, services: Services, job: Job) -> None:
        self._authority = Authority(services, job, Slot())
        self._change = actions.SandboxChange()
        self._closed = False

    def apply(self, event: pb.SessionEvent) -> None:
        self._authority.slot.apply(event.number, log.body_of(event))
        self._change.operation = event.sandbox_asked.operation or self._change.operation
        self._closed = self._closed or event.HasField("session_closed")

    async def step(self) -> None:
        services, job = self._authority.services, self._authority.job
        if self._closed:
            raise Rest
        try:
            await self._authority.authorize(actions.Proposal(sandbox=self._change), job.scope.actor)
        except Waiting:
            raise Rest from None
        changed = await operate(services, job, self._change)
        await job.record(changed, pb.SessionClosed(reason=changed.fault or "It is done."))

    async def fail(self, refusal: Refusal) -> None:
        failed = pb.Failed(failure=failure_of(refusal))
        await self._authority.job.record(failed, pb.SessionClosed(reason=refusal.message))
