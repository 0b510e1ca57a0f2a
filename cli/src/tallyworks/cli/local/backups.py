"""Backs up a home, running or not, and restores it into a new one."""

import asyncio
import os
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import asyncpg

from tallyworks.cli.local import archive, health, launcher, postgres, processes, programs
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import ProgramError, locked
from tallyworks.cli.output import Problem


@dataclass(frozen=True)
class Server:
    sockets: Path
    password: str = field(repr=False)

    def client(self, name: str, *arguments: str | Path) -> None:
        binary = programs.obtain(programs.POSTGRES).with_name(name)
        command = [binary, "--dbname", postgres.url(self.sockets, ""), *arguments]
        variables = postgres.environment() | {"PGPASSWORD": self.password}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise ProgramError(f"{name} failed: {done.stderr.strip()}")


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
            dump, unfinished = Path(work, archive.DUMP), Path(work, "backup")
            with _serving(home) as server:
                refs = asyncio.run(_dump(home, server, dump))
            archive.write(unfinished, home.path, dump, refs)
            unfinished.chmod(0o600)
            with unfinished.open() as written:
                os.fsync(written.fileno())
            unfinished.rename(target)


async def _dump(home: Home, server: Server, dump: Path) -> dict[Path, dict[Path, bytes]]:
    """Takes the database and the refs at one moment, which to a restored run is just a crash.

    For that moment no job can append to its log, so none gets further ahead of it than one step.
    """
    url = postgres.url(server.sockets, server.password)
    try:
        async with AsyncExitStack() as cleanup:
            reader, holder = await asyncpg.connect(url), await asyncpg.connect(url)
            cleanup.push_async_callback(reader.close)
            cleanup.push_async_callback(holder.close)
            await reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            async with holder.transaction():
                await holder.execute("LOCK execution.events IN SHARE MODE")
                snapshot = await reader.fetchval("SELECT pg_export_snapshot()")
                refs = archive.read_refs(home.path)
            # The default, gzip, is many times slower on the hexadecimal in which logs are dumped.
            server.client(
                "pg_dump", "--format=custom", "--compress=zstd", f"--snapshot={snapshot}", "--file", dump
            )
            return refs
    except asyncpg.PostgresError as error:
        raise Problem(f"The database cannot be read: {error}") from error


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
        server.client("pg_restore", "--single-transaction", home.path / archive.DUMP)


@contextmanager
def _serving(home: Home) -> Iterator[Server]:
    """The running PostgreSQL, or else one that is started alone, so that no work resumes."""
    password = home.secrets().database_password
    running, status = Addresses.of(home), health.status(home, "postgres")
    if running and status.healthy:
        yield Server(running.postgres_sockets, password)
        return
    if status.pid or home.is_supervised():
        raise Problem("PostgreSQL is restarting. Try again in a moment.")
    with (
        tempfile.TemporaryDirectory(prefix="tallyworks-", dir="/tmp") as name,
        home.open_log("postgres") as log,
    ):
        postgres.hand_over(Path(name))
        settings = {"listen_addresses": "", "unix_socket_directories": name}
        command = postgres.command(programs.obtain(programs.POSTGRES), home.database, settings)
        with subprocess.Popen(command, env=postgres.environment(), cwd="/", stdout=log, stderr=log) as server:
            try:
                processes.wait_until(
                    lambda: server.poll() is not None or postgres.is_ready(home.database, server.pid),
                    launcher.START_TIMEOUT_S,
                )
                if not postgres.is_ready(home.database, server.pid):
                    raise launcher.StartError(home, "postgres", "cannot start")
                yield Server(Path(name), password)
            finally:
                server.send_signal(signal.SIGINT)
