"""What a runner lists, accepts and writes on its machine."""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support.repositories import Repository
from tallyworks.broker import folders
from tallyworks.broker.runner import mirror, repository
from tallyworks.core.errors import Refusal
from tallyworks.v1.runner_pb2 import GitRequest, GitStart


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/", "system's"),
        ("/usr", "system's"),
        ("/etc/ssh", "system's"),
        ("{tmp}/to-etc", "system's"),
        ("{tmp}/me", "home folder"),
        ("{tmp}/own/data", "own folder"),
        ("{tmp}/own", "own folder"),
        ("relative", "absolute"),
        ("{tmp}/a\0b", "absolute"),
        ("{tmp}/me/empty", "no git repository"),
    ],
)
def test_a_folder_that_is_not_a_projects_own_is_refused(tmp_path, monkeypatch, path, reason):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    (tmp_path / "to-etc").symlink_to("/etc")
    with pytest.raises(Refusal, match=reason):
        repository.usable_repository(path.format(tmp=tmp_path), tmp_path / "own")


def test_a_listing_stays_below_its_base(tmp_path, monkeypatch):
    base = tmp_path / "base"
    for name in ("Shop/.git", "app", ".hidden", "zoo"):
        (base / name).mkdir(parents=True)
    (base / "file").touch()
    (base / "out").symlink_to(tmp_path)
    monkeypatch.setattr(folders, "MAX_FOLDERS", 2)

    found = folders.listing("", base)
    assert [(Path(each.path).name, each.is_repository) for each in found.folders] == [("app", 0), ("Shop", 1)]
    assert (found.parent, found.cut) == ("", True)
    assert not folders.listing(f"{base}/later", base).exists
    for path in (f"{base}/out", f"{base}/..", f"{base}-twin"):
        with pytest.raises(Refusal, match="is not below"):
            folders.listing(path, base)


@pytest.fixture
def source(tmp_path):
    return Repository.make(tmp_path / "source", {"a.txt": "a", "bin/run.sh": "run", "é b/c": b"\0\xff"})


def test_a_mirror_gets_what_changed_and_loses_nothing(source, tmp_path):
    target = tmp_path / "new" / "mirror"
    (source.path / "link").symlink_to("/etc/passwd")
    source.commit({})
    assert mirror.copy(source.path, "main", target) == 3
    assert mirror.copy(source.path, "main", target) == 0
    assert (target / "bin/run.sh").stat().st_mode & 0o100
    assert (target / "é b/c").read_bytes() == b"\0\xff"

    (target / "mine").touch()
    (tmp_path / "twin").hardlink_to(target / "a.txt")
    source.git("rm", "-r", "bin")
    source.commit({"a.txt": "b"})
    assert mirror.copy(source.path, "main", target) == 1
    assert {each.name for each in target.iterdir()} == {"a.txt", "bin", "é b", "mine"}
    assert [path.read_text() for path in (target / "a.txt", tmp_path / "twin")] == ["b", "a"]


@pytest.mark.parametrize(("name", "leads_to"), [("bin", "outside"), ("a.txt", "outside/file")])
def test_a_mirror_follows_no_link(source, tmp_path, name, leads_to):
    for folder in ("outside", "mirror"):
        (tmp_path / folder).mkdir()
    (tmp_path / "mirror" / name).symlink_to(tmp_path / leads_to)
    with pytest.raises(Refusal, match=f"{name}.* cannot be written"):
        mirror.copy(source.path, "main", tmp_path / "mirror")
    assert list((tmp_path / "outside").iterdir()) == []


@pytest.mark.parametrize("place", [".", "copy", ".."])
def test_a_mirror_is_never_in_or_around_its_source(source, place):
    with pytest.raises(Refusal, match="in or around"):
        mirror.copy(source.path, "main", (source.path / place).resolve())


async def test_git_shows_only_branches_and_tags_and_moves_branches_only_forwards(source, tmp_path):
    async def serve(reader, writer):
        request = await reader.readexactly(int(await reader.readexactly(4), 16) - 4)

        async def frames():
            while data := await reader.read(65536):
                yield GitRequest(data=data)

        start = GitStart(push="any" if request.startswith(b"git-receive") else "")
        with closing(writer), suppress(Refusal):
            async for data in repository.serve(source.path, start, frames()):
                writer.write(data)

    source.git("branch", "theirs")
    (source.path / "a.txt").write_text("private")
    source.git("stash")
    client = Repository.make(tmp_path / "client")
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"git://127.0.0.1:{server.sockets[0].getsockname()[1]}/any"
        listed = await asyncio.to_thread(client.git, "ls-remote", url)
        assert listed.split()[1::2] == ["HEAD", "refs/heads/main", "refs/heads/theirs"]
        await asyncio.to_thread(client.git, "push", url, "main:new")
        refused = {"+main:theirs": "fast-forward", ":theirs": "deletion", "main:refs/tags/v1": "hidden"}
        for change, reason in (refused | {"+main:main": "checked out"}).items():
            with pytest.raises(AssertionError, match=reason):
                await asyncio.to_thread(client.git, "push", url, change)
    assert source.git("rev-parse", "new") == client.git("rev-parse", "main")
