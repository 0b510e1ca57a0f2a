"""Paths that people name, kept below a base."""

from pathlib import Path

from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_FORBIDDEN, ERROR_CODE_INVALID


def real(path: str | Path) -> Path:
    """With its links followed. It need not exist."""
    try:
        if Path(path).is_absolute():
            return Path(path).resolve()
    except (ValueError, OSError, RuntimeError):
        pass
    raise Refusal(ERROR_CODE_INVALID, f"{str(path)!r} is not a usable absolute path.")


def is_below(path: str | Path, base: Path | None) -> bool:
    """Strictly, and wherever its links lead."""
    return base is not None and real(base) in real(path).parents


def below(path: str | Path, base: Path) -> Path:
    if not is_below(path, base):
        raise Refusal(ERROR_CODE_FORBIDDEN, f"{path} is not below {base}. Name a folder that is.")
    return real(path)
