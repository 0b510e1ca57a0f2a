"""Providers, keys and models, through the command."""

import json

import pytest

from support.installation import installed
from tallyworks.cli.commands.models import prepare_model
from tallyworks.cli.output import Problem
from tallyworks.scripted import Model, ScriptedProvider


@pytest.fixture(scope="module")
def tallyworks():
    """An installation of its own, because these tests set the workspace's defaults and restart it."""
    with installed() as installation:
        installation.up()
        yield installation


@pytest.fixture(scope="module")
def server():
    with ScriptedProvider(lambda request: "Hello.", {"small": Model(), "large": Model()}) as provider:
        yield provider


def test_one_key_in_the_environment_is_enough_to_pick_a_model(tallyworks, monkeypatch, capsys):
    for provider in tallyworks.json("provider", "list")["providers"]:
        for variable in provider["key_variables"]:
            monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    with pytest.raises(Problem, match="ANTHROPIC_API_KEY"):
        prepare_model(tallyworks.api, None)
    assert "OPENAI_BASE_URL points at another server" in capsys.readouterr().err

    monkeypatch.delenv("GROQ_BASE_URL", raising=False)
    ids = []
    for value in ("first", "first\n", "second"):
        monkeypatch.setenv("GROQ_API_KEY", value)
        assert prepare_model(tallyworks.api, None) == "groq/openai/gpt-oss-120b"
        (key,) = tallyworks.api.ask("{ keys { id } }")
        ids.append(key["id"])
    assert ids[0] == ids[1] != ids[2]
    tallyworks.run("key", "remove", "groq")
    assert tallyworks.json("key", "list") == {"keys": []}


def test_models_are_synced_priced_switched_and_bound(tallyworks, server):
    small = tallyworks.add_provider("lab", server, "anthropic", "$3/15/0.3/3.75", "small")
    assert "2 found, 2 new" in tallyworks.run("model", "sync", "lab").stdout
    assert "has no price" in tallyworks.run("model", "on", "lab/large").stderr
    tallyworks.run("model", "set", "lab/large", "--price", "5/25", "--declare", "tools", "--context", "9000")
    tallyworks.run("model", "tag", "lab/large", "code", "analysis")
    (large,) = tallyworks.json("model", "list", "--use", "code", "--ability", "tools")["models"]
    assert (large["id"], large["context_tokens"]) == ("lab/large", 9000)
    (change,) = tallyworks.json("model", "prices", small)["changes"]
    assert list(change["new"]["rates"].values()) == ["3.00", "15.00", "0.30", "3.75"]

    tallyworks.run("project", "create", "shop")
    tallyworks.run("model", "use", small)
    lead = ("--project", "shop", "--agent", "qa-lead")
    tallyworks.run("model", "use", "lab/large", *lead)
    chain = tallyworks.run("model", "which", "--project", "shop", "--agent", "qa-tests").stdout
    rows = [line.split() for line in chain.splitlines()]
    assert ["from", "qa-lead", "lab/large", "in", "effect"] in rows
    assert ["workspace", small, "outranked"] in rows
    assert [tallyworks.json("model", "clear", *lead)["was_set"] for _ in range(2)] == [True, False]
    assert [
        each["model"] for each in tallyworks.json("model", "bindings", "--project", "shop")["bindings"]
    ] == [small]


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("model add ollama/x --price 3", "such as 3/15"),
        ("model add nobody/x", "provider add"),
        ("model use ollama/x --agent secops", "--project"),
        ("provider add x --dialect openai --url http://127.0.0.1:1 --key-env sk-pasted", "give its name"),
    ],
)
def test_a_slip_gets_its_remedy(tallyworks, command, remedy):
    said = tallyworks.run(*command.split(), status=2).stderr
    assert remedy in said
    assert "sk-pasted" not in said


@pytest.mark.long
def test_keys_survive_a_new_master_key_and_are_stored_sealed(tallyworks, server):
    tallyworks.add_provider("rotated", server, model="small")
    secrets = tallyworks.home / "secrets.json"
    before = json.loads(secrets.read_text())
    assert tallyworks.json("key", "rotate-master")["rewrapped"] >= 1
    after = json.loads(secrets.read_text())
    assert before["master_key"] not in after.values()

    tallyworks.run("down")
    tallyworks.up()
    assert tallyworks.json("key", "test", "rotated") == {"valid": True}
    operator = {"TALLYWORKS_SERVICE_TOKEN": after["service_token"]}
    assert tallyworks.json("key", "rewrap", "--url", tallyworks.url, env=operator)["unreadable"] == 0
    tallyworks.run("key", "set", "rotated", "--key-env", "KEY", env={"KEY": "a-wrong-key"})
    assert tallyworks.json("key", "test", "rotated", status=1) == {"valid": False}

    tallyworks.run("down")
    files = [
        path for part in ("logs", "postgres/base", "nats") for path in (tallyworks.home / part).rglob("*")
    ]
    assert not [path for path in files if path.is_file() and b"a-wrong-key" in path.read_bytes()]
