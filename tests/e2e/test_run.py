"""`tallyworks run`, and what a person does around it, through the command alone."""

import json
import re
import signal
from decimal import Decimal

import pytest

from support.repositories import DONE, FILES, Repository, is_review, shell, team, together, write
from tallyworks.core.names import new_id
from tallyworks.scripted import Call, Model, Reply, ScriptedProvider, call

PRICES = Model("3", "15", "0.30", "3.75", cache_minimum=100)
FIX = call("edit_file", path="totals.py", old="round(sum(prices), 2)", new="round(sum(prices) + 1e-9, 2)")


@pytest.fixture
def repository(tmp_path):
    return Repository.make(tmp_path / f"shop-{new_id()[-8:]}")


@pytest.fixture(scope="module")
def served(tallyworks):
    with ScriptedProvider(team(DONE), {"scripted": PRICES}, key=f"key-{new_id()}") as provider:
        for dialect in ("openai", "anthropic"):
            tallyworks.add_provider(f"run-{dialect}", provider, dialect, "3/15/0.30/3.75")
        yield provider


@pytest.fixture
def provider(served):
    served.bill.clear()
    served.requests.clear()
    return served


def arguments(budget="2", dialect="anthropic"):
    return (
        "run",
        "Fix the rounding in totals",
        "--repo",
        ".",
        "--budget",
        budget,
        "--model",
        f"run-{dialect}/scripted",
    )


def sandbox_files(tallyworks):
    return list((tallyworks.home / "data" / "broker").glob("**/project/totals.py"))


def everything_in(repository):
    """The checkout and git's own files, but for the objects and refs that a new branch brings."""
    files = (file for file in repository.path.rglob("*") if file.is_file())
    return {
        file: file.read_bytes() for file in files if not re.search("/objects/|/heads/tallyworks/", str(file))
    }


@pytest.mark.parametrize("dialect", ["openai", "anthropic"])
def test_a_ticket_becomes_a_tested_branch_and_the_ledger_equals_the_bill(
    tallyworks, provider, repository, dialect
):
    provider.script = team(
        call("read_file", path="totals.py"), together(FIX, shell("python3 -m unittest")), DONE
    )
    (repository.path / "totals.py").write_text(FILES["totals.py"] + "# Not committed.\n")
    (repository.path / "staged.txt").write_text("Staged.\n")
    repository.git("add", "staged.txt")
    before = everything_in(repository)

    done = tallyworks.run(*arguments(dialect=dialect), "--json", cwd=repository.path)

    report = json.loads(done.stdout)
    (ticket,) = report["tickets"]
    assert (ticket["title"], ticket["outcome"]) == ("Fix the rounding in totals", "ready")
    assert ticket["tests"]["summary"] == "2 passed."
    assert repository.branches() == [ticket["branch"]]
    assert repository.read(ticket["branch"], "totals.py").endswith(b"1e-9, 2)\n")
    assert everything_in(repository) == before
    assert sandbox_files(tallyworks) == []
    assert "uncommitted changes" in done.stderr
    assert re.search(r"^\$[\d.]+ +dev: edit_file totals.py; terminal python3", done.stderr, re.MULTILINE)

    spend = tallyworks.json("spend", "--project", repository.path.name, "--calls")
    counts = ("input_tokens", "output_tokens", "cached_tokens")
    assert [
        [Decimal(row["cost_usd"]) * 10**6, *(row[name] or 0 for name in counts)] for row in spend["calls"]
    ] == [[entry.cost_micros, *(getattr(entry, name) for name in counts)] for entry in provider.bill]
    assert spend["total_usd"] == report["spent_usd"] == ticket["cost_usd"]


def test_a_spendthrift_model_stops_inside_the_cap_with_its_work_on_the_branch(
    tallyworks, provider, repository
):
    provider.script = lambda request: Reply(
        calls=[Call("write_file", {"path": "draft.txt", "content": f"{request.step}\n"})], output_tokens=6500
    )
    report = tallyworks.json(*arguments("0.50"), cwd=repository.path, status=1)
    (ticket,) = report["tickets"]
    assert ticket["outcome"] == "blocked"
    assert "The run's budget" in ticket["reason"]
    assert 400_000 < provider.total_micros == Decimal(report["spent_usd"]) * 10**6 <= 500_000
    assert repository.changed(ticket["branch"]) == ["draft.txt"]
    assert sandbox_files(tallyworks) == []

    provider.script = team(DONE)
    tallyworks.run("top-up", "0.50", cwd=repository.path)
    assert "READY" in tallyworks.run("follow", cwd=repository.path).stdout


