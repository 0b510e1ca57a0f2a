"""The contract of a sandbox's life, on every back end."""

import asyncio
import signal
from contextlib import suppress

import psutil
import pytest

from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_NOT_FOUND

RUNNING, STOPPED = pb.SANDBOX_STATE_RUNNING, pb.SANDBOX_STATE_STOPPED
SLEEPERS = "cat /proc/*/comm | grep -cx sleep || true"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def is_a_sandboxs(process):
    with suppress(psutil.NoSuchProcess):
        return process.uids().real == 1000


async def test_starting_again_disturbs_nothing(box):
    pid = await box.say("sleep 600 & echo $!")
    for sandbox in await asyncio.gather(box.start(), box.start()):
        assert (sandbox.recorded, sandbox.observed) == (RUNNING, RUNNING)
    await box.say('kill -0 "$1"', pid)


async def test_stopping_ends_processes_and_keeps_files(box):
    await box.say("echo a >a; echo b >~/b; echo c >/tmp/c; setsid sleep 600 &")
    flying = asyncio.create_task(box.run("touch began; sleep 600"))
    await box.until("[ -e began ]")
    await box.stop()
    assert (await flying).ending == pb.ENDING_UNKNOWN
    assert await box.states() == (STOPPED, STOPPED)
    assert (await box.say(f"ls; cat ~/b /tmp/c; {SLEEPERS}")).split() == ["a", "began", "b", "c", "0"]
    assert await box.states() == (RUNNING, RUNNING)


async def test_removing_deletes_files_and_can_be_repeated(box):
    await box.say("touch a ~/b /tmp/c")
    await box.remove()
    await box.remove()
    assert await box.states() is None
    assert (await box.run("echo ran", exec_id="a")).ending == pb.ENDING_SANDBOX_MISSING
    await box.start()
    assert await box.say("ls; ls ~; ls /tmp; echo ran", exec_id="a") == "ran"


async def test_more_than_a_ceiling_is_refused(new_box, decide):
    await decide(sandbox=SandboxSpec(memory_mib=16385))
    box = new_box()
    with pytest.raises(Refusal, match=r"memory_mib.*16384") as refusal:
        await box.start()
    assert refusal.value.code == ERROR_CODE_INVALID
    assert await box.states() is None


async def test_another_workspace_cannot_start_a_projects_sandbox(new_box, scope):
    scope.workspace_id = new_id()
    with pytest.raises(Refusal) as refusal:
        await new_box().start()
    assert refusal.value.code == ERROR_CODE_NOT_FOUND


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
async def test_a_restart_keeps_files_and_results_and_runs_nothing_twice(
    new_box, process, runner, backend, request, number
):
    process = runner or process
    box = new_box("main", pb.SANDBOX_KIND_PROJECT)
    await box.start()
    await box.say("setsid sleep 600 & echo done", exec_id="finished")
    script = "echo once >>log; sleep 600"
    flying = asyncio.create_task(box.run(script, exec_id="flying"))
    await box.until("[ -s log ]")
    parent = request.getfixturevalue("podman") if backend == "podman" else process.process
    started = psutil.Process(parent.pid).children(recursive=True)
    if backend == "podman":
        started = [each for each in started if is_a_sandboxs(each)]
    assert started

    await process.end(number)
    await asyncio.gather(flying, return_exceptions=True)
    async with asyncio.timeout(30):
        while any(map(is_alive, started)):
            await asyncio.sleep(0.02)

    process.start()
    if runner:
        await runner.until(connected=True)
    assert await box.states() == (RUNNING, STOPPED)
    assert (await box.run(script, exec_id="flying")).ending == pb.ENDING_UNKNOWN
    assert await box.say("false", exec_id="finished") == "done"
    assert (await box.say(f"cat log; {SLEEPERS}")).split() == ["once", "0"]
