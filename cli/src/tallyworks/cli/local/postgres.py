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

SETTINGS = {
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
def _unprivileged() -> tuple[str, ...]:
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
    if _unprivileged():
        nobody = pwd.getpwnam("nobody")
        if folder.stat().st_uid != nobody.pw_uid:
            for path in (*folder.rglob("*"), folder):
                os.lchown(path, nobody.pw_uid, nobody.pw_gid)


def prepare(binary: Path, data: Path, password: str, *, durable: bool = True) -> None:
    """Creates the cluster unless it exists. An interrupted attempt leaves none behind."""
    if not data.exists():
        unfinished = data.with_name(f"{data.name}.new")
        shutil.rmtree(unfinished, ignore_errors=True)
        hand_over(unfinished)
        output_of(
            *_unprivileged(),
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
    return [*_unprivileged(), str(binary), "-D", str(data), *options]


def is_ready(binary: Path, host: str, port: int) -> bool:
    """`host` is an address, or the folder that holds the socket."""
    try:
        output_of(binary.with_name("pg_isready"), "-h", host, "-p", str(port), "-U", USER, "-d", DATABASE)
    except ProgramError:
        return False
    return True
