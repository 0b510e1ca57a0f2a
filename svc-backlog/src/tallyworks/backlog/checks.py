"""Checks of what people and models write. Each refusal says enough to get it right on the next try."""

import graphlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sized

from tallyworks.backlog.ticket_files.limits import MAX_TITLE_CHARS
from tallyworks.backlog.ticket_files.tickets import clean
from tallyworks.core.errors import Refusal, invalid
from tallyworks.v1.common_pb2 import ERROR_CODE_NOT_FOUND

NAMED_AT_MOST = 30
# Only these marks are accents. Those of other scripts, such as Devanagari's vowels, tell words apart.
_IGNORED = re.compile(r"[\s\u0300-\u036f\u200b]")


def text(what: str, value: str, most: int, *, least: int = 1) -> str:
    """`what` begins a sentence, as in "The brief"."""
    value = clean(value).strip()
    if len(value) > most:
        raise invalid(f"{what} has {len(value):,} characters. Shorten it to {most:,} at most.")
    if len(value) < least:
        problem = f"is too short. Write at least {least} characters" if value else "is empty. Write one"
        raise invalid(f"{what} {problem}.")
    return value


def line(what: str, value: str, most: int = MAX_TITLE_CHARS, *, least: int = 1) -> str:
    return text(what, " ".join(value.split()), most, least=least)


def amount(what: str, items: Sized, most: int, *, least: int = 0) -> None:
    """`what` is a plural, as in "tickets in a story"."""
    if not least <= len(items) <= most:
        allowed = f"{least} to {most}" if least else f"at most {most:,}"
        raise invalid(f"There can be {allowed} {what}, and you gave {len(items):,}.")


def folded(title: str) -> str:
    """The same in any case, with any accents and any spacing."""
    return _IGNORED.sub("", unicodedata.normalize("NFKD", title[:2000]).casefold())


def distinct(what: str, titles: Iterable[str]) -> None:
    seen = set()
    for title in titles:
        if folded(title) in seen:
            raise invalid(f"Two {what} are both {title!r}. Drop one, or word them differently.")
        seen.add(folded(title))


def listed(names: Collection[str], most: int = NAMED_AT_MOST) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + rest


def cut(value: str, most: int) -> str:
    return value if len(value) <= most else f"{value[: most - 1]}…"


def unknown(what: str, reference: str, valid: str) -> Refusal:
    return Refusal(ERROR_CODE_NOT_FOUND, f"There is no {what} {cut(reference, 100)!r}. {valid}")


def refuse_cycle(graph: Mapping[str, Iterable[str]], names: Mapping[str, str], problem: str) -> None:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = " → ".join(names.get(node, node) for node in reversed(error.args[1]))
        raise invalid(f"{problem}: {circle}. Remove one of these links.") from None
