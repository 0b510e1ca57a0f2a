"""A second person, on a machine of their own, through the command alone."""

import json
import subprocess

import pytest

from support.installation import installed
from support.repositories import DONE, Repository, team, write
from tallyworks.scripted import ScriptedProvider


def typing(installation, lines, *arguments, status=0):
    with installation.start(*arguments, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(lines)
    assert process.returncode == status, err
    return out + err


@pytest.mark.long
def test_a_developer_joins_runs_a_ticket_sees_no_bill_and_is_removed(tallyworks, tmp_path):
    repository = Repository.make(tmp_path / "team")
    for hidden in ("team-hidden-1", "team-hidden-2"):
        tallyworks.run("project", "create", hidden)
    tallyworks.run("project", "create", "team", "--repo", repository.path)
    link = tallyworks.json("member", "invite", "--project", "team")["link"]
    with installed() as laptop, ScriptedProvider(team(write(), DONE)) as provider:
        model = tallyworks.add_provider("team", provider)
        assert (
            "localhost only"
            in laptop.run("login", "http://tallyworks.example", "--name", "dev1", status=2).stderr
        )
        assert "dev1" in typing(laptop, "a long enough password\n", "login", link, "--name", "dev1")

        run = ("run", "Add a note", "--project", "team", "--budget", "1", "--model", model, "--json")
        done = laptop.run(*run, env={"GROQ_API_KEY": "stays-on-the-laptop"})
        report = json.loads(done.stdout)
        assert (report["tickets"][0]["outcome"], report["spent_usd"]) == ("ready", None)
        assert "$0.0" not in done.stderr
        assert "GROQ_API_KEY" not in done.stderr
        assert "maintainer" in laptop.run("merge", "Add a note", status=2).stderr
        assert "--mine" in laptop.run("spend", "--project", "team", status=2).stderr
        assert not (laptop.home / "secrets.json").exists()

        laptop.run("logout")
        typing(laptop, "not the password\n", "login", tallyworks.url, "--name", "dev1", status=2)
        assert "not a token" in typing(laptop, "tw_\u2026\n", "login", tallyworks.url, "--token", status=2)
        reset = tallyworks.json("member", "reset-password", "dev1")["link"]
        assert "dev1" in typing(laptop, "a newer long password\n", "login", reset)
        assert "own machine" in laptop.run("key", "rotate-master", status=2).stderr
        mistyped = laptop.run("run", "A note", "--project", "taem", "--budget", "1", status=2)
        assert "no project named 'taem'" in mistyped.stderr
        tallyworks.run("member", "set", "dev1", "maintainer", "--project", "team")
        assert laptop.json("report")["spent_usd"]
        tallyworks.run("member", "remove", "dev1")
        assert "tallyworks login" in laptop.run("whoami", status=2).stderr
