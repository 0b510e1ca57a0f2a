"""Finds the tickets that a dependency names, and refuses a cycle."""

import re
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from tallyworks.backlog.ticket_files.limits import MAX_DEPENDENCIES, MAX_TITLE_CHARS
from tallyworks.backlog.ticket_files.rows import TRACKER_KEY, Row, listing
from tallyworks.backlog.ticket_files.tickets import fold, shorten
from tallyworks.backlog.ticket_files.written import NEEDS
from tallyworks.core.errors import invalid, too_large

NOTHING = frozenset({"", "none", "no", "nothing", "n / a", "na", "null", "false", "[ ]"})
KEY = re.compile(rf"{TRACKER_KEY}|#?\d{{1,9}}")
ISSUE_URL = re.compile(rf"https?://\S{{1,200}}?/(?:issues?|browse)/(\d+|{TRACKER_KEY})\S*")
MENTION = re.compile(rf"\b{NEEDS}[:*]{{0,5}} ([^\n]{{1,300}})", re.IGNORECASE)
# As in "Depends on: A-1 · **Blocks:** A-3".
NEXT_FIELD = re.compile(r" · |(?<=[ |])\*\*\w[\w ]{0,30}(?::\*\*|\*\*:)")
MAX_COMMAS_IN_TITLE = 4


class Names:
    """The rows of a file, by everything that a dependency may call them."""

    def __init__(self, rows: dict[str, Row]) -> None:
        self._rows = rows
        self._keys: dict[str, list[str]] = defaultdict(list)
        self._read = 0
        # A key outranks a row number, and both outrank a title.
        for names in (
            {key: key for key in rows},
            {key: row.local_id for key, row in rows.items()},
            {key: row.title for key, row in rows.items()},
        ):
            taken = set(self._keys)
            for key, name in names.items():
                if (plain := plain_name(name)) and plain not in taken:
                    self._keys[plain].append(key)

    def resolve(self, entries: list[str], row: Row) -> Iterator[str]:
        """Keys; and what names no row of the file, as it was written."""
        for entry in entries:
            for line in entry.split("\n"):
                yield from self._split(line, row)

    def mentioned(self, row: Row) -> Iterator[str]:
        """Prose such as "Blocked by #12" counts only where it names another row."""
        for mention in MENTION.findall(row.description):
            for key in self._split(mention.partition(". ")[0], row):
                if self._rows.get(key, row) is not row:
                    yield key

    def _split(self, line: str, row: Row) -> Iterator[str]:
        line = ISSUE_URL.sub(
            lambda url: f"#{url[1]}" if url[1].isdigit() else url[1], NEXT_FIELD.split(line)[0]
        )
        pieces = re.split(r"[,;]", line)
        self._count(len(pieces))
        start = 0
        while start < len(pieces):
            # A title may hold commas, so the longest run of pieces that names a row wins.
            for end in range(min(start + MAX_COMMAS_IN_TITLE + 1, len(pieces)), start, -1):
                if key := self._find(",".join(pieces[start:end]), row):
                    yield key
                    break
            else:
                yield from self._loose(pieces[start], row)
            start = end

    def _loose(self, piece: str, row: Row) -> Iterator[str]:
        """A piece that is no single name: "A-1 A-2", "#3 (the login)", "X and Y", or an outside ticket."""
        piece = piece.strip().removeprefix("and ").strip(" .\"'`*[]“”")
        if plain_name(piece) in NOTHING:
            return
        names = piece.split(" and ")
        if not all(self._find(name, row) for name in names):
            tokens = [token for token in re.split(r"[\s:|()\[\]&]+", piece) if token not in ("", "and")]
            keys = [token for token in tokens if KEY.fullmatch(token)]
            marked = [key for key in keys if not key.isdigit()]
            names = keys if keys == tokens else marked if marked[:1] == tokens[:1] else [piece]
        self._count(len(names) - 1)
        for name in names:
            yield self._find(name, row) or shorten(name)

    def _find(self, name: str, row: Row) -> str:
        keys = self._keys.get(plain_name(name), []) if len(name) <= 5 * MAX_TITLE_CHARS else []
        if len(keys) > 1:
            raise invalid(
                f'The dependency "{shorten(name.strip())}" ({row.place}) fits several tickets: '
                f"{listing([self._rows[key].place for key in keys])}. Give them different titles, or keys."
            )
        return keys[0] if keys else ""

    def _count(self, names: int) -> None:
        self._read += names
        if self._read > MAX_DEPENDENCIES:
            raise too_large(f"The file names over {MAX_DEPENDENCIES:,} dependencies. Split it.")


def plain_name(name: str) -> str:
    return re.sub(r"^(?:ticket |task |issue |t)?(?:# )?(?=\d+$)", "", fold(name))


def refuse_cycle(needs: dict[str, list[str]], rows: dict[str, Row]) -> None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = [f'"{shorten(rows[key].title)}" ({rows[key].place})' for key in reversed(error.args[1])]
        shown = cycle if len(cycle) <= 10 else [*cycle[:8], f"{len(cycle) - 9} more", cycle[-1]]
        raise invalid(
            f"The dependencies form a cycle: {', which depends on '.join(shown)}. Remove one of them."
        ) from None
