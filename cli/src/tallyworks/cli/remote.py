"""The other installation that this home is signed in to, if any."""

import json
from pathlib import Path

from tallyworks.cli.local import Connection, Home
from tallyworks.cli.local.system import write_private
from tallyworks.cli.output import Problem


def _file() -> Path:
    return Home.default().path / "login.json"


def current() -> Connection | None:
    return Connection(**json.loads(_file().read_bytes())) if _file().is_file() else None


def remember(connection: Connection) -> None:
    Home.default().create()
    write_private(_file(), json.dumps(vars(connection)))


def forget() -> None:
    _file().unlink(missing_ok=True)


def require_local() -> None:
    """For what only an installation's own machine can do, lest it is done to the wrong one."""
    if signed_in := current():
        raise Problem(
            f"You are signed in to {signed_in.url}, and this works only on an installation's own machine. "
            "Run it there, or run `tallyworks logout` to mean this machine's."
        )
