"""Commands whose answers are long make few requests, and name people."""

import pytest

from tallyworks.cli import actors, output
from tallyworks.cli.client import Client
from tallyworks.cli.commands import budgets, run
from tallyworks.cli.output import Problem


def page(*nodes, cursor=None):
    return {"nodes": list(nodes), "pageInfo": {"endCursor": cursor}}


class Scripted(Client):
    """Each request takes the next answer, and one too many fails."""

    def __init__(self, *answers):
        self.answers = iter(answers)

    def ask(self, query, **variables):
        if isinstance(answer := next(self.answers), Problem):
            raise answer
        return answer


def test_a_log_is_printed_as_it_comes_and_asks_for_names_once(monkeypatch, capsys):
    event = {"number": 1, "at": "2026-07-01T10:00:00Z", "actor": "user:1", "text": "Said", "detail": "a\nb"}
    members, outage = page({"id": "1", "name": "ann"}), Problem("The gateway does not answer.")
    client = Scripted(page({"id": "p"}), page(event, cursor="1"), members, page(event, cursor="2"), outage)
    monkeypatch.setattr(run, "connect", lambda: client)
    with pytest.raises(Problem):
        run.log(project="shop")
    assert capsys.readouterr().out == "    1 10:00:00 user:ann  Said\n      a\n      b\n" * 2


def test_the_budgets_of_200_projects_take_two_requests(monkeypatch, capsys):
    terms = {"kind": "PROJECT", "policy": "BLOCK", "time_zone": None, "notice": None, "amounts": None}
    client = Scripted(
        page(*(terms | {"subject": each} for each in range(200))),
        page(*({"id": each, "name": f"p{each}"} for each in range(200))),
    )
    monkeypatch.setattr(budgets, "connect", lambda: client)
    budgets.list_budgets()
    assert len(capsys.readouterr().out.splitlines()) == 201


def test_a_token_that_may_not_list_members_gets_their_ids():
    name = actors.namer(Scripted(Problem("This needs more.", "FORBIDDEN")), "p")
    assert [name(each) for each in ("user:1", "user:2", "agent:dev")] == ["1", "2", "dev"]


def test_colours_and_controls_are_dropped_and_their_look_alikes_stay():
    assert output.plain("\x1b[1;31ma\x1b[0m\x07[1m\x1b[2J\tb\n") == "a[1m[2J\tb\n"
