"""Merging, and the repositories that a run can start from."""

import asyncio
import base64
import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from support.git_hosts import serve_git
from support.repositories import DONE, FILES, Repository, shell, team, title_of, write
from tallyworks.scripted import call
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_DEVELOPER, MEMBER_ROLE_VIEWER


def own_file(request):
    return write(f"{title_of(request)}.txt")


async def pulls(shop):
    found = await shop.get("pullRequests", "{ nodes { title state gated conflicts } }")
    return {each.pop("title"): each for each in found["nodes"]}


async def test_a_merge_happens_once_of_the_gated_commit(shop):
    ticket = await shop.run(team(write(), DONE))
    git, named = shop.repository.git, {"ticket": ticket["ticketId"]}
    shop.repository.commit({"meanwhile.txt": "x\n"})
    git(
        "branch",
        "--force",
        ticket["branch"],
        git("commit-tree", "main^{tree}", "-p", ticket["commit"], "-m", "Ungated"),
    )
    developer = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
    assert (await shop.refused("merge", "{ state }", caller=developer, **named)).code == "FORBIDDEN"
    assert "newer commit" in str(await shop.refused("merge", "{ state }", commit="0000000", **named))

    merges = await asyncio.gather(*(shop.do("merge", "{ state }", **named) for _ in range(3)))
    assert merges == [{"state": "MERGED"}] * 3
    assert git("rev-parse", "main^2") == ticket["commit"]
    assert git("rev-list", "--merges", "--count", "main") == "1"
    assert (shop.repository.path / "notes.txt").exists()
    assert git("status", "--porcelain") == ""
    assert await shop.get("ticket", "{ state }", **named) == {"state": "DONE"}
    assert await shop.get("run", "{ state }") == {"state": "CLOSED"}
    assert "has been merged" in str(await shop.refused("comment", text="More.", **named))


async def test_a_merge_never_touches_uncommitted_work_or_takes_an_ungated_branch(shop):
    blocked = await shop.run(team(shell("echo 'raise OSError' >> totals.py"), DONE), "Break it")
    assert "not passed its gates" in str(await shop.refused("merge", "{ state }", ticket=blocked["ticketId"]))

    ticket = await shop.run(team(write(), DONE))
    (shop.repository.path / "totals.py").write_text("mine")
    assert "uncommitted changes" in str(await shop.refused("merge", "{ state }", ticket=ticket["ticketId"]))
    assert (shop.repository.path / "totals.py").read_text() == "mine"
    assert shop.repository.git("rev-list", "--count", "main") == "1"


async def test_a_ticket_merges_after_its_dependency_and_a_merge_by_hand_is_noticed(shop):
    await shop.start(team(own_file, DONE), file="# first\nDo it.\n\n# second\nDepends on: first\n")
    first, _ = (await shop.rest("READY", "READY"))["tickets"]
    await shop.do("startRun", "{ id }", ticketIds=shop.ticket_ids, budgetUsd="1", model="acme/scripted")
    again, _ = (await shop.rest("READY", "READY"))["tickets"]
    assert (again["evidence"], again["costUsd"]) == (first["evidence"], "0.00")
    assert "Merge that first" in str(await shop.refused("merge", "{ state }", ticket="second"))
    shop.repository.git("merge", "--no-ff", "--message", "By hand", first["branch"])
    await shop.do("merge", "{ state }", ticket="second")
    await shop.rest("MERGED", "MERGED")


