"""`tallyworks repo`, as a person uses it."""

from support.repositories import Repository
from tallyworks.core.names import new_id


def test_a_kept_repository_is_made_read_and_cloned_without_leaving_a_token(tallyworks, tmp_path):
    project = ("--project", f"kept-{new_id()[-8:]}")
    assert tallyworks.json("repo", "create", "--branching", "staged", *project)["state"] == "READY"
    tallyworks.run("repo", "clone", tmp_path / "clone", *project)
    clone = Repository(tmp_path / "clone")
    clone.git("fetch")
    assert "origin/qa" in clone.git("branch", "--remotes")
    found = tallyworks.run("repo", "search", "# branching", cwd=clone.path).stdout
    assert "BRANCHING.md:1:# Branching" in found
    assert tallyworks.token not in (clone.path / ".git" / "config").read_text()


def test_a_checkout_is_adopted_by_approving_the_plan_that_was_shown(tallyworks, tmp_path):
    checkout = Repository.make(tmp_path / "shop")
    shown = tallyworks.run("repo", "adopt", "--project", f"adopted-{new_id()[-8:]}", cwd=checkout.path).stdout
    assert checkout.branches() == []
    command = shown.partition("To run all of it:")[2].partition("\n")[0].split()
    tallyworks.run(*command[1:])
    (branch,) = checkout.branches()
    assert checkout.changed(branch) == [".github/pull_request_template.md", "BRANCHING.md"]
    history = tallyworks.run("repo", "history", cwd=checkout.path).stdout
    assert f"  {tallyworks.api.ask('{ me { name } }')['name']}  approved" in history
