"""What a runner lists, accepts and writes on its machine."""

from pathlib import Path

import pytest

from support.repositories import Repository
from tallyworks.broker import folders
from tallyworks.broker.runner import mirror, repository
from tallyworks.core.errors import Refusal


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
    assert (found.parent, found.truncated) == ("", True)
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
