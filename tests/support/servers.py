"""Throwaway real PostgreSQL and NATS servers, started the way `tallyworks up` starts them."""

import secrets
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tallyworks.cli.local import nats as bus
from tallyworks.cli.local import postgres as database
from tallyworks.cli.local import programs
from tallyworks.cli.local.system import LOOPBACK, free_port


@contextmanager
def postgres():
    """Yields the URL of a superuser connection."""
    binary, password, port = programs.obtain(programs.POSTGRES), secrets.token_hex(16), free_port()
    settings = {
        "listen_addresses": LOOPBACK,
        "port": str(port),
        "unix_socket_directories": "",
        "max_connections": "300",
        "fsync": "off",
    }
    with tempfile.TemporaryDirectory(prefix="tallyworks-postgres-") as folder:
        data = Path(folder) / "data"
        database.prepare(binary, data, password, durable=False)
        command = database.command(binary, data, settings)
        with _running(command, folder, lambda pid: database.is_ready(data, pid), signal.SIGQUIT):
            yield f"postgresql://{database.USER}:{password}@{LOOPBACK}:{port}/{database.DATABASE}"


@contextmanager
def nats():
    """Yields the URL, with credentials, of a server with JetStream."""
    binary, password, port = programs.obtain(programs.NATS), secrets.token_hex(16), free_port()
    with tempfile.TemporaryDirectory(prefix="tallyworks-nats-") as folder:
        bus.prepare(Path(folder), port, password)
        with _running(
            bus.command(binary, Path(folder)), folder, lambda _: bus.is_ready(port), signal.SIGKILL
        ):
            yield bus.url(port, password)


@contextmanager
def _running(command, folder, is_ready, stop_signal):
    log = Path(folder) / "log"
    with log.open("wb") as out, subprocess.Popen(command, cwd="/", stdout=out, stderr=out) as process:
        try:
            while not is_ready(process.pid):
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            yield
        finally:
            process.send_signal(stop_signal)
