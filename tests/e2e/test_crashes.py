"""Nothing is lost and nothing runs twice, whichever process dies. CRASH_KILLS and CRASH_SEED set the test."""

import json
import os
import re
import signal
from collections import Counter
from dataclasses import replace

import pytest

from support import aftermath
from support.crashes import KILLS, SHORT_LEASES, STALLED_S, VICTIMS, Saboteur, WatchedRun, until
from support.repositories import APPROVE, DONE, Repository, is_review, shell, team, title_of, write
from tallyworks.scripted import ScriptedProvider, call

TICKETS = "- [ ] alpha\n- [ ] beta\n- [ ] gamma (depends on alpha)\n"
SETUP = "touch built.out; sleep 0.2"
TEST = "python3 -m unittest -v"
UNKNOWN = "outcome is unknown"


def source_of(name, value):
    return f"def {name}():\n    return {value}\n"


def check_of(name):
    return (
        f"import unittest\n\nfrom {name} import {name}\n\n\nclass Test(unittest.TestCase):\n"
        f"    def test_{name}(self):\n        self.assertEqual({name}(), 42)\n"
    )


def mark(request):
    """A command that shows how often it has run: no other writes the same line."""
    file = f"{title_of(request)}.marks"
    return shell(f"echo {request.step} >> {file}; sleep 0.3; echo marks: $(grep -cx {request.step} {file})")


def agents(request):
    """The first hand-in fails its test. A step whose outcome is unknown is taken again, as a new call."""
    name = title_of(request)
    plan = [
        write(f"{name}.py", source_of(name, 41)),
        write(f"test_{name}.py", check_of(name)),
        call("run_setup"),
        mark(request),
        DONE,
        call("edit_file", path=f"{name}.py", old="41", new="42"),
        mark(request),
        DONE,
    ]
    if is_review(request):
        plan = [mark(request), APPROVE]
    taken = sum(message.role == "tool" and UNKNOWN not in message.text for message in request.messages)
    return replace(plan[taken], chunk_delay_s=0.04)


