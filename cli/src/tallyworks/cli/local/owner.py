"""The local owner's way in: the gateway's address and a personal token."""

import os
import pwd
import re
from contextlib import suppress
from dataclasses import dataclass, field

from tallyworks.cli import output
from tallyworks.cli.client import UNAVAILABLE, Client
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import write_private
from tallyworks.cli.output import Problem


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)

    def sign_in_link(self) -> str:
        return str(Client(self.url, self.token).ask("mutation { createSignInLink }"))


def ensure_up() -> Connection:
    """Starts the default home's platform in the background, unless it is up."""
    home = Home.default()
    with suppress(Problem, OSError):
        if home.is_supervised() and (url := home.recall("url")) and (saved := _saved(home, url)):
            return saved

    # Imported late: it brings in grpc and psutil, which a running platform does not need.
    from tallyworks.cli.local import launcher

    connection, started = launcher.up(home)
    if started:
        output.note(f"Tallyworks is running at {connection.url}. `tallyworks down` stops it.")
    return connection


def sign_in(home: Home, url: str) -> Connection:
    if saved := _saved(home, url):
        return saved
    mutation = "mutation($name: String!) { signInLocalOwner(name: $name) { token } }"
    token = Client(url, home.secrets().service_token).ask(mutation, name=_user_name())["token"]
    write_private(home.token_file, token)
    return Connection(url, token)


def _saved(home: Home, url: str) -> Connection | None:
    try:
        token = home.token_file.read_text().strip()
        Client(url, token).ask("{ me { id } }")
    except (FileNotFoundError, ValueError):
        return None
    except Problem as problem:
        if problem.code == UNAVAILABLE:
            raise
        return None
    return Connection(url, token)


def _user_name() -> str:
    try:
        return re.sub(r"\W", "_", pwd.getpwuid(os.geteuid()).pw_name, flags=re.ASCII)
    except KeyError:  # a container may run under a uid that has no name
        return "owner"
