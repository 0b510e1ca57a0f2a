"""What commands print. Results go to stdout; progress and problems go to stderr."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import typer

FELL_SHORT = 1
WRONG_USAGE = 2

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

# One class at the start lets the search skip ahead. The rest is a colour, if that was an escape.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f](?:(?<=\x1b)\[[0-9;]*m)?")


class Problem(Exception):
    """Wrong usage or set-up. It is printed as one message, which names the cause and the remedy."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        # The API's error code, when the API refused.
        self.code = code


def plain(text: str) -> str:
    """Text from models and repositories must not steer the terminal."""
    return _CONTROLS.sub("", text)


def exact(text: str) -> str:
    """For what a person approves: nothing is dropped, and nothing invisible stays so."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def result(as_json: bool, document: object, text: str) -> None:
    print(json.dumps(document, indent=2) if as_json else plain(text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *(["" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def listing(
    as_json: bool,
    name: str,
    found: Sequence[object],
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    if_none: str = "",
) -> None:
    """What every list prints: `found` under its name, or else a table."""
    result(as_json, {name: found}, table(header, rows) if found else if_none or f"No {words(name)} yet.")


def facts(named: Mapping[str, object]) -> str:
    def shown(value: object) -> object:
        if isinstance(value, bool):
            return "yes" if value else "no"
        text = ", ".join(value) if isinstance(value, list) else value
        return "none" if text in (None, "") else text

    return "\n".join(f"{words(name)}: {shown(value)}" for name, value in named.items())


def words(name: str) -> str:
    """An enum's value or a field's name, as people write it."""
    return name.lower().replace("_", " ")


def minute(timestamp: str | None) -> str:
    return (timestamp or "")[:16].replace("T", " ")
