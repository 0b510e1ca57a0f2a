"""Keeps a process's log within a size, and reads its end."""

import os
from contextlib import suppress
from pathlib import Path

from tallyworks.cli.local.system import write_private

LIMIT_BYTES = 5 * 1024 * 1024


def _end(log: Path, size_bytes: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - size_bytes))
        return file.read(size_bytes).decode(errors="replace")


def tail(log: Path, lines: int = 15) -> str:
    return "\n".join(_end(log, 8192).splitlines()[-lines:]) if log.exists() else ""


def rotate(log: Path) -> None:
    """Copies and truncates, since a process appends to its file directly and must not depend on a reader."""
    with suppress(OSError):
        if log.stat().st_size > LIMIT_BYTES:
            try:
                write_private(log.with_name(f"{log.name}.1"), _end(log, LIMIT_BYTES))
            finally:
                os.truncate(log, 0)
