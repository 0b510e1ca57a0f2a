"""Where programs come from: the machine, the cache, or one fetch."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tallyworks.cli.local import jobs, programs
from tallyworks.cli.local.environment import SANDBOX_PROGRAMS
from tallyworks.cli.local.system import ProgramError

NATS = replace(programs.NATS, folders_off_path=(), debian_package=None)


def install(folder, version, name="nats-server"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\necho '{name}: v{version}'\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TALLYWORKS_CACHE", str(tmp_path / "cache"))
    for variable in SANDBOX_PROGRAMS:
        monkeypatch.delenv(variable, raising=False)
    return tmp_path / "bin"


@pytest.fixture
def fetches(monkeypatch):
    prefixes = []

    def fetch(specs, prefix, lock):
        prefixes.append(prefix)
        install(prefix / "bin", "2.12.1")
        time.sleep(0.05)

    monkeypatch.setattr(programs, "_from_conda_forge", fetch)
    return prefixes


@pytest.mark.parametrize(
    ("version", "is_used"), [("2.8.4", False), ("2.9.10", True), ("2.11.0", True), ("3.0.0", False)]
)
def test_the_machines_program_is_used_only_in_a_suitable_version(machine, fetches, version, is_used):
    own = install(machine, version)
    assert (programs.obtain(NATS) == own) == is_used
    assert len(fetches) == (0 if is_used else 1)


def test_postgres_is_suitable_only_with_pgvector(machine, tmp_path):
    binary = install(machine, "18.1", "postgres")
    install(machine, "", "pg_config").write_text(f"#!/bin/sh\necho '{tmp_path}'\n")
    assert not programs.POSTGRES.suitable(binary)
    install(tmp_path / "extension", "", "vector.control")
    assert programs.POSTGRES.suitable(binary)


def test_many_callers_at_once_fetch_once(fetches):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(programs.obtain, [NATS] * 4))) == 1
    assert len(fetches) == 1


def test_an_interrupted_fetch_is_discarded(fetches):
    prefix = programs.cache_folder() / "programs" / NATS.cache_name
    install(prefix / "bin", "2.12.1")
    leftover = install(prefix / "lib", "", "half-written")
    programs.obtain(NATS)
    assert fetches == [prefix]
    assert not leftover.exists()


def test_a_sandbox_program_that_cannot_be_had_gives_its_remedy_and_the_users_choice_wins(monkeypatch):
    def offline(*_):
        raise ProgramError("no route")

    monkeypatch.setattr(programs, "_from_conda_forge", offline)
    monkeypatch.setenv("TALLYWORKS_BWRAP", "/opt/bwrap")
    found, missing = jobs.sandbox_programs()
    assert found == {"TALLYWORKS_BWRAP": "/opt/bwrap"}
    assert "no route" in missing["TALLYWORKS_SLIRP4NETNS"]
    assert "`slirp4netns` is on PATH" in missing["TALLYWORKS_SLIRP4NETNS"]
