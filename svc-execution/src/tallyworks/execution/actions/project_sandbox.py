"""The project's own sandbox, which proves that its image and commands work before any developer starts."""

from tallyworks.execution import output
from tallyworks.execution.evidence import comparison
from tallyworks.execution.evidence.running import run_tests
from tallyworks.execution.jobs import Job
from tallyworks.execution.run.baseline import commands_for
from tallyworks.execution.sandbox import Sandbox
from tallyworks.execution.services import Services
from tallyworks.v1 import actions_pb2 as actions
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.backlog_pb2 import UpdateProjectRequest
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_PROJECT
from tallyworks.v1.evidence_pb2 import TestRun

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

    mirror = await services.project_mirror(job.scope)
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
