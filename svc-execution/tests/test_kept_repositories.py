"""Repositories that the platform keeps, on an installation that allows no local paths."""

import asyncio

import pytest

from support.repositories import DONE, Repository, team, write
from tallyworks.execution import repositories
from tallyworks.execution.services import Services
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


@pytest.mark.parametrize(("branching", "target"), [("TRUNK", "main"), ("STAGED", "dev")])
async def test_a_ticket_is_merged_into_the_branch_that_the_policy_names(empty, branching, target):
    made = await empty.do("createRepository", "{ state provenance host }", branching=branching)
    assert made == {"state": "READY", "provenance": "CREATED", "host": "KEPT"}
    ticket = await empty.run(team(write(), DONE))
    await empty.do("merge", "{ state }", ticket=ticket["ticketId"])
    holders = empty.repository.git("branch", "--format=%(refname:short)", "--contains", ticket["commit"])
    assert holders.split() == [target, ticket["branch"]]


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
