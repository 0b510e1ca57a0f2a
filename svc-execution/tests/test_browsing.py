"""Reading a repository: names that try to leave it, and reads that pass their bounds."""

import subprocess
from unittest.mock import Mock

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.repositories import FILES, Repository
from tallyworks.core.errors import Refusal
from tallyworks.execution.git import browsing, diffs
from tallyworks.execution.git.mirror import Mirror
from tallyworks.v1 import browsing_pb2 as pb

ODD = {
    "src/a b/é.py": "first\r\nThe Needle\r\n",
    "src/*.py": "a star\n",
    ":(top)x": "magic\n",
    "logo.png": b"\x89PNG\0needle",
    "min.js": "x" * 5000 + "needle" + "y" * 5000,
}


@pytest.fixture
def origin(tmp_path):
    return Repository.make(tmp_path / "origin", FILES | ODD)


@pytest.fixture
def mirror(origin, tmp_path):
    return Mirror(tmp_path / "mirror.git", str(origin.path))


@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "/etc/passwd", "a\0b", "--output=x", "./-x", "a" * 5000]
)
def test_a_path_that_could_leave_the_tree_is_refused(path):
    with pytest.raises(Refusal, match="The path"):
        browsing.confine(path)


@pytest.mark.parametrize("ref", ["a..b", "a...b", "main^", "main~2", "main:x", "@{u}", "--all", "a*", "a b"])
def test_a_ref_is_one_name(ref):
    with pytest.raises(Refusal, match="The ref"):
        browsing.confine(ref, ref=True)


@given(st.lists(st.sampled_from([*"ab./-@{^:*\\\n", "..", ".lock"]), max_size=6).map("".join))
def test_a_ref_that_passes_is_one_that_git_takes_as_a_plain_name(name):
    try:
        plain = browsing.confine(name, ref=True)
    except Refusal:
        return
    assert browsing.confine(plain, ref=True) == plain
    assert not plain or subprocess.run(["git", "check-ref-format", f"refs/heads/{plain}"]).returncode == 0


async def test_names_are_taken_literally_and_links_are_not_followed(origin, mirror):
    (origin.path / "link").symlink_to("/etc/passwd")
    origin.commit({})
    commit = await browsing.commit_of(mirror)
    listed = await browsing.tree(mirror, commit, "./src//")
    assert [(each.path, each.kind) for each in listed.entries] == [
        ("src/a b", pb.ENTRY_KIND_FOLDER),
        ("src/*.py", pb.ENTRY_KIND_FILE),
    ]
    texts = [(await browsing.file(mirror, commit, path)).text for path in (*ODD, "link")]
    assert texts == [*list(ODD.values())[:3], "", ODD["min.js"], "/etc/passwd"]
    for read, path in ((browsing.file, "src"), (browsing.file, "*.py"), (browsing.tree, "totals.py")):
        with pytest.raises(Refusal, match="There is no"):
            await read(mirror, commit, path)


async def test_a_search_says_what_it_scanned_and_when_it_stopped(mirror, monkeypatch):
    commit = await browsing.commit_of(mirror)
    found = await browsing.search(mirror, commit, "NEEDLE")
    assert [(each.path, each.line, len(each.text)) for each in found.matches] == [
        ("min.js", 1, 300),
        ("src/a b/é.py", 2, 10),
    ]
    assert "needle" in found.matches[0].text
    assert (found.scanned_files, found.skipped_files, found.cut) == (6, 1, False)
    assert not (await browsing.search(mirror, commit, "n.*e")).matches
    for limit, value in (("MAX_MATCHES", 1), ("MAX_SCANNED_BYTES", 10_030)):
        with monkeypatch.context() as patch:
            patch.setattr(browsing, limit, value)
            found = await browsing.search(mirror, commit, "needle")
        assert (len(found.matches), found.cut) == (1, True)


