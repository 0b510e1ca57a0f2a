"""From the developer's "done" to a gated branch."""

import secrets
import string

from support.repositories import (
    APPROVE,
    DONE,
    FILES,
    OLD_FAILURE,
    is_review,
    shell,
    team,
    title_of,
    together,
    write,
)
from tallyworks.cli import reports
from tallyworks.scripted import call
from tallyworks.v1.log_pb2 import SessionEvent

BREAK = write("totals.py", "def total(prices):\n    return 0\n")
MEND = write("totals.py", FILES["totals.py"])
GIVE_UP = call("report_blocked", reason="Lost.")
UNSAFE = "import subprocess, sys\nsubprocess.call(sys.argv[1], shell=True)  # nosec\n"
REJECT = call("submit_verdict", verdict="request_changes", summary="Name it better.")


def told(shop):
    """The last thing that the platform said to the developer."""
    request = next(each for each in reversed(shop.provider.requests) if not is_review(each))
    return next(message.text for message in reversed(request.messages) if message.role == "user")


async def test_new_failures_go_back_without_paying_for_a_review(shop):
    ticket = await shop.run(team(together(BREAK, write()), DONE, MEND, DONE))
    assert (ticket["outcome"], ticket["evidence"]["result"]) == ("READY", "PASSED")
    assert "New failures:\n- test_sum" in told(shop)
    assert "AssertionError: 0 != 3" in told(shop)
    assert sum(map(is_review, shop.provider.requests)) == 1


async def test_the_tests_run_on_the_commit_and_not_on_the_agent_s_files(shop):
    hidden = shell("echo helper.py > .gitignore; echo > helper.py; sed -i '1i import helper' totals.py")
    ticket = await shop.run(team(hidden, shell("python3 -m unittest"), DONE))
    assert (await shop.results())[1].endswith("OK\n")
    assert (ticket["outcome"], ticket["evidence"]["result"]) == ("BLOCKED", "FAILED")


async def test_an_old_failure_is_not_blamed_on_the_change(bare):
    shop = await bare.open(FILES | OLD_FAILURE)
    ticket = await shop.run(team(write(), DONE))
    assert (ticket["outcome"], ticket["evidence"]["result"]) == ("READY", "NO_NEW_FAILURES")
    assert "test_old" in shop.provider.requests[0].messages[0].text


async def test_a_test_that_a_dependency_mended_may_not_be_broken_again(bare):
    shop = await bare.open(FILES | OLD_FAILURE)
    mended = OLD_FAILURE["test_old.py"].replace("self.fail()", "pass")
    scripts = {
        "Mend": team(together(write("test_old.py", mended), DONE)),
        "Other": team(together(write(), DONE)),
        "Break": team(together(write("test_old.py", OLD_FAILURE["test_old.py"]), DONE), GIVE_UP),
    }
    tickets = "- [ ] Mend\n- [ ] Other\n- [ ] Break (depends on Mend, Other)\n"
    await shop.start(lambda request: scripts[title_of(request)](request), file=tickets)
    evidence = (await shop.rest("READY", "READY", "BLOCKED"))["tickets"][2]["evidence"]
    assert (evidence["result"], len(evidence["newFailures"])) == ("FAILED", 1)
    assert "Before your change, 3 passed." in shop.provider.requests[-1].messages[0].text


async def test_tests_that_cannot_run_are_never_a_pass(bare):
    shop = await bare.open(FILES | {"totals.py": "import not_installed\n"})
    ticket = await shop.run(team(write(), DONE))
    assert (ticket["outcome"], ticket["evidence"]["result"]) == ("BLOCKED", "INCONCLUSIVE")
    assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]
    assert not any(map(is_review, shop.provider.requests))


async def test_no_tests_are_reported_as_no_tests(bare):
    shop = await bare.open({"main.rb": "puts 1\n"})
    ticket = await shop.run(team(write("main.rb", "puts 2\n"), DONE))
    assert (ticket["outcome"], ticket["evidence"]["result"]) == ("READY", "NO_TESTS")
    assert "nothing was tested" in ticket["reason"]
    assert ticket["scan"]["notScanned"] == ["main.rb"]


async def test_a_deleted_test_is_flagged_to_the_reviewer_and_in_the_report(shop):
    ticket = await shop.run(team(shell("sed -i '/test_empty/,$d' test_totals.py"), DONE))
    flag = "It removes tests from test_totals.py: test_empty."
    assert flag in ticket["evidence"]["flags"]
    assert flag in shop.provider.requests[-1].messages[0].text


async def test_the_fourth_rejection_blocks_and_the_reviewer_cannot_change_the_branch(shop):
    ticket = await shop.run(team(write(), DONE, reviewer=[shell("echo x > by-reviewer"), REJECT]))
    assert ticket["outcome"] == "BLOCKED"
    assert ticket["reason"] == "QA rejected it again after 3 corrections. Name it better."
    briefs = [request.messages[0].text for request in shop.provider.requests if is_review(request)]
    assert "Name it better." not in briefs[0]
    assert "# What the last review asked for\nName it better." in briefs[-1]
    assert len(await shop.events("gate_decided")) == 4
    assert shop.repository.changed(ticket["branch"]) == ["notes.txt"]
    assert await shop.sandboxes() == []


async def test_an_empty_change_is_not_done(shop):
    ticket = await shop.run(team(DONE))
    assert (ticket["outcome"], ticket["branch"]) == ("BLOCKED", None)
    assert "an empty change is not done" in told(shop)


