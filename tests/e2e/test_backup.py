"""A backup that is taken in the middle of a run, and restored into a new home."""

import tarfile
import threading

import pytest

from support import aftermath
from support.repositories import DONE, FILES, Repository, team, write
from tallyworks.scripted import ScriptedProvider


@pytest.mark.long
def test_a_backup_during_a_run_restores_keys_ledger_log_and_repository(tallyworks, fresh, tmp_path):
    reached, saved = threading.Event(), threading.Event()

    def pause(request):
        reached.set()
        saved.wait(200)
        return DONE

    file, project = tmp_path / "backup.tar", ("--project", "archive")
    script = team(
        *(write(name, text) for name, text in FILES.items()), pause, *map(write, FILES, FILES.values()), DONE
    )
    with ScriptedProvider(script) as provider:
        model = tallyworks.add_provider("archived", provider)
        project_id = tallyworks.json("project", "create", "archive")["id"]
        tallyworks.run("repo", "create", *project)
        work = ("Add totals", *project, "--budget", "5", "--model", model, "--test", "true")
        with tallyworks.start("run", *work) as run:
            try:
                assert reached.wait(120)
                log, ledger = (
                    aftermath.log_of(tallyworks, project_id),
                    aftermath.ledger_of(tallyworks, project_id),
                )
                tallyworks.run("backup", file)
            finally:
                saved.set()
            assert run.wait() == 0
        assert file.stat().st_mode & 0o777 == 0o600
        assert "exists" in tallyworks.run("backup", file, status=2).stderr
        assert "not empty" in tallyworks.run("restore", file, status=2).stderr

        (tmp_path / "cut.tar").write_bytes(file.read_bytes()[:-20_000])
        assert "not a whole backup" in fresh.run("restore", tmp_path / "cut.tar", status=2).stderr
        fresh.run("restore", file)
        asked = len(provider.bill)
        fresh.up()
        (ticket,) = fresh.json("follow", *project)["tickets"]

    assert ticket["outcome"] == "ready"
    # The provider answers only to its key.
    assert len(provider.bill) > asked
    assert aftermath.log_of(fresh, project_id)[: len(log)] == log
    assert len(ledger) == 2
    assert all(row in aftermath.ledger_of(fresh, project_id) for row in ledger)
    kept = Repository(fresh.home / f"data/repositories/{project_id}.git")
    kept.git("fsck", "--strict")
    assert kept.read(ticket["branch"], "totals.py").decode() == FILES["totals.py"]

    fresh.run("down")
    fresh.run("backup", tmp_path / "stopped.tar")
    with tarfile.open(tmp_path / "stopped.tar") as archive:
        assert f"data/repositories/{project_id}.git/refs/heads/{ticket['branch']}" in archive.getnames()
