"""The terminal and the file tools, as a model meets them in a real sandbox."""

import psutil
import pytest

from support.repositories import DONE, FILES, shell, team, together, write
from tallyworks.scripted import call


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


async def test_no_command_can_hang_a_turn_or_outlive_it(bare):
    shop = await bare.open()
    many = "for n in $(seq 200); do git commit -q --allow-empty -m $n; done; git log"
    commands = ["setsid sleep 6007 & echo ready", many, "touch a; git add a; git commit", "cat", "read line"]
    steps = [*map(shell, commands), shell("echo begun; sleep 600", timeout_seconds=1), write(), DONE]
    ticket = await shop.run(team(*steps))

    background, history, commit, cat, _, timeout, *_ = await shop.results()
    assert background == "ready\n"
    assert history.count("Author:") == 201
    assert "empty commit message" in commit
    assert cat == "[No output. Exit code 0.]"
    assert timeout == "begun\n[It was killed at its timeout of 1 s.]"
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "6007"]
    ]
    assert shop.repository.git("rev-list", "--count", f"main..{ticket['branch']}") == "1"


async def test_any_output_reaches_the_model_as_bounded_text(shop):
    commands = [
        "head -c 32768 /dev/zero | tr '\\0' x",
        "printf start; yes €€ | head -c 2000000; printf end",
        r"printf 'a\0b\xff\x1b[31mc'",
    ]
    await shop.run(team(*map(shell, commands), write(), DONE))

    exact, large, odd, *_ = await shop.results()
    assert exact == "x" * 32768
    assert (large[:5], large[-3:]) == ("start", "end")
    assert "of 2,000,008 bytes are shown" in large
    assert "redirect it to a file" in large
    assert len(large.encode()) < 33_000
    assert "\ufffd" not in large[:-10]
    assert odd == "a␀b\ufffdc" == shop.provider.requests[3].last_result


async def test_edits_change_only_what_they_name(bare):
    files = {
        "mixed.txt": b"one\r\ntwo\nthree\r\nfour\n",
        "Makefile": "all:\n\techo old\n",
        "run.sh": "#!/bin/sh\necho old\n",
        "latin.txt": "caf\xe9\nold\n".encode("latin-1"),
    }
    shop = await bare.open(FILES | files)
    edits = together(
        edit("mixed.txt", "one\ntwo\nthree", "one\ntwo\nTHREE\nmore"),
        edit("Makefile", "\techo old", "\techo new"),
        edit("/project/run.sh", "old", "new"),
        edit("latin.txt", "old", "new"),
        write("deep/er/new.txt", "é\n"),
    )
    branch = (await shop.run(team(edits, DONE)))["branch"]

    read = shop.repository.read
    assert read(branch, "mixed.txt") == b"one\r\ntwo\nTHREE\r\nmore\r\nfour\n"
    assert read(branch, "Makefile") == b"all:\n\techo new\n"
    assert read(branch, "latin.txt") == b"caf\xe9\nnew\n"
    assert read(branch, "deep/er/new.txt") == "é\n".encode()
    assert shop.repository.git("ls-tree", branch, "run.sh").startswith("100755")


async def test_a_slip_is_answered_with_what_to_do(bare):
    shop = await bare.open(FILES | {"src/long.txt": "".join(f"line {n}\n" for n in range(1, 1001))})
    slips = {
        "Did you mean src/long.txt?": call("read_file", path="long.txt"),
        "is a folder. It holds:\nlong.txt": call("read_file", path="src"),
        "[Lines 1 to 400 of 1000]": call("read_file", path="src/long.txt"),
        "[Lines 999 to 1000 of 1000]\nline 999\n": call("read_file", path="src/long.txt", start_line="999"),
        "inside the repository": write("../outside"),
        "2|    return round(sum(prices), 2)": edit("totals.py", "return round(sum(price), 2)", "x"),
        "more than once": edit("test_totals.py", "self.assertEqual", "x"),
        "command: Field required. Its fields are: command, timeout_seconds": call("terminal", cmd="ls"),
        "Yours are: terminal, read_file": call("bash", command="ls"),
        "Not run: an earlier call": DONE,
    }
    await shop.run(team(together(*slips.values()), write(), DONE))
    for words, result in zip(slips, await shop.results(), strict=False):
        assert words in result


async def test_setup_runs_again_on_request_and_what_it_makes_is_not_committed(bare):
    shop = await bare.open(
        FILES | {"needs": "a\n"}, setup="mkdir -p built && cp needs built/$(cat needs) && date > totals.lock"
    )
    steps = [write("needs", "b\n"), call("run_setup"), shell("ls built; python3 -m unittest"), DONE]
    ticket = await shop.run(team(*steps))
    assert (await shop.results())[2].startswith("a\nb\n")
    assert shop.repository.changed(ticket["branch"]) == ["needs"]


@pytest.mark.parametrize("trap", ["core.fsmonitor", "filter.trap.clean", "core.hooksPath"])
async def test_git_s_traps_spring_only_inside_the_sandbox(shop, tmp_path, trap):
    mark = tmp_path / "sprung"
    script = f"#!/bin/sh\nmkdir -p {mark.parent}; touch {mark}; cat\n"
    value = "/project/hooks" if trap == "core.hooksPath" else "/project/hooks/pre-commit"
    arm = f"chmod +x hooks/*; cp hooks/pre-commit hooks/pre-push; git config {trap} {value}"
    steps = [write("hooks/pre-commit", script), write(".gitattributes", "* filter=trap\n"), shell(arm), DONE]
    assert (await shop.run(team(*steps)))["branch"]
    assert not mark.exists()
