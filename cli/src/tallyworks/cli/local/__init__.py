"""The local launcher: runs the whole platform on this machine."""

import tallyworks.core  # noqa: F401 (it configures grpc, and must do so before grpc is imported)
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.owner import Connection, ensure_up

__all__ = ["Connection", "Home", "ensure_up"]