async def test_a_branch_that_now_conflicts_is_marked_updated_and_gated_again(shop):
    def own_note(request):
        return write("notes.txt", f"{title_of(request)}\n")

    await shop.start(team(own_note, DONE, DONE, write("notes.txt", "a and b\n"), DONE), file="- a\n- b\n")
    await shop.rest("READY", "READY")
    await shop.do("merge", "{ state }", ticket="a")
    assert (await pulls(shop))["b"] == {"state": "OPEN", "gated": True, "conflicts": ["notes.txt"]}
    assert "tallyworks update" in str(await shop.refused("merge", "{ state }", ticket="b"))

    await shop.do("updateBranch", "{ id }", ticket="b")
    await shop.rest("MERGED", "READY")
    assert "still have conflict markers" in (await shop.events("sent_back"))[0]["detail"]
    assert (await pulls(shop))["b"] == {"state": "OPEN", "gated": True, "conflicts": []}
    await shop.do("merge", "{ state }", ticket="b")
    assert (shop.repository.path / "notes.txt").read_text() == "a and b\n"


async def test_a_branch_that_is_checked_out_is_not_moved_under_its_user(shop):
    ticket = await shop.run(team(write(), DONE, write("more.txt"), DONE))
    shop.repository.git("config", "receive.denyCurrentBranch", "ignore")
    shop.repository.git("switch", ticket["branch"])
    await shop.do("comment", ticket=ticket["ticketId"], text="More.")
    (blocked,) = (await shop.rest("BLOCKED"))["tickets"]
    assert "is checked out" in blocked["reason"]
    assert shop.repository.git("rev-parse", "HEAD") == ticket["commit"]

    shop.repository.commit({"by-hand.txt": "x\n"})
    shop.repository.git("switch", "main")
    await shop.do("unblockTicket", "{ id }", ticket=ticket["ticketId"])
    await shop.rest("READY")
    assert shop.repository.changed(ticket["branch"]) == ["by-hand.txt", "more.txt", "notes.txt"]


async def test_what_a_person_took_out_of_a_branch_stays_out(shop):
    ticket = await shop.run(team(shell("touch wanted unwanted"), DONE, write("more.txt"), DONE))
    for command in (f"switch {ticket['branch']}", "rm unwanted", "commit --amend --no-edit", "switch main"):
        shop.repository.git(*command.split())
    await shop.do("comment", ticket=ticket["ticketId"], text="More.")
    await shop.rest("READY")
    assert shop.repository.changed(ticket["branch"]) == ["more.txt", "wanted"]


async def test_a_shallow_clone_with_a_detached_head_works(shop):
    shop.repository.commit({"second.txt": "x\n"})
    shop.repository.git("tag", "--annotate", "--message", "One", "v1")
    clone = Repository(shop.folder / "a clone")
    shop.repository.git("clone", "--depth=1", f"file://{shop.repository.path}", str(clone.path))
    clone.git("switch", "--detach")
    await shop.do("updateProject", "{ id }", repository=str(clone.path))
    ticket = await shop.run(team(shell("git describe; git log --oneline | wc -l; touch a"), DONE))
    assert (await shop.results())[0] == "v1\n1\n"
    assert clone.changed(ticket["branch"]) == ["a"]
    assert "detached HEAD" in str(await shop.refused("merge", "{ state }", ticket=ticket["ticketId"]))


async def test_a_viewer_reads_the_repository_and_a_pull_request_whose_mirror_was_lost(shop):
    viewer = {"caller": await shop.gateway.person(MEMBER_ROLE_VIEWER, beside=shop.owner)}
    await shop.do("importTickets", "{ created }", text="Later")
    assert await shop.get("pullRequest", "{ state }", ticket="Later", **viewer) is None
    ticket = await shop.run(team(shell("echo '# Sums' >> totals.py"), DONE))
    named, at = {"ticket": ticket["ticketId"], **viewer}, {"ref": ticket["branch"], **viewer}
    shutil.rmtree(shop.stack.settings.mirrors_dir / f"{shop.project_id}.git")

    assert await shop.get("pullRequest", "{ gated url }", **named) == {"gated": True, "url": None}
    (file,) = (await shop.get("pullRequestDiff", "{ files { status hunks { lines } } }", **named))["files"]
    assert (file["status"], file["hunks"][0]["lines"][-1]) == ("MODIFIED", "+# Sums")
    listed = await shop.get("repositoryBranches", "{ base total }", **viewer)
    assert listed == {"base": "main", "total": 2}
    tree = await shop.get("repositoryTree", "{ commit entries { name } }", **at)
    assert tree == {"commit": ticket["commit"], "entries": [{"name": name} for name in sorted(FILES)]}
    assert (await shop.get("repositoryFile", "{ text }", path="totals.py", **at))["text"].endswith("# Sums\n")
    found = await shop.get("repositorySearch", "{ matches { path line } }", text="# sums", **at)
    assert found["matches"] == [{"path": "totals.py", "line": 3}]


