"""The other installation that this home is signed in to, if any."""

import json
from pathlib import Path

from tallyworks.cli.local import Connection, Home
from tallyworks.cli.local.system import write_private


def _file() -> Path:
    return Home.default().path / "login.json"


def current() -> Connection | None:
    return Connection(**json.loads(_file().read_bytes())) if _file().is_file() else None


def remember(connection: Connection) -> None:
    Home.default().create()
    write_private(_file(), json.dumps(vars(connection)))


def forget() -> None:
    _file().unlink(missing_ok=True)
