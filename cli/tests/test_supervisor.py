"""The supervisor, running small programs that stand in for the services."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict, replace

import psutil
import pytest

from tallyworks.cli.local import Home, launcher, logs, processes, supervisor
from tallyworks.cli.local.processes import SUPERVISOR, Record, recorded, wait_until
from tallyworks.cli.local.supervisor import Job
from tallyworks.cli.output import Problem

SLEEP = ["/bin/sleep", "60"]


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "my home")
    home.create()
    yield home
    launcher.down(home)


def shell(name, script, stop_order=0):
    return Job(name, ["/bin/sh", "-c", script], {"PATH": "/usr/bin:/bin"}, stop_order)


def wait_for_log(home, name, text):
    assert wait_until(lambda: text in logs.tail(home.log(name)), 20)


@pytest.mark.parametrize(
    ("last_delay_s", "lived_s", "delay_s"),
    [(None, 1, 0), (0, 1, 0.25), (0.25, 1, 0.5), (8, 1, 10), (10, 29, 10), (10, 30, 0)],
)
def test_restarts_slow_down_until_a_process_stays_up(last_delay_s, lived_s, delay_s):
    assert supervisor.next_delay_s(last_delay_s, lived_s) == delay_s


def test_a_killed_process_is_started_again_and_its_neighbour_is_left_alone(home):
    supervisor.start(home, [Job("one", SLEEP, {}), Job("two", SLEEP, {})])
    before = recorded(home)
    before["one"].process().kill()
    assert wait_until(lambda: recorded(home)["one"].pid != before["one"].pid, 20)
    assert recorded(home)["one"].process()
    assert recorded(home)["two"] == before["two"]


@pytest.mark.parametrize("supervisor_is_killed", [False, True])
def test_down_stops_each_stage_before_the_next_and_leaves_no_descendant(home, supervisor_is_killed):
    script = "trap 'sleep {}; echo {} >> ../stopped; exit' TERM; sleep 60 & echo ready; wait"
    first, last = script.format(0.2, "first"), script.format(0, "last")
    supervisor.start(home, [shell("last", last, stop_order=1), shell("first", first)])
    wait_for_log(home, "first", "ready")
    wait_for_log(home, "last", "ready")
    parent = recorded(home)[SUPERVISOR].process()
    family = [Record.of(process.pid) for process in (parent, *parent.children(recursive=True))]
    if supervisor_is_killed:
        parent.kill()
        assert wait_until(lambda: not home.is_supervised(), 20)

    assert launcher.down(home)

    assert (home.path / "stopped").read_text().split() == ["first", "last"]
    assert [record for record in family if record.process()] == []
    assert not launcher.down(home)


def test_a_process_that_ignores_the_signal_is_killed():
    command = ["/bin/sh", "-c", "trap '' TERM; echo; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as stubborn:
        stubborn.stdout.readline()
        processes.stop([Record.of(stubborn.pid)], grace_s=0.1)
        assert stubborn.wait() == -signal.SIGKILL


def test_a_stranger_who_was_given_a_recorded_pid_is_not_signalled(home):
    with subprocess.Popen(SLEEP) as stranger:
        earlier = replace(Record.of(stranger.pid), birth="an-earlier-boot/100")
        home.remember("processes", {SUPERVISOR: asdict(earlier), "gateway": asdict(earlier)})
        assert not launcher.down(home)
        assert stranger.poll() is None
        stranger.kill()


def test_down_in_a_copy_of_a_running_home_leaves_the_original_running(home, tmp_path):
    supervisor.start(home, [Job("one", SLEEP, {})])
    copy = Home(shutil.copytree(home.path, tmp_path / "copy"))
    assert not launcher.down(copy)
    assert all(record.process() for record in recorded(home).values())


def test_deleting_a_home_stops_its_processes(home):
    supervisor.start(home, [Job("one", SLEEP, {})])
    records = recorded(home).values()
    shutil.rmtree(home.path)
    assert wait_until(lambda: not any(record.process() for record in records), 20)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (shell("broken", "echo no such table; exit 3"), "no such table"),
        (Job("broken", ["/no/such/program"], {}), "No such file"),
    ],
)
def test_a_process_that_cannot_start_is_named_with_the_end_of_its_log(home, job, reason):
    supervisor.start(home, [Job("fine", SLEEP, {}), job])
    with pytest.raises(Problem, match=f"(?s)The broken process cannot start.*{reason}"):
        launcher.wait_until_healthy(home, ["fine", "broken"], lambda name: name == "fine")


def test_a_log_stays_within_its_limit_and_keeps_its_end(home):
    script = f"yes | head -c {2 * logs.LIMIT_BYTES}; sleep 1; echo later; exec sleep 60"
    supervisor.start(home, [shell("chatty", script)])
    wait_for_log(home, "chatty", "later")
    older = home.path / "logs" / "chatty.log.1"
    assert wait_until(lambda: older.exists() and home.log("chatty").stat().st_size <= logs.LIMIT_BYTES, 20)
    assert older.stat().st_size == logs.LIMIT_BYTES


def test_a_job_gets_only_its_own_environment_and_works_inside_the_home(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-user")
    script = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]), flush=True)"
    supervisor.start(home, [Job("one", [sys.executable, "-c", script], {"LC_ALL": "C.UTF-8", "A": "secret"})])
    wait_for_log(home, "one", "secret")
    seen = json.loads(home.log("one").read_text().splitlines()[0])
    assert seen == [str(home.run), {"LC_ALL": "C.UTF-8", "A": "secret"}]
    assert "OPENAI_API_KEY" not in psutil.Process(recorded(home)[SUPERVISOR].pid).environ()
