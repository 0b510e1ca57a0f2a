"""A whole night, unattended: ten tickets, an old failing test, a rate limit and a crash."""

import os
import signal
from itertools import count

import pytest

from support import aftermath
from support.repositories import DONE, FILES, OLD_FAILURE, Repository, shell, team, title_of, write
from tallyworks.core.money import parse_usd
from tallyworks.scripted import Fault, ScriptedProvider, call

PLAIN = [f"Add the {name} rate" for name in ("red", "green", "blue", "day", "night", "peak", "flat")]
FIRST, SECOND, IMPOSSIBLE = "Add the base rate", "Add the double rate", "Use tomorrow's exchange rate"
TITLES = [SECOND, *PLAIN[:4], IMPOSSIBLE, FIRST, *PLAIN[4:]]
REASON = "Nobody knows tomorrow's rate yet."
RATE_LIMITED_REQUEST, FATAL_REQUEST = 4, 14


def module_of(title):
    return f"{title.split()[2]}_rate"


def agents(request):
    title = title_of(request)
    if title == IMPOSSIBLE:
        return team(shell("grep -ri exchange ."), call("report_blocked", reason=REASON))(request)
    module = module_of(title)
    source = "from base_rate import RATE as BASE\n\nRATE = 2 * BASE\n" if title == SECOND else "RATE = 1\n"
    check = (
        f"import unittest\n\nimport {module}\n\n\nclass RateTest(unittest.TestCase):\n"
        f"    def test_rate(self):\n        self.assertGreater({module}.RATE, 0)\n"
    )
    return team(write(f"{module}.py", source), write(f"test_{module}.py", check), DONE)(request)


@pytest.mark.long
def test_a_whole_night(fresh, tmp_path):
    repository = Repository.make(tmp_path / "shop", FILES | OLD_FAILURE)
    base = repository.git("rev-parse", "main")
    lines = [f"- [ ] {title}" + f" (depends on {FIRST})" * (title == SECOND) for title in TITLES]
    (tmp_path / "tickets.md").write_text("\n".join(lines))
    fresh.environment["TALLYWORKS_LEASE_S"] = "3"
    fresh.up()
    execution, numbers = fresh.pid("execution"), count(1)

    def night(request):
        number = next(numbers)
        if number == FATAL_REQUEST:
            # Metering sees this call to its end without its caller.
            os.kill(execution, signal.SIGKILL)
        return Fault(429, retry_after=1) if number == RATE_LIMITED_REQUEST else agents(request)

    with ScriptedProvider(night) as provider:
        model = fresh.add_provider("acme", provider, "anthropic")
        work = ("--tickets", tmp_path / "tickets.md", "--repo", repository.path, "--project", "shop")
        report = fresh.json("run", *work, "--budget", "20", "--model", model, status=1)
    assert fresh.pid("execution") not in (execution, None)

    tickets = {ticket["title"]: ticket for ticket in report["tickets"]}
    impossible = tickets.pop(IMPOSSIBLE)
    assert impossible["outcome"] == "blocked"
    assert REASON in impossible["reason"]
    assert len(tickets) == 9
    assert sorted(repository.branches()) == sorted(ticket["branch"] for ticket in tickets.values())
    for title, ticket in tickets.items():
        assert (ticket["outcome"], ticket["review"]) == ("ready", "It looks right.")
        assert ticket["tests"]["exit_code"] == 1
        assert not ticket["tests"]["new_failures"]
        assert repository.git("rev-parse", ticket["branch"]) == ticket["commit"]
        modules = [module_of(each) for each in ([FIRST, SECOND] if title == SECOND else [title])]
        files = {file for module in modules for file in (f"{module}.py", f"test_{module}.py")}
        assert set(repository.changed(ticket["branch"])) == files

    assert repository.git("rev-parse", "main") == base
    assert not repository.git("status", "--porcelain")
    project_id = fresh.api.project_id("shop")
    assert not aftermath.sandboxes_left(fresh, project_id)
    assert aftermath.held_micros(fresh, project_id) == 0

    # Four calls for each of nine tickets and two for the tenth. The refused one is not billed.
    assert (len(provider.bill), len(provider.requests)) == (38, 39)
    spend = fresh.json("spend", "--project", "shop", "--calls")
    booked = sorted(parse_usd(row["cost_usd"]) for row in spend["calls"])
    assert booked == sorted(charge.cost_micros for charge in provider.bill)
    assert parse_usd(spend["total_usd"]) == parse_usd(report["spent_usd"]) == provider.total_micros
