"""Fetches the base and proves that its setup works, before anything is paid for."""

from tallyworks.core.errors import Refusal
from tallyworks.execution import output
from tallyworks.execution.evidence import comparison, detection
from tallyworks.execution.evidence.running import run_tests
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.jobs import Job
from tallyworks.execution.sandbox import Sandboxes
from tallyworks.execution.services import Services
from tallyworks.v1.backlog_pb2 import Commands, UpdateProjectRequest
from tallyworks.v1.broker_pb2 import SANDBOX_KIND_GATE
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, ERROR_CODE_SETUP_FAILED
from tallyworks.v1.log_pb2 import RunPrepared


async def commands_for(services: Services, job: Job, mirror: Mirror, base: str) -> Commands:
    """Those that were typed, or else those that the base suggests."""
    paths = await mirror.paths(base)
    texts = {path: await mirror.read(base, path) for path in detection.files_to_read(paths)}
    request = UpdateProjectRequest(scope=job.scope, detected=detection.detect(paths, texts))
    return (await services.backlog.UpdateProject(request)).commands


async def prepare(
    services: Services, job: Job, sandboxes: Sandboxes, earlier: RunPrepared | None
) -> RunPrepared:
    mirror = services.mirror(job.session)
    branch = earlier.base_branch if earlier else await mirror.default_branch()
    base = await mirror.fetch(branch)
    if not base:
        raise Refusal(ERROR_CODE_REPOSITORY, f"The branch {branch} is no longer in {mirror.origin}.")

    commands = await commands_for(services, job, mirror, base)
    if earlier and (earlier.base, earlier.commands) == (base, commands):
        return earlier

    sandbox, notice = await sandboxes.fresh(SANDBOX_KIND_GATE)
    baseline = await run_tests(sandbox, mirror, base, commands, services.settings.test_timeout_s)
    await sandbox.remove()
    if baseline.setup_failed:
        raise Refusal(
            ERROR_CODE_SETUP_FAILED,
            f"The setup command failed on the base with exit code {baseline.exit_code}, before any model "
            "was called. Give one that works with --setup.\n"
            f"$ {commands.setup}\n{output.cut(baseline.log, 1200).strip()}",
        )
    summary = comparison.describe(baseline)
    return RunPrepared(
        base=base, base_branch=branch, commands=commands, baseline=baseline, summary=summary, notice=notice
    )
