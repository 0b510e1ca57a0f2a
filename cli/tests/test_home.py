"""A home's folder, secrets and addresses, and the environment that its services get."""

import socket
from pathlib import Path

import pytest

from tallyworks.cli.local import Home, addresses, environment
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.system import LOOPBACK, is_private
from tallyworks.cli.output import Problem


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    yield home
    addresses.release(home)


def test_secrets_are_made_once_and_differ_between_homes(home, tmp_path):
    other = Home(tmp_path / "other")
    other.create()
    assert home.secrets() == home.secrets()
    assert home.secrets().master_key not in (other.secrets().master_key, home.secrets().service_token)
    assert is_private(home.path)
    assert is_private(home.secrets_file)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("{")])
def test_lost_secrets_are_never_replaced_beside_existing_data(home, damage):
    home.secrets()
    home.database.mkdir()
    damage(home.secrets_file)
    with pytest.raises(Problem, match="Restore it from a backup"):
        home.secrets()


def test_an_open_folder_is_closed_when_empty_and_refused_when_it_holds_other_files(tmp_path):
    empty, shared = tmp_path / "empty", tmp_path / "shared"
    for folder in (empty, shared):
        folder.mkdir()
        folder.chmod(0o755)
    (shared / "notes.txt").touch()
    Home(empty).create()
    with pytest.raises(Problem, match="holds other files"):
        Home(shared).create()
    assert is_private(empty)
    assert not is_private(shared)


def test_a_file_is_refused_as_a_home(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Problem, match="not a folder"):
        Home(tmp_path / "file" / "home").create()


def test_a_taken_port_is_refused_when_asked_for_and_replaced_when_it_is_the_default(home, monkeypatch):
    with socket.create_server((LOOPBACK, 0)) as listener:
        taken = listener.getsockname()[1]
        monkeypatch.setattr(addresses, "DEFAULT_PORT", taken)
        with pytest.raises(Problem, match=f"Port {taken} is already in use"):
            Addresses.choose(home, taken)
        assert Addresses.choose(home, None).http_port != taken
    addresses.release(home)
    assert Addresses.choose(home, None).http_port == taken


@pytest.mark.parametrize("name", ["x" * 120, "a b", "a,b", "a%20?b#", "größe"])
def test_a_home_that_cannot_hold_sockets_gets_a_private_folder_for_the_run(tmp_path, name):
    home = Home(tmp_path / name)
    home.create()
    sockets = Path(Addresses.choose(home, 0).sockets)
    assert not sockets.is_relative_to(home.path)
    assert is_private(sockets)
    addresses.release(home)
    assert not sockets.exists()


@pytest.mark.parametrize(
    ("name", "is_passed"),
    [
        ("PATH", True),
        ("https_proxy", True),
        ("REQUESTS_CA_BUNDLE", True),
        ("npm_config_registry", True),
        ("PYENV_ROOT", True),
        ("HF_HOME", True),
        ("TALLYWORKS_PREVIOUS_MASTER_KEY", True),
        ("ANTHROPIC_API_KEY", False),
        ("GITHUB_TOKEN", False),
        ("HF_TOKEN", False),
        ("UV_PUBLISH_PASSWORD", False),
        ("PGPASSWORD", False),
        ("PYTHONPATH", False),
    ],
)
def test_services_inherit_settings_but_no_keys(name, is_passed):
    assert (name in environment.inherited({name: "value"})) == is_passed


def test_the_user_cannot_move_the_gateway_off_loopback(home, monkeypatch):
    monkeypatch.setenv("TALLYWORKS_HTTP_HOST", "0.0.0.0")
    assert environment.for_services(home, Addresses.choose(home, 0))["TALLYWORKS_HTTP_HOST"] == LOOPBACK


def test_the_port_that_was_last_asked_for_is_used_again(tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    asked = Addresses.choose(home, 0).http_port
    addresses.release(home)
    assert Addresses.choose(home, None).http_port == asked
    addresses.release(home)