def test_a_change_that_breaks_the_tests_does_not_pass_whatever_the_agents_say(
    tallyworks, provider, repository
):
    provider.script = team(write("totals.py", "def total(prices):\n    return 0\n"), DONE)
    (ticket,) = tallyworks.json(*arguments(), cwd=repository.path, status=1)["tickets"]
    assert (ticket["outcome"], ticket["tests"]["result"]) == ("blocked", "failed")
    assert "test_sum" in ticket["reason"]
    assert not any(map(is_review, provider.requests))
    assert "AssertionError" in tallyworks.run("log", "--type", "tests_ran", cwd=repository.path).stdout
    assert (
        "not passed its gates" in tallyworks.run("merge", ticket["id"], cwd=repository.path, status=2).stderr
    )


def test_the_agent_can_see_no_key(tallyworks, provider, repository):
    home = tallyworks.home
    look = f"env; cat /proc/*/{{environ,cmdline}} .git/config; git remote -v; ls {home} {repository.path}"
    provider.script = team(shell(look), FIX, DONE)
    tallyworks.run(*arguments(), cwd=repository.path, env={"SOME_SECRET": "from-the-user-s-shell"})

    seen = provider.requests[1].last_result
    assert "PAGER=cat" in seen
    assert seen.count("No such file or directory") >= 2
    kept = [value for value in json.loads((home / "secrets.json").read_text()).values() if value]
    sent = "".join(json.dumps(request.body) for request in provider.requests)
    assert [
        each for each in (provider.key, tallyworks.token, "from-the-user-s-shell", *kept) if each in sent
    ] == []
    files = [file for file in home.rglob("*") if file.is_file()]
    assert [file for file in files if provider.key.encode() in read_if_there(file)] == []


def read_if_there(file):
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""


