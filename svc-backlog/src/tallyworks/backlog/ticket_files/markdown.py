"""Markdown and plain text: a ticket for each heading, list item, table row or line."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tallyworks.backlog.ticket_files.columns import Columns
from tallyworks.backlog.ticket_files.dependencies import plain_name
from tallyworks.backlog.ticket_files.headings import (
    GROUP_NAMES,
    Reading,
    gives_orders,
    holds_keys,
    names_finished,
    readings,
)
from tallyworks.backlog.ticket_files.limits import MAX_ROWS
from tallyworks.backlog.ticket_files.outline import Kind, Line, Section, has_entries, outline, starts_table
from tallyworks.backlog.ticket_files.rows import Note, Notes, Row
from tallyworks.backlog.ticket_files.tickets import fold
from tallyworks.backlog.ticket_files.vocabulary import word
from tallyworks.backlog.ticket_files.written import BOX, STATUS_LINE, written_row

GUESSES = {Reading.LIKELY_TICKET: Note.AS_TICKET, Reading.LIKELY_GROUP: Note.AS_GROUP}


def read_markdown(text: str, title_column: str, notes: Notes) -> Iterator[Row]:
    root = outline(text)
    flat = not root.children or (len(root.children) == 1 and not root.children[0].children)
    reader = _Reader(title_column, notes, flat)
    rows = list(islice(reader.group(root, finished=False), MAX_ROWS + 1))
    return iter(rows if len(rows) > MAX_ROWS else _without_summaries(rows, root.body(), title_column))


def _without_summaries(rows: list[Row], lines: list[Line], title_column: str) -> list[Row]:
    """A table often lists tickets that are also written out. Its states and dependencies are theirs."""
    tables = (table for table in _tables(lines) if Columns(_cells(table[0]), title_column).title)
    found = (row for table in tables for row in _table_rows(table, title_column, Notes()))
    listed = {row.place: row for row in islice(found, MAX_ROWS)}
    written = {plain_name(row.key or row.local_id): row for row in rows if row.place not in listed}
    summaries = set()
    for row in listed.values():
        name = row.key or row.local_id
        twin = written.get(plain_name(name)) if name else None
        if twin and (not name.isdigit() or fold(row.title) == fold(twin.title)):
            twin.finished |= row.finished
            twin.needs += row.needs
            twin.blocks += row.blocks
            summaries.add(row.place)
    return [row for row in rows if row.place not in summaries]


@dataclass
class _Reader:
    title_column: str
    notes: Notes
    # The file has no heading, or one such as "# To do". Only then can a plain line be a ticket.
    flat: bool

    def group(self, section: Section, finished: bool) -> Iterator[Row]:
        read = readings(section)
        # A list above tickets with headings is an introduction to them, unless it has boxes to tick.
        introduces = read.count(Reading.TICKET) > 1 or holds_keys(section)
        if introduces and not any(BOX.match(line.text) for line in section.lines if line.kind is Kind.ITEM):
            for line in [line for line in section.lines if line.kind not in (Kind.BLANK, Kind.MARKUP)][:1]:
                self.notes.add(Note.STRAY_TEXT, f"from line {line.number}")
        else:
            yield from self._entries(section.lines, finished, self.flat and not section.children)
        for child, reading in zip(section.children, read, strict=True):
            heading = child.heading
            if reading in GUESSES:
                self.notes.add(GUESSES[reading], f'"{heading.text}"')
            if reading is Reading.ASIDE:
                self.notes.add(Note.STRAY_TEXT, f'"{heading.text}" on line {heading.number}')
            elif reading in (Reading.TICKET, Reading.LIKELY_TICKET):
                yield self._ticket(child, finished)
            else:
                yield from self.group(child, finished or names_finished(heading.text))

    def _ticket(self, section: Section, finished: bool) -> Row:
        heading, body = section.heading, section.body()
        boxes = filter(None, (BOX.match(line.text) for line in body if line.kind is Kind.ITEM))
        ticks = [box[1] in ("x", "X") or box[2] for box in boxes]
        says_itself = BOX.match(heading.text) or any(STATUS_LINE.match(line.raw) for line in body)
        row = written_row(heading.number, heading.text, _description(body), finished)
        if len(ticks) > 1 and all(ticks) and not (row.finished or says_itself):
            row.finished = True
            self.notes.add(Note.ALL_TICKED, f'"{row.title}"')
        return row

    def _entries(self, lines: list[Line], finished: bool, may_be_plain: bool) -> Iterator[Row]:
        """List items and table rows; or, in plain text, lines. What is indented under one describes it."""
        is_plain = may_be_plain and (not has_entries(lines) or gives_orders(lines))
        opener = Kind.TEXT if is_plain else Kind.ITEM
        index, stray_end, under_done = 0, -1, False
        while index < len(lines):
            line, end = lines[index], index + 1
            if starts_table(lines, index):
                end = _table_end(lines, index)
                yield from self._table(lines[index:end], finished or under_done)
            elif _is_label(line):
                under_done = names_finished(line.text)
            elif line.kind is opener:
                while end < len(lines) and _continues(line, lines[end - 1], lines[end]):
                    end += 1
                body = _description(lines[index + 1 : end])
                if line.text or any(body):
                    yield written_row(line.number, line.text, body, finished or under_done)
            elif line.kind not in (Kind.BLANK, Kind.MARKUP):
                if stray_end != index:
                    self.notes.add(Note.STRAY_TEXT, f"from line {line.number}")
                stray_end = end
            index = end

    def _table(self, lines: list[Line], finished: bool) -> Iterator[Row]:
        columns = Columns(_cells(lines[0]), self.title_column)
        if not columns.title and self.flat:
            raise columns.untitled(f"line {lines[0].number}", self.title_column)
        if not columns.title:
            self.notes.add(Note.STRAY_TEXT, f"the table on line {lines[0].number}, which has no title column")
            return
        for row in _table_rows(lines, self.title_column, self.notes):
            row.finished |= finished
            yield row


def _table_end(lines: list[Line], start: int) -> int:
    return next((end for end in range(start + 1, len(lines)) if "|" not in lines[end].text), len(lines))


def _tables(lines: list[Line]) -> Iterator[list[Line]]:
    end = 0
    for index in range(len(lines)):
        if index >= end and starts_table(lines, index):
            end = _table_end(lines, index)
            yield lines[index:end]


def _table_rows(lines: list[Line], title_column: str, notes: Notes) -> Iterator[Row]:
    columns = Columns(_cells(lines[0]), title_column)
    return (columns.row(_cells(line), f"line {line.number}", notes) for line in lines[2:])


def _is_label(line: Line) -> bool:
    """A line such as "Done:" between lists."""
    return line.kind is Kind.TEXT and len(line.text) < 40 and word(line.text) in GROUP_NAMES


def _continues(first: Line, previous: Line, line: Line) -> bool:
    if line.kind is Kind.PART:
        return False
    if line.kind in (Kind.BLANK, Kind.CODE, Kind.MARKUP) or line.depth > first.depth + 1:
        return True
    if first.kind is Kind.TEXT:
        return line.kind is Kind.ITEM
    return line.kind is Kind.TEXT and previous.kind in (Kind.TEXT, Kind.ITEM) and not _is_label(line)


def _description(lines: list[Line]) -> list[str]:
    while lines and lines[-1].kind in (Kind.BLANK, Kind.MARKUP):
        lines.pop()
    raw = (line.raw if line.kind is Kind.CODE else line.raw.rstrip() for line in lines)
    return textwrap.dedent("\n".join(raw)).split("\n")


def _cells(line: Line) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.text.removeprefix("|"))
    return [cell.replace("\\|", "|").replace("<br>", "\n") for cell in cells]