async def test_only_the_files_near_a_match_are_searched_one_by_one(origin, mirror, monkeypatch):
    origin.commit({f"many/{number:02}": "straw\n" * 2000 + "PIN" * (number == 50) for number in range(60)})
    looked = Mock(wraps=browsing._matches)
    monkeypatch.setattr(browsing, "_matches", looked)
    monkeypatch.setattr(browsing, "BATCH_BYTES", 70_000)
    found = await browsing.search(mirror, await browsing.commit_of(mirror), "pin", "many")
    assert [(each.path, each.line) for each in found.matches] == [("many/50", 2001)]
    assert (found.scanned_files, found.scanned_bytes, found.cut) == (60, 720_003, False)
    assert looked.call_count <= 6


async def test_a_cut_read_splits_no_character_and_leaves_no_process_or_pipe(origin, mirror, monkeypatch):
    origin.commit({"long.txt": "é" * 2_000_000})
    commit, own = await browsing.commit_of(mirror), psutil.Process()
    before = own.num_fds()
    for _ in range(10):
        found = await browsing.file(mirror, commit, "long.txt", max_bytes=5)
    assert (found.text, found.cut, found.size_bytes) == ("éé", True, 4_000_000)
    assert own.num_fds() < before + 5
    monkeypatch.setattr(browsing, "MAX_ENTRIES", 2)
    listed = await browsing.tree(mirror, commit, recursive=True)
    assert (len(listed.entries), listed.cut) == (2, True)


async def test_a_ref_is_a_branch_a_tag_or_a_commit_that_was_listed(origin, mirror):
    first = origin.git("rev-parse", "HEAD")
    origin.git("tag", "--annotate", "--message", "One", "v1")
    origin.git("switch", "--create", "a/topic")
    origin.commit({"new.txt": "x\n"})
    origin.git("switch", "main")
    main, topic = (await browsing.branches(mirror)).branches
    assert (main.name, topic.name) == ("main", "a/topic")
    refs = (topic.commit, "a/topic", "", "v1", first[:8])
    assert [await browsing.commit_of(mirror, ref) for ref in refs] == [topic.commit] * 2 + [first] * 3
    with pytest.raises(Refusal, match="no branch"):
        await browsing.commit_of(mirror, "0" * 40)


async def test_a_diff_gives_each_file_its_own_hunks(origin, mirror):
    base = await browsing.commit_of(mirror)
    origin.git("mv", "test_totals.py", "moved.py")
    origin.git("rm", "-q", "min.js", "totals.py")
    (origin.path / "totals.py").symlink_to("moved.py")
    tricky = "diff --git a/x b/x\n@@ -1 +1 @@\n"
    moved = FILES["test_totals.py"] + "# End"
    origin.commit({"big.lock": "line\n" * 50_000, "logo.png": b"\0", "moved.py": moved, "z.patch": tricky})
    commit = await browsing.commit_of(mirror)
    found = await diffs.diff(mirror, base, commit)
    big, logo, gone, moved, link, patch = found.files
    assert (found.cut, big.cut, big.insertions) == (True, True, 50_000)
    assert not any(file.cut for file in found.files[1:])
    assert (logo.binary, list(logo.hunks), gone.status) == (True, [], pb.FILE_STATUS_DELETED)
    assert (moved.old_path, moved.insertions, moved.hunks[0].new_start) == ("test_totals.py", 1, 9)
    assert moved.hunks[0].lines[-2:] == ["+# End", "\\ No newline at end of file"]
    assert (link.mode_change, len(link.hunks)) == ("100644 → 120000", 2)
    assert patch.hunks[0].lines == ["+diff --git a/x b/x", "+@@ -1 +1 @@"]

    (alone,) = (await diffs.diff(mirror, base, commit, "big.lock")).files
    assert (alone.cut, len(alone.hunks[0].lines)) == (False, 50_000)
    assert list((await diffs.diff(mirror, base, commit, "moved.py")).files) == [moved]
