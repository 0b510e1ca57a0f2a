"""Where the processes of one run listen."""

import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import LOOPBACK, free_port
from tallyworks.cli.output import Problem

DEFAULT_PORT = 7420
# A socket's path holds 104 bytes at most, and this one is also written into URLs and comma-separated lists.
_FITS_SOCKETS = re.compile(r"[A-Za-z0-9_./-]{1,75}")


@dataclass(frozen=True)
class Addresses:
    http_port: int
    nats_port: int
    sockets: str

    @classmethod
    def choose(cls, home: Home, port: int | None) -> Self:
        """A port that was asked for is preferred from then on, since members have signed in to it."""
        http_port = _http_port(port, home.recall("port") or DEFAULT_PORT)
        if port is not None:
            home.remember("port", http_port)
        chosen = cls(http_port, free_port(), _socket_folder(home))
        home.remember("addresses", asdict(chosen))
        return chosen

    @classmethod
    def of(cls, home: Home) -> Self | None:
        fields = home.recall("addresses")
        return cls(**fields) if fields else None

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.http_port}"

    @property
    def postgres_sockets(self) -> Path:
        return Path(self.sockets) / "postgres"

    def grpc(self, service: str) -> str:
        return f"unix:{self.sockets}/{service}.sock"


def release(home: Home) -> None:
    if addresses := Addresses.of(home):
        shutil.rmtree(addresses.sockets, ignore_errors=True)
    home.forget("addresses")


def _http_port(wanted: int | None, usual: int) -> int:
    if wanted is None:
        with suppress(OSError):
            return free_port(usual)
    try:
        return free_port(wanted or 0)
    except OSError as error:
        reason = "is already in use" if not isinstance(error, PermissionError) else "is reserved for root"
        raise Problem(f"Port {wanted} {reason}. Choose another with --port, or --port 0 for any.") from error


def _socket_folder(home: Home) -> str:
    inside = home.run / "sockets"
    if not _FITS_SOCKETS.fullmatch(str(inside)):
        return tempfile.mkdtemp(prefix="tallyworks-", dir="/tmp")
    shutil.rmtree(inside, ignore_errors=True)
    inside.mkdir(mode=0o700)
    return str(inside)