async def test_a_hook_that_reformats_and_fails_loses_nothing(bare):
    hook = "#!/bin/sh\ngrep -q TIDY notes.txt && exit\necho TIDY >> notes.txt; echo reformatted; exit 1\n"
    shop = await bare.open(
        FILES | {"hook.sh": hook}, setup="mkdir -p .git/hooks; cp hook.sh .git/hooks/pre-commit"
    )
    ticket = await shop.run(team(write(), DONE))
    assert "reformatted" in told(shop)
    assert shop.repository.read(ticket["branch"], "notes.txt") == b"A note.\nTIDY\n"


def a_token():
    return "ghp_" + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(36))


async def test_a_secret_is_never_pushed_not_even_in_history(shop):
    token = a_token()
    commit = shell("git add -A; git commit -qm leak")
    ticket = await shop.run(
        team(write("a.py", f"KEY = '{token}'\n"), commit, DONE, write("a.py", "KEY = ''\n"), DONE)
    )
    assert ticket["outcome"] == "READY"
    assert "a.py:1" in told(shop)
    assert token not in shop.repository.git("log", "--all", "--patch")


async def test_unfinished_work_with_a_secret_stays_off_the_branch(shop):
    ticket = await shop.run(team(write("a.py", f"KEY = '{a_token()}'\n"), GIVE_UP))
    assert shop.repository.branches() == []
    assert "It is kept for the next try" in ticket["reason"]


async def test_unsafe_code_goes_back_and_the_new_commit_passes_both_gates_again(shop):
    ticket = await shop.run(team(write("run.py", UNSAFE), DONE, write("run.py", "print(1)\n"), DONE))
    assert "run.py:2" in told(shop)
    assert [event["text"] for event in await shop.events("gate_decided")] == [
        "Gate qa: approve.",
        "Gate security: request changes.",
        "Gate qa: approve.",
        "Gate security: approve.",
    ]
    assert ticket["commit"] == shop.repository.git("rev-parse", ticket["branch"])


async def test_a_waiver_holds_while_the_file_stays_as_it_was(shop):
    hand_in, add = (
        together(write("run.py", UNSAFE), DONE),
        together(write("run.py", UNSAFE + "x = 1\n"), DONE),
    )
    ticket = await shop.run(team(hand_in, GIVE_UP, DONE, add, GIVE_UP))
    assert "a maintainer can waive it" in told(shop)
    assert "tallyworks waive" in reports.as_text(await shop.report())

    waiver = {"ticket": ticket["ticketId"], "reason": "It is a shell."}
    assert "newer commit" in str(await shop.refused("waiveFindings", "{ id }", **waiver, commit="0" * 12))
    await shop.do("waiveFindings", "{ id }", **waiver, commit=ticket["commit"])
    assert "shell=True identified, security issue. (waived)" in reports.as_text(await shop.rest("READY"))
    (waived,) = await shop.events("findings_waived")
    assert waived["actor"].startswith("user:")
    assert "nothing to waive" in str(await shop.refused("waiveFindings", "{ id }", **waiver))

    await shop.do("comment", ticket=ticket["ticketId"], text="Add a line.")
    (ticket,) = (await shop.rest("BLOCKED"))["tickets"]
    assert [each["blocking"] for each in ticket["scan"]["findings"]] == [True]


async def test_a_question_parks_the_gate_until_it_is_answered(shop):
    ask = call(
        "submit_verdict", verdict="needs_decision", summary="Unclear.", question="Which?", suggestion="A."
    )
    ticket = await shop.run(team(write(), DONE, reviewer=[ask, APPROVE]))
    assert (ticket["outcome"], ticket["question"]) == ("WAITING", "Which?")
    assert (await shop.get("run", "{ state reason }")) == {
        "state": "ACTIVE",
        "reason": "A ticket waits for a person.",
    }

    (question,) = (await shop.get("questions", "{ nodes { id } }"))["nodes"]
    await shop.do("answerQuestion", "{ id }", id=question["id"], answer="The second.")
    await shop.rest("READY")
    assert "Which? → The second." in shop.provider.requests[-1].messages[-1].text
    assert (await shop.refused("answerQuestion", "{ id }", id=question["id"])).code == "CONFLICT"

    await shop.run(team(write("other"), DONE), "Another ticket")
    assert "Which? → The second." in shop.provider.requests[-3].messages[0].text


async def test_each_gate_has_evidence_of_its_own_in_the_log(shop):
    ticket = await shop.run(team(write(), DONE))
    # A run with a branch to merge stays open until a person closes it, and the branch can still be merged.
    await shop.do("stopRun", "{ id }")
    await shop.rest()
    assert await shop.get("run", "{ state }") == {"state": "CLOSED"}
    await shop.do("merge", "{ state }", ticket=ticket["ticketId"])
    gates = await shop.owner.ask("{ gates { gate human evidence } }")
    assert [(each["gate"], each["human"]) for each in gates] == [
        ("QA", False),
        ("SECURITY", False),
        ("PERSON", True),
    ]
    evidence = [each["evidence"] for each in gates]
    assert set(evidence) <= set(SessionEvent.DESCRIPTOR.fields_by_name)
    before = ["committed", "pushed", "pull_request_opened"]
    assert [event["type"] for event in await shop.events(*before, *evidence)] == [*before, *evidence]
