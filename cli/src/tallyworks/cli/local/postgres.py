"""Creates and runs a PostgreSQL cluster, as an unprivileged user when the caller is root."""

import os
import pwd
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from tallyworks.cli.local.system import ProgramError, output_of

USER = "tallyworks"
DATABASE = "postgres"
PORT = 5432
"""Only names the socket's file."""

SETTINGS = {
    "port": str(PORT),
    "max_connections": "200",
    "shared_buffers": "64MB",
    "max_wal_size": "512MB",
    "min_wal_size": "32MB",
    # The default starts three more processes, which only large scans repay.
    "io_method": "sync",
    "max_logical_replication_workers": "0",
    "jit": "off",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
}


@cache
def unprivileged() -> tuple[str, ...]:
    """The command prefix that turns root, which PostgreSQL refuses to be, into `nobody`.

    The programs and the data may lie below folders that only root may enter. Those stay as they are: the
    process keeps the one capability that passes through them. Docker withholds the read-only one.
    """
    if os.geteuid() != 0:
        return ()
    nobody = pwd.getpwnam("nobody")
    for capability in ("dac_read_search", "dac_override"):
        prefix = (
            "setpriv",
            f"--reuid={nobody.pw_uid}",
            f"--regid={nobody.pw_gid}",
            "--clear-groups",
            "--no-new-privs",
            # Without this, access(2) ignores the capability and initdb cannot find its own files.
            "--securebits=+no_setuid_fixup",
            f"--inh-caps=-all,+{capability}",
            f"--ambient-caps=+{capability}",
        )
        try:
            output_of(*prefix, "true")
        except ProgramError as error:
            refusal = error
        else:
            return prefix
    raise ProgramError(
        f"PostgreSQL does not run as root, and switching user failed ({refusal}). "
        "Run Tallyworks as an ordinary user, or install util-linux."
    )


def hand_over(folder: Path) -> None:
    """Makes a private folder that belongs to the user whom PostgreSQL runs as."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if unprivileged():
        nobody = pwd.getpwnam("nobody")
        if folder.stat().st_uid != nobody.pw_uid:
            for path in (*folder.rglob("*"), folder):
                os.lchown(path, nobody.pw_uid, nobody.pw_gid)


def prepare(binary: Path, data: Path, password: str, *, durable: bool = True) -> None:
    """Creates the cluster unless it exists. An interrupted attempt leaves none behind."""
    if not data.exists():
        for earlier in data.parent.glob(f"{data.name}.unfinished-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        unfinished = data.with_name(f"{data.name}.unfinished-{os.getpid()}")
        hand_over(unfinished)
        output_of(
            *unprivileged(),
            binary.with_name("initdb"),
            f"--pgdata={unfinished}",
            f"--username={USER}",
            "--auth=scram-sha-256",
            "--pwfile=/dev/stdin",
            "--encoding=UTF8",
            # The built-in provider sorts alike on every machine, so an upgraded libc spoils no index.
            "--locale=C",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
            *([] if durable else ["--no-sync"]),
            stdin=password,
        )
        unfinished.rename(data)
    hand_over(data)


def command(binary: Path, data: Path, settings: Mapping[str, str]) -> list[str]:
    options = [f"--{name}={value}" for name, value in {**SETTINGS, **settings}.items()]
    return [*unprivileged(), str(binary), "-D", str(data), *options]


def environment() -> dict[str, str]:
    """None of the user's PG* variables, which would move the port or change the server's defaults."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


def url(sockets: Path, password: str) -> str:
    return f"postgresql://{USER}:{password}@/{DATABASE}?host={sockets}&port={PORT}"


def is_ready(data: Path, pid: int) -> bool:
    """Reads the server's own status line, as `pg_ctl start --wait` does."""
    try:
        words = (data / "postmaster.pid").read_bytes().split()
    except FileNotFoundError:
        return False
    return words[:1] == [b"%d" % pid] and words[-1] == b"ready"
