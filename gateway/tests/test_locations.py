"""A shared installation, whose repositories are mounted and whose sandboxes are containers."""

import pytest

from support.repositories import DONE, Repository, shell, team, write
from support.workshop import start_services, workshop
from tallyworks.cli.output import Problem
from tallyworks.gateway.access import MAINTAINER
from tallyworks.scripted import call


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tmp_path_factory.mktemp("base")


@pytest.fixture(scope="module")
async def gateway(stack, base, podman):
    # The scripted provider is on loopback.
    shared = {"local": False, "mount_base": base, "allowed_networks": "127.0.0.1"}
    stack.settings = type(stack.settings)(**dict(stack.settings) | shared)
    return await start_services(stack, **podman.variables)


@pytest.mark.long
async def test_a_ticket_reaches_its_branch_in_a_mounted_folder_through_podman(stack, gateway, base):
    routes = "tail -n +2 /proc/net/route | wc -l"
    async with workshop(stack, gateway, base / "shop") as shop:
        await shop.open(setup=f"{routes} >routes", test="grep -q changed notes.txt || [ ! -e notes.txt ]")
        ticket = await shop.run(
            team(
                shell(f"echo $container; cat routes; {routes}"),
                write(),
                call("edit_file", path="notes.txt", old="note", new="changed note"),
                DONE,
            )
        )
        assert ticket["outcome"] == "READY", ticket
        assert (await shop.results())[0].split()[:3] == ["podman", "2", "0"]
        assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]
        assert shop.repository.read(ticket["branch"], "notes.txt") == b"A changed note.\n"
        assert await shop.get("location", "{ kind }") == {"kind": "MOUNTED"}
        plan = await shop.do("adoptRepository", "{ planId }")
        assert await shop.do("decideAdoption", "{ state }", approve=True, **plan) == {"state": "READY"}
        assert len(shop.repository.branches()) == 2


async def test_a_mounted_folder_is_strictly_below_the_base_and_need_not_exist(gateway, base, tmp_path):
    maintainer = await gateway.person(MAINTAINER, beside=await gateway.person())
    create = 'mutation($path: String!) { createProject(name: "p", repository: $path) { id } }'
    (base / "out").symlink_to(tmp_path)
    for path in (base, base / "..", base / "out/x", tmp_path, f"file://{base}/x"):
        with pytest.raises(Problem, match=r"is not below|its own disk"):
            await maintainer.ask(create, path=str(path))
    project_id = (await maintainer.ask(create, path=str(base / "later")))["id"]

    async def read():
        return await maintainer.ask(
            "query($id: ID!) { repositoryTree(projectId: $id) { __typename } }", id=project_id
        )

    look = "query($path: String!) { mountedFolder(path: $path) { exists isRepository } }"
    assert await maintainer.ask(look, path=str(base / "later")) == {"exists": False, "isRepository": False}
    with pytest.raises(Problem, match="later does not exist"):
        await read()
    (base / "later").mkdir()
    with pytest.raises(Problem, match="later is not a git repository"):
        await read()
    (base / "later").rmdir()
    (base / "later").symlink_to(Repository.make(tmp_path / "private").path)
    with pytest.raises(Problem, match="not below TALLYWORKS_MOUNT_BASE"):
        await read()
    with pytest.raises(Problem, match="is not below"):
        await maintainer.ask(look, path=str(base / "later"))
