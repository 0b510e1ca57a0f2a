"""CSV and TSV, as trackers export them and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tallyworks.backlog.ticket_files.columns import Columns
from tallyworks.backlog.ticket_files.limits import MAX_FILE_BYTES
from tallyworks.backlog.ticket_files.rows import Note, Notes, Row
from tallyworks.backlog.ticket_files.vocabulary import VAGUE_TITLES, word, words
from tallyworks.core.errors import invalid

SEPARATORS = ",;\t|"
TOTALS = words("total, totals, grand total, subtotal, sum")
HEADER_ROWS = 20
HEADER_CHARS = 500_000
# What `gh issue list` writes to a pipe has no header and no quoting.
GH_LIST = re.compile(r"\d+\t(OPEN|CLOSED)\t")
GH_COLUMNS = ("number", "state", "title")
# Exports put an apostrophe before what a spreadsheet would run as a formula.
FORMULA_GUARDS = ("'=", "'+", "'-", "'@", "'>")

# A cell that is never read, such as a comment, may be longer than the module's default allows.
csv.field_size_limit(MAX_FILE_BYTES)


class Header(NamedTuple):
    separator: str
    line: int
    columns: Columns


def looks_like_table(text: str, title_column: str) -> bool:
    """For a file whose name does not say."""
    first, _, rest = text.lstrip()[:HEADER_CHARS].partition("\n")
    if re.match(r"([-*+•]|#+|\d+[.)]) |\|", first):
        return False
    # In prose, a space follows a comma.
    separated = all(len(re.findall(r"[,;\t](?! )", line)) > 1 for line in (first, rest.partition("\n")[0]))
    columns = _header(text, title_column, ",;\t").columns
    return separated or bool(GH_LIST.match(first) or (columns.title and (title_column or columns.known > 1)))


def read_table(text: str, title_column: str, notes: Notes) -> Iterator[Row]:
    if GH_LIST.match(text):
        columns = Columns(GH_COLUMNS, "")
        for line, record in enumerate(text.split("\n"), start=1):
            if record.strip():
                yield columns.row(record.split("\t"), f"line {line}", notes)
        return
    separator, header_line, columns = _header(text, title_column, SEPARATORS)
    if not columns.title:
        raise columns.untitled(f"line {header_line}", title_column)
    columns.note_unread(notes)
    width = len(columns.names)
    for line, cells in _records(text, separator, strict=True):
        if line <= header_line or [cell.strip() for cell in cells] == columns.names:
            continue
        if width == 1:
            cells = [f"{separator} ".join(filter(None, cells))]
        if any(cell.strip() for cell in cells[width:]):
            raise invalid(
                f"Line {line} has {len(cells)} values, but the header has {width} columns. "
                f"Put double quotes around any value that holds {separator!r}."
            )
        cells = [cell[1:] if cell.startswith(FORMULA_GUARDS) else cell for cell in cells]
        row = columns.row(cells, f"line {line}", notes)
        if word(row.title) in TOTALS and not row.description:
            notes.add(Note.TOTAL, row.place)
        else:
            yield row


def _header(text: str, title_column: str, separators: str) -> Header:
    """Among the first rows under any separator, the one that names a title and most other known columns."""
    best, best_rank = Header(",", 1, Columns([], "")), (False, 0, 0)
    for separator in separators:
        widest = 0
        for line, cells in islice(_records(text[:HEADER_CHARS], separator), HEADER_ROWS):
            columns = Columns(cells, title_column)
            width = sum(map(bool, columns.names))
            # "Task" is also a type of issue, so it counts only in the first row that is so wide.
            first_so_wide = width > widest and (widest < 3 or columns.known > 1)
            titled = bool(columns.title) and (first_so_wide or columns.title not in VAGUE_TITLES)
            rank = (True, columns.known, -line) if titled else (False, min(width, 3), -line)
            if rank > best_rank:
                best, best_rank = Header(separator, line, columns), rank
            widest = max(widest, width)
    return best


def _records(text: str, separator: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise invalid(
            f"The row that starts on line {line} has a quote that is not closed, or text after a closing "
            'quote. Put the whole value in double quotes, and write a quote inside it as "".'
        ) from None
