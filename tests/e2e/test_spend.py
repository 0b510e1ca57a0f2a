"""Spend and budgets through the command, against a provider that keeps its own bill."""

import csv

import openai
import pytest

from tallyworks.core.money import format_usd, parse_usd
from tallyworks.scripted import Reply, ScriptedProvider

PROJECT = ("--project", "spend")


@pytest.fixture(scope="module")
def billed(tallyworks):
    """Two calls in a project of their own. Yields the provider, and a way to make another."""
    with ScriptedProvider(
        lambda request: Reply("Hello.", output_tokens=1000 * len(request.messages))
    ) as provider:
        model = tallyworks.add_provider("spend", provider)
        tallyworks.run("project", "create", "spend", "--budget", "1")
        token = tallyworks.json("token", "create", *PROJECT)["token"]
        client = openai.OpenAI(base_url=f"{tallyworks.url}/v1", api_key=token, max_retries=0)

        def call(messages=1):
            client.chat.completions.create(
                model=model, messages=[{"role": "user", "content": "Hi"}] * messages
            )

        call(2)
        call(1)
        yield provider, call


def test_every_view_agrees_with_the_providers_bill(tallyworks, billed):
    total = format_usd(billed[0].total_micros)
    listed = tallyworks.json("spend", *PROJECT, "--calls")
    assert listed["total_usd"] == total
    assert [(call["output_tokens"], call["estimated"]) for call in listed["calls"]] == [
        (2000, False),
        (1000, False),
    ]
    assert total in tallyworks.run("spend", *PROJECT, "--calls", "--days", "2").stdout
    assert tallyworks.json("spend", *PROJECT, "--calls", "--month", "2020-01")["calls"] == []
    for view in (("--by", "model"), ("--by", "person"), ("--by", "key"), ("--mine", "--by", "session")):
        _, row, last = tallyworks.run("spend", *PROJECT, *view).stdout.splitlines()
        assert f" {total} " in row
        assert last.endswith(f": ${total}; calls: 2")
    assert {row["name"]: row["cost_usd"] for row in tallyworks.json("spend")["rows"]}["spend"] == total
    assert tallyworks.json("summary")["active_projects"] >= 1


def test_csv_goes_to_a_file_or_to_stdout(tallyworks, billed, tmp_path):
    tallyworks.run("spend", *PROJECT, "--calls", "--csv", tmp_path / "calls.csv")
    rows = csv.DictReader((tmp_path / "calls.csv").read_text("utf-8-sig").splitlines())
    assert sum(parse_usd(row["cost_usd"]) for row in rows) == billed[0].total_micros
    (row,) = csv.DictReader(
        tallyworks.run("spend", *PROJECT, "--by", "day", "--csv", "-").stdout.splitlines()
    )
    assert parse_usd(row["cost_usd"]) == billed[0].total_micros
    assert "Cannot write" in tallyworks.run("spend", "--csv", tmp_path / "no/such.csv", status=2).stderr


def test_a_budget_that_is_set_holds_and_shows_its_notice(tallyworks, billed):
    provider, call = billed
    limit = format_usd(provider.total_micros + 10)
    changed = tallyworks.json("budget", "set", limit, *PROJECT, "--time-zone", "Asia/Tokyo")
    assert (changed["limit_usd"], changed["notice"], changed["time_zone"]) == (
        limit,
        "REACHED_90",
        "Asia/Tokyo",
    )
    with pytest.raises(openai.APIStatusError, match="402"):
        call()
    tallyworks.run("budget", "set", "0.50", *PROJECT, "--area", "qa", "--policy", "allow")
    _, own, area = tallyworks.run("budget", "list", *PROJECT).stdout.splitlines()
    assert own.endswith("monthly, Asia/Tokyo  exhausted: refused a call")
    assert area.split() == ["spend", "area", "qa", "0.50", "0.00", "0.00", "allow", "fine"]

    tallyworks.run("budget", "remove", *PROJECT, "--area", "qa")
    tallyworks.run("budget", "set", "5", *PROJECT)
    (listed,) = (each for each in tallyworks.json("budget", "list")["budgets"] if each["project"] == "spend")
    assert (listed["state"], listed["notice"]) == ("FINE", None)
