"""`up`, `status`, `down` and `doctor`, through the installed command and with the real processes."""

import json
import os
import select
import signal
import socket
import stat
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

from support.processes import eventually

COMMAND = Path(sys.executable).with_name("tallyworks")
NAMES = {"gateway", "execution", "broker", "backlog", "metering", "catalog", "postgres", "nats"}
USERS_KEY = "sk-the-users-own-key"


class Installation:
    def __init__(self, home):
        self.home = home

    def spawn(self, *arguments, **variables):
        return subprocess.Popen(
            [COMMAND, *arguments],
            env=os.environ | {"TALLYWORKS_HOME": str(self.home), "OPENAI_API_KEY": USERS_KEY} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, status=0, **variables):
        process = self.spawn(*arguments, **variables)
        stdout, stderr = process.communicate()
        assert status in (None, process.returncode), stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def up(self):
        return json.loads(self.run("up", "--detach", "--port", "0", "--json").stdout)

    def healthy(self):
        listed = json.loads(self.run("status", "--json", status=None).stdout)["processes"]
        return {entry["name"]: psutil.Process(entry["pid"]) for entry in listed if entry["healthy"]}

    def family(self):
        supervisor = self.healthy()["gateway"].parent()
        return [supervisor, *supervisor.children(recursive=True)]


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """Shared, because a start takes seconds. Its path has spaces and is too long for a socket."""
    installation = Installation(tmp_path_factory.mktemp("platform") / ("a long name " * 8 + "home"))
    yield installation
    installation.run("down")


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def signs_in(url, token):
    request = urllib.request.Request(
        f"{url}/graphql",
        json.dumps({"query": "mutation { createSignInLink }"}).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        data = json.load(response)["data"]
    return bool(data) and data["createSignInLink"].startswith(url)


def test_two_first_starts_at_once_start_one_platform(installation):
    racers = [installation.spawn("up", "--detach", "--port", "0", "--json") for _ in range(2)]
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0], outputs
    first, second = (json.loads(stdout) for stdout, _ in outputs)
    assert first == second
    assert signs_in(**first)
    assert installation.healthy().keys() == NAMES


def test_a_second_up_reports_the_running_platform_with_a_sign_in_link(installation):
    url, before = installation.up()["url"], installation.healthy()
    said = installation.run("up").stdout
    assert "already running" in said
    assert f"{url}/" in said
    assert installation.healthy() == before


def test_a_refused_owner_token_is_replaced(installation):
    installation.up()
    (installation.home / "owner-token").write_text("revoked")
    assert signs_in(**installation.up())


def test_only_loopback_is_listened_on_and_secrets_stay_private(installation):
    token = installation.up()["token"]
    secrets = json.loads((installation.home / "secrets.json").read_text())
    modes = {
        name: stat.S_IMODE((installation.home / name).stat().st_mode)
        for name in (".", "secrets.json", "owner-token")
    }
    assert modes == {".": 0o700, "secrets.json": 0o600, "owner-token": 0o600}

    processes = installation.healthy()
    listening = {
        (name, connection.laddr.ip)
        for name, process in processes.items()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {("gateway", "127.0.0.1"), ("nats", "127.0.0.1")}
    assert processes["broker"].name() == "tw-broker"
    assert processes["postgres"].uids().effective != 0
    assert not any(USERS_KEY in process.environ().values() for process in processes.values())

    visible = " ".join(word for process in processes.values() for word in process.cmdline())
    visible += "".join(log.read_text() for log in (installation.home / "logs").iterdir())
    del secrets["installation_id"]
    assert not any(secret in visible for secret in (token, *secrets.values()) if secret)


def test_each_killed_process_comes_back_on_the_same_address(installation):
    connection = installation.up()
    for victims in ({"postgres", "nats"}, NAMES - {"postgres", "nats"}):
        before = installation.healthy()
        for name in victims:
            before[name].kill()
        eventually(lambda: installation.healthy().keys() == NAMES)
        after = installation.healthy()
        assert {name for name in NAMES if after[name] != before[name]} == victims
        eventually(lambda: signs_in(**connection))


def test_up_replaces_the_orphans_of_a_killed_supervisor_and_keeps_the_data(installation):
    token = installation.up()["token"]
    old = installation.family()
    old[0].kill()
    assert "supervisor" in installation.run("status", status=1).stderr
    assert installation.up()["token"] == token
    assert alive(old) == []
    assert installation.healthy().keys() == NAMES


def test_down_leaves_nothing(installation):
    installation.up()
    family = installation.family()
    sockets = Path(installation.healthy()["postgres"].net_connections("unix")[0].laddr).parent.parent
    assert sockets.exists()
    installation.run("down")
    assert alive(family) == []
    assert not sockets.exists()
    listed = json.loads(installation.run("status", "--json", status=1).stdout)["processes"]
    assert {(entry["pid"], entry["healthy"]) for entry in listed} == {(None, False)}


def test_a_taken_port_is_one_clear_message(installation):
    installation.run("down")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        refusal = installation.run("up", "--detach", "--port", port, status=2).stderr
    assert f"Port {port} is already in use" in refusal
    assert "Traceback" not in refusal


@pytest.mark.long
def test_a_port_that_is_taken_during_the_start_is_left_alone_and_replaced(installation):
    installation.run("down")
    chosen = installation.home / "run" / "addresses.json"
    starting = installation.spawn("up", "--detach", "--port", "0", "--json")
    eventually(chosen.exists)
    port = json.loads(chosen.read_text())["addresses"]["http_port"]
    with socket.create_server(("127.0.0.1", port)) as rival:
        connection = json.loads(starting.communicate()[0])
        was_called, _, _ = select.select([rival], [], [], 0)
    assert not was_called
    assert signs_in(**connection)


def test_a_service_that_cannot_start_shows_its_log_and_leaves_nothing(installation):
    installation.run("down")
    failed = installation.run(
        "up", "--detach", "--port", "0", status=2, TALLYWORKS_PREVIOUS_SERVICE_TOKEN="short"
    )
    assert "cannot start" in failed.stderr
    assert "previous_service_token" in failed.stderr.lower()
    assert installation.healthy() == {}


def test_without_detach_up_stays_until_ctrl_c(installation):
    installation.run("down")
    with installation.spawn("up", "--port", "0") as foreground:
        try:
            assert "http://127.0.0.1:" in foreground.stdout.readline()
            family = installation.family()
            assert foreground.poll() is None
        finally:
            foreground.send_signal(signal.SIGINT)
            foreground.communicate()
    assert foreground.returncode == 0
    assert alive(family) == []


def test_doctor_passes_here_and_fails_without_a_sandbox(installation):
    checks = json.loads(installation.run("doctor", "--json").stdout)["checks"]
    assert {"git", "postgres", "nats", "home", "disk"} < {check["name"] for check in checks}
    broken = installation.run("doctor", "--json", status=2, TALLYWORKS_BWRAP="/bin/false")
    assert any(check["required"] and not check["ok"] for check in json.loads(broken.stdout)["checks"])


def test_a_command_starts_the_platform_once_and_then_imports_no_launcher(installation):
    script = (
        "import sys; from tallyworks.cli import local; local.ensure_up();"
        "print(sorted({'grpc', 'psutil', 'rattler'} & set(sys.modules)))"
    )
    environment = os.environ | {"TALLYWORKS_HOME": str(installation.home)}
    installation.run("down")
    cold, warm = (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert "Starting Tallyworks" in cold.stderr
    assert "rattler" not in cold.stdout
    assert (warm.stdout, warm.stderr) == ("[]\n", "")
