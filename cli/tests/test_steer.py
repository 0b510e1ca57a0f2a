"""Which run or action a command means when it names none, and what a report puts first."""

import pytest
from typer.testing import CliRunner

from tallyworks.cli import reports
from tallyworks.cli.client import Client
from tallyworks.cli.commands import steer


class Gateway(Client):
    """Two runs work, a later one rests, and one action waits."""

    def __init__(self):
        self.changes = []

    def nodes(self, query, **variables):
        if "pendingActions" in query:
            return [{"id": "old-9", "what": "Run: make deploy", "why": "", "max_cost_usd": None}]
        return [{"id": name, "resting": name == "latest"} for name in ("old", "newer", "latest")]

    def ask(self, query, project, **variables):
        if query.startswith("mutation"):
            self.changes.append(variables)
            return {"id": variables.get("runId"), "resting": False}
        return {"id": "latest"}


@pytest.fixture
def gateway(monkeypatch):
    made = Gateway()
    monkeypatch.setattr(steer, "connect", lambda: made)
    monkeypatch.setattr(steer, "project_here", lambda client, name: "project")
    return made


def test_stop_reaches_every_run_that_is_working(gateway):
    said = CliRunner().invoke(steer.app, ["stop"]).stdout
    assert gateway.changes == [{"runId": "old"}, {"runId": "newer"}]
    assert "`tallyworks resume --run old`" in said


@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_an_action_that_nobody_has_seen_is_shown_and_not_decided(gateway, verb):
    result = CliRunner().invoke(steer.app, [verb])
    assert "Run: make deploy" in result.stderr
    assert f"tallyworks {verb} old-9" in str(result.exception)
    assert gateway.changes == []


def test_tickets_that_the_money_never_reached_do_not_bury_the_report():
    empty = dict.fromkeys(("branch", "evidence", "review", "scan", "failure"))
    tickets = [
        empty | {"ticketId": f"{n:08}", "title": f"Job {n}", "outcome": "NOT_STARTED", "reason": "No money."}
        for n in range(300)
    ]
    tickets[0] |= {"outcome": "BLOCKED", "costUsd": "1.00", "failure": {"origin": "POLICY", "code": "BUDGET"}}
    run = {"id": "r", "model": "m", "reason": "", "spentUsd": "1.00", "budgetUsd": "1.00", "tickets": tickets}

    lines = reports.as_text(run).splitlines()
    assert "NOT STARTED  299 tickets" in lines
    assert len(lines) < 20
    assert lines[-1] == "Add money: tallyworks top-up USD --run r"
    assert reports.as_markdown(run).count("Job ") == 300
