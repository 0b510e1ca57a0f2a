"""Backs up a home, running or not, and restores it into a new one."""

import os
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tallyworks.cli.local import archive, health, launcher, postgres, processes, programs
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.dumps import Server
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import locked
from tallyworks.cli.output import Problem


def back_up(home: Home, target: Path) -> None:
    if not home.database.exists():
        raise Problem(f"{home.path} holds no installation. Set TALLYWORKS_HOME to the one to back up.")
    if target.exists():
        raise Problem(f"{target} exists. Name a new file.")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise Problem(f"{target.parent} is not a folder that you can write to.")
    with launcher.explained(home):
        home.create()
        with (
            locked(home.run / "rotation.lock"),
            locked(home.launch_lock),
            tempfile.TemporaryDirectory(dir=target.parent) as work,
        ):
            data, dump, unfinished = home.path / "data", Path(work, archive.DUMP), Path(work, "backup")
            with _serving(home) as server:
                refs = server.dump(dump, partial(archive.read_refs, data))
            unfinished.touch(0o600)
            with unfinished.open("wb") as file:
                archive.write(file, data, home.secrets_file.read_bytes(), dump, refs)
                file.flush()
                os.fsync(file.fileno())
            unfinished.rename(target)


def restore(home: Home, source: Path) -> None:
    if not source.is_file():
        raise Problem(f"There is no file {source}.")
    with launcher.explained(home):
        home.require_usable()
        if home.path.exists() and any(home.path.iterdir()):
            raise Problem(
                f"{home.path} is not empty. Set TALLYWORKS_HOME to a new folder, and restore there."
            )
        home.create()
        # Built aside, so that a restore which fails leaves no half of an installation.
        try:
            with locked(home.launch_lock), tempfile.TemporaryDirectory(dir=home.path) as work:
                _build(Home(Path(work)), source)
                for name in ("data", "postgres", archive.SECRETS):
                    Path(work, name).replace(home.path / name)
        except BaseException:
            home.launch_lock.unlink()
            for name in ("run", "logs", "data"):
                (home.path / name).rmdir()
            raise


def _build(home: Home, source: Path) -> None:
    home.create()
    archive.unpack(source, home.path)
    # With the same id, the copy and the original would remove each other's containers.
    home.save_secrets(replace(home.secrets(), installation_id=str(uuid.uuid4())))
    postgres.prepare(programs.obtain(programs.POSTGRES), home.database, home.secrets().database_password)
    with _serving(home) as server:
        server.load(home.path / archive.DUMP)


@contextmanager
def _serving(home: Home) -> Iterator[Server]:
    """The running PostgreSQL, or else one that is started alone, so that no work resumes."""
    password, binary = home.secrets().database_password, programs.obtain(programs.POSTGRES)
    running, status = Addresses.of(home), health.status(home, "postgres")
    if running and status.healthy:
        yield Server(postgres.url(running.postgres_sockets, password), binary.parent)
        return
    if status.pid or home.is_supervised():
        raise Problem("PostgreSQL is restarting. Try again in a moment.")
    with (
        tempfile.TemporaryDirectory(prefix="tallyworks-", dir="/tmp") as name,
        home.open_log("postgres") as log,
    ):
        postgres.hand_over(Path(name))
        settings = {"listen_addresses": "", "unix_socket_directories": name}
        command = postgres.command(binary, home.database, settings)
        with subprocess.Popen(command, env=postgres.environment(), cwd="/", stdout=log, stderr=log) as server:
            try:
                processes.wait_until(
                    lambda: server.poll() is not None or postgres.is_ready(home.database, server.pid),
                    launcher.START_TIMEOUT_S,
                )
                if not postgres.is_ready(home.database, server.pid):
                    raise launcher.StartError(home, "postgres", "cannot start")
                yield Server(postgres.url(Path(name), password), binary.parent)
            finally:
                server.send_signal(signal.SIGINT)
