"""Small things that the launcher asks of the operating system: locks, ports, files and programs."""

import fcntl
import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
# Below those that the system gives to outgoing connections, which could take a port before its server does.
QUIET_PORTS = range(12_000, 32_000)
TRIES = 50


class ProgramError(Exception):
    """A program could not be found, fetched or run."""


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Waits for an exclusive lock, which the kernel gives up however this process ends."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def free_port(wanted: int = 0) -> int:
    """Returns `wanted`, or any free port for 0. Raises OSError if it cannot be had."""
    if wanted:
        socket.create_server((LOOPBACK, wanted)).close()
        return wanted
    for _ in range(TRIES):
        with suppress(OSError):
            return free_port(secrets.choice(QUIET_PORTS))
    return free_port(secrets.choice(QUIET_PORTS))


def is_private(path: Path) -> bool:
    return path.stat().st_mode & 0o077 == 0


def write_private(path: Path, text: str) -> None:
    """Replaces a file, whole or not at all, with one that only the user can read."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def output_of(*command: str | Path, cwd: Path = Path("/"), stdin: str = "", lock: int | None = None) -> str:
    """A program that is given a `lock` goes on holding it if this process is killed."""
    held = [] if lock is None else [lock]
    try:
        done = subprocess.run(
            command, cwd=cwd, input=stdin, capture_output=True, text=True, check=True, pass_fds=held
        )
    except subprocess.CalledProcessError as error:
        raise ProgramError(f"{Path(command[0]).name} failed: {error.stderr.strip()}") from error
    except OSError as error:
        raise ProgramError(f"{command[0]} cannot be run: {error.strerror}") from error
    return done.stdout.strip()
