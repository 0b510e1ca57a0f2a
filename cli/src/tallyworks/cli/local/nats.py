"""Configures and runs a NATS server with JetStream, on loopback and behind a password."""

import json
import socket
from pathlib import Path

from tallyworks.cli.local.system import LOOPBACK, write_private

USER = "tallyworks"


def prepare(folder: Path, port: int, password: str) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    settings = {"listen": f"{LOOPBACK}:{port}", "authorization": {"user": USER, "password": password}}
    write_private(folder / "nats.conf", json.dumps(settings, indent=2))


def command(binary: Path, folder: Path) -> list[str]:
    return [str(binary), "--config", str(folder / "nats.conf"), "--jetstream", "--store_dir", str(folder)]


def url(port: int, password: str) -> str:
    return f"nats://{USER}:{password}@{LOOPBACK}:{port}"


def is_ready(port: int) -> bool:
    try:
        with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
            return connection.recv(4096).startswith(b"INFO")
    except OSError:
        return False
