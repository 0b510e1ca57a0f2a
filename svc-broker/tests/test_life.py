"""The contract of a sandbox's life, on every back end."""

import asyncio
import signal

import psutil
import pytest

from tallyworks.broker import journal
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import SandboxSpec
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_NOT_FOUND

RUNNING, STOPPED = pb.SANDBOX_STATE_RUNNING, pb.SANDBOX_STATE_STOPPED
SLEEPERS = "cat /proc/*/comm | grep -cx sleep || true"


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
async def test_a_restart_keeps_files_and_results_and_runs_nothing_twice(box, process, number):
    await box.say("setsid sleep 600 & echo done", exec_id="finished")
    script = "echo once >>log; sleep 600"
    flying = asyncio.create_task(box.run(script, exec_id="flying"))
    await box.until("[ -s log ]")
    started = process.descendants()

    await process.end(number)
    await asyncio.gather(flying, return_exceptions=True)
    _, alive = await asyncio.to_thread(psutil.wait_procs, started, 1)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []

    process.start()
    assert await box.states() == (RUNNING, STOPPED)
    assert (await box.run(script, exec_id="flying")).ending == pb.ENDING_UNKNOWN
    assert await box.say("false", exec_id="finished") == "done"
    assert (await box.say(f"cat log; {SLEEPERS}")).split() == ["once", "0"]


async def test_the_journal_drops_results_first_and_ids_much_later(box, stack):
    db = Database(stack.settings.database_url.get_secret_value(), "broker")
    stack.cleanup.push_async_callback(db.close)
    execs = journal.execs
    for exec_id, age in {"aged": journal.RESULTS_KEPT, "ancient": journal.IDS_KEPT}.items():
        await box.say("echo first", exec_id=exec_id)
        await db.execute(
            execs.update().where(execs.c.exec_id == exec_id).values(started_at=execs.c.started_at - age)
        )
    await box.say("echo first", exec_id="recent")
    await journal.prune(db)
    assert await box.say("echo second", exec_id="recent") == "first"
    assert (await box.run("echo second", exec_id="aged")).ending == pb.ENDING_UNKNOWN
    assert await box.say("echo second", exec_id="ancient") == "second"
