"""Repositories that the platform keeps."""

import asyncio
import os
import shutil
import subprocess

import pytest

from support.repositories import DONE, Repository, team, title_of, write
from tallyworks.execution import repositories
from tallyworks.execution.repositories import steps
from tallyworks.execution.services import Services
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_VIEWER
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Actor, Scope


@pytest.fixture
async def empty(shop):
    """A project with no repository. `repository` is where its kept one will be."""
    await shop.do("updateProject", "{ id }", repository="")
    shop.repository = Repository(shop.stack.settings.kept_dir / f"{shop.project_id}.git")
    return shop


def ensure(shop):
    owner = shop.owner.account_id
    scope = Scope(
        workspace_id=shop.owner.workspace_id,
        payer_id=owner,
        actor=Actor(kind=ACTOR_KIND_USER, id=owner),
        project_id=shop.project_id,
    )
    return repositories.ensure(Services(shop.stack.runtimes["execution"]), scope)


async def test_a_project_gets_one_repository_however_often_it_is_asked_for(empty, monkeypatch):
    monkeypatch.setattr(empty.stack.settings, "local", False)
    projects = await asyncio.gather(*(ensure(empty) for _ in range(3)))
    assert {project.repository for project in projects} == {"kept"}
    git = empty.repository.git
    assert git("rev-list", "--count", "main") == "1"
    assert git("ls-tree", "-r", "--name-only", "HEAD").split() == [
        ".github/pull_request_template.md",
        "BRANCHING.md",
    ]


async def test_a_project_that_has_a_repository_keeps_it(shop):
    assert (await ensure(shop)).repository == str(shop.repository.path)
    assert (await shop.refused("createRepository", "{ state }")).code == "CONFLICT"


async def test_staged_work_survives_its_mirror_and_is_merged_into_dev_then_promoted(empty, monkeypatch):
    monkeypatch.setattr(empty.stack.settings, "local", False)
    made = await empty.do("createRepository", "{ state provenance host }", branching="STAGED")
    assert made == {"state": "READY", "provenance": "CREATED", "host": "KEPT"}
    script, first = team(lambda request: write(f"{title_of(request)}.txt"), DONE), "# first\nDo it.\n\n"
    await empty.run(script, file=first)
    shutil.rmtree(empty.stack.settings.mirrors_dir / f"{empty.project_id}.git")
    await empty.start(script, file=f"{first}# second\nDepends on: first\n")
    _, ticket = (await empty.rest("READY", "READY"))["tickets"]
    for title in ("first", "second"):
        await empty.do("merge", "{ state }", ticket=title)

    def holders():
        return empty.repository.git(
            "branch", "--format=%(refname:short)", "--contains", ticket["commit"]
        ).split()

    assert holders() == ["dev", ticket["branch"]]
    assert "newer commit" in str(await empty.refused("promoteBranch", "{ name }", into="qa", commit="0000"))
    assert (await empty.refused("promoteBranch", "{ name }", into="dev")).code == "INVALID"
    for into in ("main", "qa"):
        await empty.do("promoteBranch", "{ name }", into=into)
    assert holders() == ["dev", "qa", ticket["branch"]]
    assert await empty.do("promoteBranch", "{ commit }", into="main") == {"commit": ticket["commit"]}


@pytest.mark.parametrize("done", [1, 2, 3, 5])
async def test_creation_goes_on_after_a_crash_between_a_step_and_its_record(empty, monkeypatch, done):
    record = steps._record

    async def crash(services, scope, seen, place, error):
        if place + 1 == done:
            raise ConnectionError
        return await record(services, scope, seen, place, error)

    with monkeypatch.context() as patch:
        patch.setattr(steps, "_record", crash)
        await empty.refused("createRepository", "{ state }", branching="STAGED")
    assert await empty.get("repository", "{ state }") == {"state": "UNFINISHED"}
    assert (await ensure(empty)).repository == "kept"
    git = empty.repository.git
    assert git("branch", "--format=%(refname:short)").split() == ["dev", "main", "qa"]
    assert (git("rev-list", "--count", "--all"), git("config", "receive.denyDeletes")) == ("1", "true")


async def git_as(token, folder, *arguments):
    helper = f"credential.helper=!echo username=me; echo password={token} #"
    command = ["git", "-c", "credential.helper=", "-c", helper, *arguments]
    options = {"cwd": folder, "env": os.environ | {"GIT_TERMINAL_PROMPT": "0"}, "text": True}
    return await asyncio.to_thread(subprocess.run, command, capture_output=True, **options)


@pytest.mark.parametrize("protocol", ["0", "2"])
async def test_a_member_clones_and_fetches_and_nobody_pushes(empty, protocol):
    url = (await empty.do("createRepository", "{ cloneUrl }"))["cloneUrl"]
    # With this many, git compresses its request.
    for number in range(30):
        commit = empty.repository.git("commit-tree", "-p", "main", "-m", str(number), "main^{tree}")
        empty.repository.git("branch", f"b{number}", commit)
    viewer = await empty.gateway.person(MEMBER_ROLE_VIEWER, beside=empty.owner)
    cloned = await git_as(viewer.token, empty.folder, "-c", f"protocol.version={protocol}", "clone", url)
    assert cloned.returncode == 0, cloned.stderr
    clone = Repository(empty.folder / "p")
    assert (clone.path / "BRANCHING.md").exists()
    assert clone.git("rev-parse", "origin/b29") == commit

    empty.repository.git("update-ref", "refs/heads/main", commit)
    await git_as(viewer.token, clone.path, "pull")
    assert clone.git("rev-parse", "HEAD") == commit
    assert (
        "only be cloned" in (await git_as(empty.owner.token, clone.path, "push", "origin", "HEAD:x")).stderr
    )
    outsider = await empty.gateway.person()
    assert "no such project" in (await git_as(outsider.token, clone.path, "fetch")).stderr
    assert "Authentication failed" in (await git_as("wrong", clone.path, "fetch")).stderr


async def test_no_project_can_name_another_s_kept_repository(empty):
    await ensure(empty)
    path, link = empty.repository.path, empty.folder / "link"
    link.symlink_to(path.parent)
    mirror = empty.stack.settings.mirrors_dir / path.name
    escaped = f"file://{path}".replace("repositories", "%72epositories")
    for name in (path, path.with_suffix(""), link / path.name, escaped, mirror, "kept"):
        query = 'mutation($at: String!) { createProject(name: "other", repository: $at) { id } }'
        with pytest.raises(Exception, match=r"platform's own|absolute path"):
            await empty.owner.ask(query, at=str(name))
