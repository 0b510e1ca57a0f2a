"""Runs a project's setup and tests on a clean copy of one commit."""

import asyncio

from tallyworks.execution import output
from tallyworks.execution.evidence.logs import read_log
from tallyworks.execution.git import working_copy
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.sandbox import IN_PROJECT, Sandbox, seen_to_end, succeeded
from tallyworks.v1.backlog_pb2 import Commands
from tallyworks.v1.broker_pb2 import ENDING_EXITED, ExecResult
from tallyworks.v1.evidence_pb2 import TestRun

MAX_LOG_BYTES = 8 * 1024 * 1024
KILLED = 137


async def clean_copy(
    sandbox: Sandbox, mirror: Mirror, commit: str, commands: Commands, timeout_s: int
) -> ExecResult:
    """Checks the commit out in a sandbox that has just started, and returns the setup's result."""
    await working_copy.check_out(sandbox, mirror, "review", commit)
    return seen_to_end(await sandbox.setup(timeout_s)) if commands.setup else ExecResult(ending=ENDING_EXITED)


async def run_tests(
    sandbox: Sandbox, mirror: Mirror, commit: str, commands: Commands, timeout_s: int
) -> TestRun:
    run = TestRun(commit=commit, command=commands.test)
    result = await clean_copy(sandbox, mirror, commit, commands, timeout_s)
    run.setup_failed = not succeeded(result)
    if not run.setup_failed:
        if not commands.test:
            return run
        result = await sandbox.run(IN_PROJECT, commands.test, timeout_s=timeout_s, keep_bytes=MAX_LOG_BYTES)
        run.MergeFrom(await asyncio.to_thread(read_log, output.of_result(seen_to_end(result))))

    exited = result.ending == ENDING_EXITED
    run.exit_code = result.exit_code if exited else KILLED
    run.incomplete = run.incomplete or not exited or bool(result.tail)
    log = output.of_result(result) + ("" if exited else f"\n[{output.ending_of(result, timeout_s)}]")
    run.log = output.cut(log, output.LIMIT_BYTES)
    return run