def test_ctrl_c_stops_the_spending_and_keeps_the_work(tallyworks, provider, repository):
    provider.script = team(FIX, shell("sleep 600"))
    with tallyworks.start(*arguments(), cwd=repository.path) as process:
        assert any("sleep 600" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert process.returncode == 1
    assert "tallyworks resume" in err
    assert "Traceback" not in err
    (branch,) = repository.branches()
    assert branch in out
    assert repository.changed(branch) == ["totals.py"]
    assert sandbox_files(tallyworks) == []


@pytest.mark.long
def test_an_approval_survives_a_restart_and_counts_once(fresh, repository):
    ask = call(
        "submit_verdict", verdict="needs_decision", summary="Unclear.", question="Up?", suggestion="Yes."
    )
    approve = call("submit_verdict", verdict="approve", summary="<b>Fine</b> | *really*")
    here = {"cwd": repository.path}
    with ScriptedProvider(
        team(shell("echo \x1b[8m >> marks; touch a"), DONE, reviewer=[ask, approve])
    ) as provider:
        fresh.up()
        fresh.add_provider("acme", provider)
        fresh.run("project", "create", "shop", "--repo", repository.path)
        own_branch = ("--allow", ":commit", "--allow", ":push", "--allow", ":pull-request")
        assert fresh.json("policy", "set", "--autonomy", "ask", *own_branch, **here)["autonomy"] == "ask"
        assert (
            fresh.json("run", "Mark it", "--budget", "1", status=1, **here)["tickets"][0]["outcome"]
            == "waiting"
        )
        assert r"echo \x1b[8m >> marks" in fresh.run("inbox", **here).stdout

        fresh.run("down")
        fresh.up()
        (action,) = fresh.json("inbox", **here)["actions"]
        for _ in range(2):
            fresh.run("approve", action["id"], **here)
        assert fresh.json("follow", status=1, **here)["tickets"][0]["question"] == "Up?"
        fresh.run("answer", fresh.json("inbox", **here)["questions"][0]["id"], **here)
        (ticket,) = fresh.json("follow", **here)["tickets"]

    assert repository.read(ticket["branch"], "marks").count(b"\n") == 1
    assert r"**Review:** \<b\>Fine\</b\> \| \*really\*" in fresh.run("report", "--markdown", **here).stdout
    fresh.run("merge", ticket["id"][-8:], **here)
    assert (repository.path / "a").exists()
    assert "merged" in fresh.run("pulls", **here).stdout


def test_tickets_are_imported_once_and_finished_ones_are_counted_aloud(tallyworks, tmp_path):
    file = tmp_path / "export.csv"
    file.write_text(
        "\ufeffSummary;Issue key;Status;Description\nOne;APP-1;To Do;First\nTwo;APP-2;Done;Second\n"
    )
    tallyworks.run("project", "create", "imports")
    for _ in range(2):
        done = tallyworks.run("tickets", "import", file, "--project", "imports", "--json")
        assert [(each["title"], each["description"]) for each in json.loads(done.stdout)["tickets"]] == [
            ("One", "First")
        ]
        assert "Skipped 1" in done.stderr
    assert len(tallyworks.json("tickets", "list", "--project", "imports")["tickets"]) == 1


@pytest.mark.parametrize(
    ("command", "decision"), [("ls -la", "allow"), ("lsof", "ask"), ("ls && rm -rf /", "deny")]
)
def test_policy_check_says_what_ask_mode_decides(tallyworks, command, decision):
    answer = tallyworks.json("policy", "check", command)
    assert answer["decision"] == decision
    assert answer["reason"]


def refusal(installation, *words, **options):
    done = installation.run(*words, status=2, **options)
    assert (done.stdout, "Traceback" in done.stderr) == ("", False)
    return done.stderr


def test_a_wrong_set_up_gets_one_message_with_the_remedy(tallyworks, provider, repository, tmp_path):
    assert "git init" in refusal(tallyworks, *arguments(), cwd=tmp_path)
    assert "no commit yet" in refusal(
        tallyworks, *arguments(), cwd=Repository.make(tmp_path / "empty", {}).path
    )
    assert "Write it like 2 or 0.50" in refusal(tallyworks, *arguments("1,50"), cwd=repository.path)
    failing = refusal(tallyworks, *arguments(), "--setup", "echo no such package; false", cwd=repository.path)
    assert ("--setup" in failing, failing.count("\nno such package")) == (True, 1)
    assert (provider.requests, repository.branches(), sandbox_files(tallyworks)) == ([], [], [])


@pytest.mark.long
def test_no_key_a_wrong_key_and_no_sandbox_are_each_explained_and_lose_nothing(fresh, repository):
    run = ("run", "Add a note", "--repo", repository.path, "--budget", "1")
    fresh.run("up", "--detach", "--port", "0", env={"TALLYWORKS_BWRAP": "/bin/false"})
    assert "ANTHROPIC_API_KEY" in refusal(fresh, *run)

    with ScriptedProvider(team(write(), DONE)) as provider:
        fresh.add_provider("acme", provider)
        assert "bubblewrap" in refusal(fresh, *run)
        fresh.run("down")

        fresh.run("key", "set", "acme", "--key-env", "KEY", env={"KEY": "a-wrong-key"})
        assert re.search("acme.* key", refusal(fresh, *run))
        fresh.run("key", "set", "acme", "--key-env", "KEY", env={"KEY": provider.key})
        assert fresh.json(*run)["tickets"][0]["outcome"] == "ready"
    assert len(fresh.json("tickets", "list")["tickets"]) == 1


@pytest.mark.long
def test_the_demo_says_that_it_is_scripted_and_leaves_the_user_s_home_alone(fresh, tmp_path):
    done = fresh.run("demo", env={"TMPDIR": str(tmp_path)})
    assert "The model is scripted" in done.stderr
    assert re.search(r"READY .*\n  Branch tallyworks/.*\n  Tests  3 passed", done.stdout)
    assert not fresh.home.exists()
    assert [path.name for path in tmp_path.glob("tallyworks-demo-*/*")] == ["invoices"]
