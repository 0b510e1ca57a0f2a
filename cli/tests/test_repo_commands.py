"""Slips that `repo` and `runner` catch or forgive before they reach the platform."""

from pathlib import Path
from unittest.mock import MagicMock

import pytest

from tallyworks.cli.commands import locations, repo
from tallyworks.cli.output import Problem


@pytest.fixture
def client(monkeypatch):
    client = MagicMock()
    client.find_project.return_value = {"id": "1", "name": "p", "repository": "https://git.test/a/b.git"}
    for module in (repo, locations):
        monkeypatch.setattr(module, "connect", lambda: client)
    for name in ("save_git_token", "_show", "_load", "tickets"):
        monkeypatch.setattr(repo, name, MagicMock())
    return client


def test_a_runner_that_is_not_signed_in_starts_no_platform(client, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYWORKS_HOME", str(tmp_path))
    with pytest.raises(Problem, match="tallyworks login"):
        locations.runner()


def test_a_runners_folders_are_taken_from_where_the_person_stands(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Problem, match="no folder typo"):
        locations.runner(browse=Path("typo"))
    monkeypatch.setattr(locations, "_show", MagicMock())
    locations.pick("shop", "p")
    assert client.ask.call_args.kwargs["path"] == str(tmp_path / "shop")


def test_a_projects_url_may_be_spelt_with_another_ending(client):
    repo.adopt("https://git.test/a/b/", "p")
    assert "adoptRepository" in client.ask.call_args.args[0]
    with pytest.raises(Problem, match="project set --project p --repo"):
        repo.adopt("https://git.test/a/c", "p")


def test_issues_are_named_as_their_keys_are(client):
    repo.issues(["#12", "7"], "p")
    assert client.ask.call_args.kwargs["numbers"] == [12, 7]
    with pytest.raises(Problem, match="'bug' is no issue's number"):
        repo.issues(["bug"], "p")