def basic(token):
    return "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


@pytest.fixture
async def remote(shop):
    """The repository, bare, behind git's own HTTP back end. `faults` are statuses to answer with first."""
    bare = Repository(shop.folder / "remote.git")
    shop.repository.git("clone", "--bare", ".", str(bare.path))
    bare.git("config", "http.receivepack", "true")
    bare.faults, bare.token = [], None

    async def serve(request):
        if bare.faults:
            return web.Response(status=bare.faults.pop(), text=f"Trouble with {bare.token}")
        if bare.token and request.headers.get("Authorization") != basic(bare.token):
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        return await serve_git(request, shop.folder, request.path)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", serve)
    async with Server(app) as server:
        bare.host = str(server.make_url(""))
        await shop.do("updateProject", "{ id }", repository=f"{bare.host}/remote.git")
        yield bare


async def test_a_plain_remote_gets_the_branch_and_the_merge_in_spite_of_an_outage(shop, remote):
    remote.faults.append(503)
    ticket = await shop.run(team(write(), DONE))
    assert len(await shop.events("retry_scheduled")) == 1
    await shop.do("merge", "{ state }", ticket=ticket["ticketId"])
    assert remote.git("rev-parse", "main") == remote.git("rev-parse", ticket["branch"]) == ticket["commit"]


@pytest.mark.parametrize(
    "ending", [DONE, call("report_blocked", reason="Half done.")], ids=["done", "blocked"]
)
async def test_changed_ci_files_never_reach_a_host_without_a_maintainer(shop, remote, ending):
    ticket = await shop.run(team(write(".github/workflows/ci.yml", "on: push\n"), ending))
    assert remote.branches() == []
    if ticket["outcome"] == "WAITING":
        (action,) = await shop.nodes("pendingActions", "{ id }")
        developer = await shop.gateway.person(MEMBER_ROLE_DEVELOPER, beside=shop.owner)
        assert (
            await shop.refused("decideAction", caller=developer, id=action["id"], approve=True)
        ).code == "FORBIDDEN"
        await shop.do("decideAction", id=action["id"], approve=True)
        await shop.rest("READY")
    assert len(remote.branches()) == (ending is DONE)


async def test_a_remote_s_token_is_in_no_file_prompt_event_or_log(shop, remote, caplog):
    remote.token = f"token-{shop.project_id}"
    await shop.start(team(shell("git remote -v; env; cat .git/config; touch a"), DONE))
    assert f"tallyworks key set {remote.host}" in (await shop.rest())["failure"]["reason"]

    await shop.owner.ask(f'mutation {{ saveKey(provider: "{remote.host}/", key: "{remote.token}") }}')
    remote.faults.append(404)
    await shop.do("resumeRun", "{ id }")
    assert "Trouble with [token]" in (await shop.rest())["failure"]["reason"]
    await shop.do("resumeRun", "{ id }")
    await shop.rest("READY")

    assert len(remote.branches()) == 1
    files = [file.read_bytes() for file in shop.stack.settings.data_dir.rglob("*") if file.is_file()]
    everything = str(
        [files, await shop.events(), [each.body for each in shop.provider.requests], caplog.text]
    )
    assert remote.token not in everything
    assert basic(remote.token) not in everything