def check_log(log):
    assert [event["number"] for event in log] == list(range(1, len(log) + 1))
    assert not [event for event in log if event["type"] in ("failed", "retry_scheduled", "sent_back")]
    for ticket_id in {event["ticketId"] for event in log} - {None}:
        kinds = [event["type"] for event in log if event["ticketId"] == ticket_id]
        steps = [kind for kind in kinds if kind in ("model_asked", "model_answered", "tool_returned")]
        assert steps == ["model_asked", "model_answered", "tool_returned"] * (len(steps) // 3)
        once_for_each_hand_in = ("committed", "pushed", "tests_ran")
        assert [kinds.count(kind) for kind in once_for_each_hand_in] == [2, 2, 2]
    counted = {found for event in log for found in re.findall(r"^marks: (\d+)$", event["detail"], re.M)}
    assert counted == {"1"}


def check_branches(repository, base, tickets, log):
    assert repository.git("rev-parse", "main") == base
    assert sorted(repository.branches()) == sorted(ticket["branch"] for ticket in tickets)
    for ticket in tickets:
        name, branch = ticket["title"], ticket["branch"]
        names = ["alpha", name] if name == "gamma" else [name]
        files = {file for each in names for file in (f"{each}.py", f"test_{each}.py", f"{each}.marks")}
        assert set(repository.changed(branch)) == files
        assert repository.git("rev-parse", branch) == ticket["commit"]
        assert int(repository.git("rev-list", "--count", f"main..{branch}")) == 2 * len(names)
        assert repository.read(branch, f"{name}.py").decode() == source_of(name, 42)
        assert repository.read(branch, f"test_{name}.py").decode() == check_of(name)

        marks = repository.read(branch, f"{name}.marks").split()
        unknown = sum(event["ticketId"] == ticket["id"] and UNKNOWN in event["detail"] for event in log)
        assert len(set(marks)) == len(marks)
        assert 2 <= len(marks) <= 2 + unknown


def check_money(provider, ledger, log, tickets, metering_kills):
    """Only a call that was under way when metering died may be asked again, and it has a row of its own."""
    unconfirmed = [row for row in ledger if row["estimated"]]
    assert len(unconfirmed) <= metering_kills * len(tickets)
    aftermath.check_ledger(provider, ledger, answers=sum(event["type"] == "model_answered" for event in log))

    for ticket in tickets:
        asked = [each for each in provider.requests if title_of(each) == ticket["title"]]
        repeats = len(asked) - len({(is_review(each), each.step) for each in asked})
        assert repeats <= sum(row["ticketId"] == ticket["id"] for row in unconfirmed)


def harassed_run(tallyworks, saboteur, provider, folder):
    """Returns what it counted."""
    repository = Repository.make(folder / "repository")
    base = repository.git("rev-parse", "main")
    (folder / "tickets.md").write_text(TICKETS)
    provider.requests.clear()
    provider.bill.clear()
    earlier_kills = saboteur.done["metering"]
    progress = folder / "progress"
    arguments = (
        *("--tickets", folder / "tickets.md", "--repo", repository.path, "--project", folder.name),
        *("--budget", "20", "--model", "acme/scripted", "--setup", SETUP, "--test", TEST, "--json"),
    )
    with progress.open("w") as errors, tallyworks.start("run", *arguments, stderr=errors) as command:
        try:
            until(lambda: "Checking the base" in progress.read_text(), "the run to start")
            project_id = tallyworks.api.project_id(folder.name)
            saboteur.harass(WatchedRun(tallyworks, project_id))
            report, _ = command.communicate(timeout=STALLED_S)
        finally:
            command.kill()
    assert command.returncode == 0, f"{report}\n{progress.read_text()}"
    tickets = json.loads(report)["tickets"]
    assert [(each["outcome"], each["tests"]["result"]) for each in tickets] == [("ready", "passed")] * 3

    saboteur.await_health()
    log, ledger = aftermath.log_of(tallyworks, project_id), aftermath.ledger_of(tallyworks, project_id)
    check_log(log)
    check_branches(repository, base, tickets, log)
    check_money(provider, ledger, log, tickets, saboteur.done["metering"] - earlier_kills)
    assert not provider.refusals
    assert aftermath.held_micros(tallyworks, project_id) == 0
    assert not aftermath.sandboxes_left(tallyworks, project_id)
    return Counter(
        runs=1,
        events=len(log),
        unknown_outcomes=sum(UNKNOWN in event["detail"] for event in log),
        **aftermath.money_of(provider, ledger),
    )


@pytest.mark.long
def test_a_command_that_a_crash_interrupts_is_never_run_again(fresh, tmp_path):
    def kill(*names):
        for process in fresh.json("status")["processes"]:
            if process["name"] in names:
                os.kill(process["pid"], signal.SIGKILL)

    crashes = {
        "worker": lambda: kill("execution"),
        "everything": lambda: kill(*VICTIMS),
        "shutdown": lambda: (fresh.run("down"), fresh.up()),
    }
    script = "echo {0} >> marks; touch /tmp/{0}; while [ -e /tmp/{0} ]; do sleep 0.1; done; echo over"
    commands = [shell(script.format(name)) for name in crashes]
    repository = Repository.make(tmp_path / "repository")
    fresh.environment |= SHORT_LEASES
    fresh.up()
    with ScriptedProvider(team(*commands, DONE)) as provider:
        work = ("Leave marks", "--repo", repository.path, "--project", "marks", "--budget", "5")
        fresh.run("run", *work, "--model", fresh.add_provider("acme", provider), "--detach")
        for name, crash in crashes.items():
            pattern = f"data/broker/*/sandboxes/*/tmp/{name}"
            (begun,) = until(lambda: list(fresh.home.glob(pattern)), "the command to begin")  # noqa: B023
            crash()
            begun.unlink(missing_ok=True)
        (ticket,) = fresh.json("follow", "--project", "marks")["tickets"]

    assert repository.read(ticket["branch"], "marks").decode().split() == list(crashes)
    survived, *ended = (request.last_result for request in provider.requests[1:4])
    assert survived == "over\n"
    assert [UNKNOWN in result for result in ended] == [True, True]


@pytest.mark.timeout(300 + 30 * KILLS)
def test_runs_lose_nothing_and_repeat_nothing_whatever_is_killed(fresh, tmp_path):
    fresh.environment |= SHORT_LEASES
    fresh.up()
    saboteur, totals = Saboteur(fresh), Counter()
    with ScriptedProvider(agents) as provider, saboteur.reporting(tmp_path):
        fresh.add_provider("acme", provider, "anthropic")
        while saboteur.to_do:
            totals += harassed_run(fresh, saboteur, provider, tmp_path / f"run-{totals['runs'] + 1}")
    print(dict(totals))
