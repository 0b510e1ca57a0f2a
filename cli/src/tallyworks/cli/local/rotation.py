"""Replaces a local installation's master key."""

import secrets
from dataclasses import replace
from typing import Any

from tallyworks.cli import remote
from tallyworks.cli.client import Client
from tallyworks.cli.local import launcher
from tallyworks.cli.local.addresses import Addresses
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import locked


def rotate_master_key(home: Home, rewrap: str) -> Any:
    """Restarts the platform and runs the `rewrap` mutation. If cut short, it resumes when it is run again."""
    remote.require_local()
    with launcher.explained(home):
        home.create()
        with locked(home.run / "rotation.lock"):
            kept = home.secrets()
            if not kept.previous_master_key:
                kept = replace(kept, master_key=secrets.token_hex(32), previous_master_key=kept.master_key)
                # Before the stop, so that whoever starts the platform next gives it both keys.
                home.save_secrets(kept)
            running = Addresses.of(home) if home.is_supervised() else None
            launcher.down(home)
            connection, _ = launcher.up(home, running.http_port if running else None)
            report = Client(connection.url, kept.service_token).ask(rewrap)
            home.save_secrets(replace(kept, previous_master_key=""))
    return report
