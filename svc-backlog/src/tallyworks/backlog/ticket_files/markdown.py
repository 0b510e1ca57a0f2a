"""Markdown and plain text: a ticket for each heading, list item, table row or line."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from tallyworks.backlog.ticket_files.columns import Columns
from tallyworks.backlog.ticket_files.outline import Kind, Line, Section, outline
from tallyworks.backlog.ticket_files.rows import Note, Notes, Row
from tallyworks.backlog.ticket_files.vocabulary import FINISHED, OPEN, means_finished, word, words
from tallyworks.backlog.ticket_files.written import BOX, KEY, NUMBER, written_row

GROUP_NAMES = (OPEN | FINISHED).union(
    words(
        """tickets, tasks, issues, stories, user stories, todos, to do list, open tickets, open issues, bugs,
        bug fixes, fixes, features, improvements, chores, ideas, roadmap, now, next, later, tonight, today,
        this week, high, medium, low, urgent, must have, should have, nice to have, misc, other"""
    )
)
GROUP_PATTERN = re.compile(
    r"\W*((sprint|phase|milestone|week|epic|priority)\b|p\d\W*$|\w+ priority\W*$)", re.I
)
DONE_GROUP = re.compile(r"\W*(already |recently )?(done|completed|closed|finished)( \w+){0,2}\W*$", re.I)
ACTION = re.compile(
    r"""\W*(?:\d+\W+)?(add|allow|bump|change|create|delete|disable|document|drop|enable|ensure|fix|handle
    |implement|improve|make|migrate|move|prevent|refactor|remove|rename|replace|return|show|speed|split|stop
    |support|update|upgrade|use|validate|write)\s""",
    re.IGNORECASE | re.VERBOSE,
)
TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[|:\s-]+")


def read_markdown(text: str, title_column: str, notes: Notes) -> Iterator[Row]:
    root = outline(text)
    # A lone heading with nothing but lines under it, such as "# To do", makes no ticket of its own.
    alone = not root.children or (len(root.children) == 1 and not root.children[0].children)
    return _Reader(title_column, notes, lines_are_tickets=alone).group(root, finished=False)


@dataclass
class _Reader:
    title_column: str
    notes: Notes
    lines_are_tickets: bool

    def group(self, section: Section, finished: bool) -> Iterator[Row]:
        yield from self._entries(section.lines, finished, self.lines_are_tickets and not section.children)
        peers = [child for child in section.children if not _names_group(child.heading.text)]
        peers = [peer for peer in peers if peer.heading.kind is Kind.HEADING]
        is_document_title = not section.heading.depth and len(section.children) == 1
        peers_are_tickets = not is_document_title and 2 * sum(map(_reads_as_ticket, peers)) >= len(peers)
        for child in section.children:
            heading = child.heading
            if heading.kind is Kind.PART and not child.children:
                self.notes.add(Note.STRAY_TEXT, f'"{heading.text}" on line {heading.number}')
            elif self._is_ticket(child, peers_are_tickets):
                yield written_row(heading.number, heading.text, _description(child.body()), finished)
            else:
                yield from self.group(child, finished or _names_finished(heading.text))

    def _is_ticket(self, section: Section, peers_are_tickets: bool) -> bool:
        name = section.heading.text
        if section.heading.kind is Kind.PART or _names_group(name):
            return False
        if section.children:
            if any(map(_surely_ticket, section.children)):
                return False
            return _surely_ticket(section) or (peers_are_tickets and _opens_with_prose(section))
        if _surely_ticket(section):
            return True
        if not _has_entries(section.lines):
            return peers_are_tickets or _opens_with_prose(section)
        if section.heading.depth > 1 or peers_are_tickets or not self.lines_are_tickets:
            self.notes.add(Note.AS_TICKET if peers_are_tickets else Note.AS_GROUP, f'"{name}"')
        return peers_are_tickets

    def _entries(self, lines: list[Line], finished: bool, plain: bool) -> Iterator[Row]:
        """List items and table rows; or, in plain text, lines. What is indented under one describes it."""
        margin = min((line.depth for line in lines if line.kind in (Kind.TEXT, Kind.ITEM)), default=0)
        prose = [line for line in lines if line.kind is Kind.TEXT and line.depth <= margin + 1]
        orders = sum(bool(ACTION.match(line.text)) for line in prose)
        plain = plain and (not _has_entries(lines) or (orders > 1 and 2 * orders > len(prose)))
        opener = Kind.TEXT if plain else Kind.ITEM
        index, under_done = 0, False
        while index < len(lines):
            line, end = lines[index], index + 1
            if _starts_table(lines, index):
                while end < len(lines) and "|" in lines[end].text:
                    end += 1
                yield from self._table(lines[index:end], finished or under_done)
            elif _is_label(line):
                under_done = _names_finished(line.text)
            elif line.kind is opener:
                while end < len(lines) and _continues(line, lines[end - 1], lines[end]):
                    end += 1
                if line.text:
                    body = _description(lines[index + 1 : end])
                    yield written_row(line.number, line.text, body, finished or under_done)
            elif line.kind not in (Kind.BLANK, Kind.MARKUP):
                self.notes.add(Note.STRAY_TEXT, f"line {line.number}")
            index = end

    def _table(self, lines: list[Line], finished: bool) -> Iterator[Row]:
        columns = Columns(_cells(lines[0]), self.title_column)
        if not columns.title and self.lines_are_tickets:
            raise columns.untitled(f"line {lines[0].number}", self.title_column)
        if not columns.title:
            self.notes.add(Note.STRAY_TEXT, f"the table on line {lines[0].number}, which has no title column")
            return
        for line in lines[2:]:
            row = columns.row(_cells(line), f"line {line.number}", self.notes)
            row.finished |= finished
            yield row


def _names_group(name: str) -> bool:
    return word(name).rstrip("0123456789") in GROUP_NAMES or bool(
        GROUP_PATTERN.match(name) or DONE_GROUP.match(name[:60])
    )


def _names_finished(name: str) -> bool:
    return (
        means_finished(name) or bool(DONE_GROUP.match(name[:60])) or written_row(0, name, [], False).finished
    )


def _is_label(line: Line) -> bool:
    """A line such as "Done:" between lists."""
    return line.kind is Kind.TEXT and len(line.text) < 40 and word(line.text) in GROUP_NAMES


def _surely_ticket(section: Section) -> bool:
    name = section.heading.text
    if section.heading.kind is Kind.PART:
        return False
    numbered = NUMBER.match(name)
    marked = (
        ACTION.match(name[:60])
        or KEY.match(name)
        or (name.startswith("[") and BOX.match(name))
        or (numbered and numbered[1])
    )
    # "Overview" or "Notes" under a document's title says nothing about what follows it.
    has_parts = not section.children and any(line.kind is Kind.PART for line in section.lines)
    return bool(marked) or (has_parts and (section.heading.depth > 1 or _has_ticket_parts(section)))


def _has_ticket_parts(section: Section) -> bool:
    parts = (word(line.text) for line in section.lines if line.kind is Kind.PART)
    return any(part.startswith(("acceptance", "steps", "expected", "descri", "problem")) for part in parts)


def _opens_with_prose(section: Section) -> bool:
    index = next(
        (i for i, line in enumerate(section.lines) if line.kind not in (Kind.BLANK, Kind.MARKUP)), None
    )
    if index is None or _starts_table(section.lines, index):
        return False
    first = section.lines[index]
    return first.kind is not Kind.ITEM or bool(
        re.match(r"\**(status|priority|depends on)\**:", first.text, re.I)
    )


def _reads_as_ticket(section: Section) -> bool:
    is_bare = not section.children and not _has_entries(section.lines)
    return is_bare or _surely_ticket(section) or _opens_with_prose(section)


def _has_entries(lines: list[Line]) -> bool:
    return any(line.kind is Kind.ITEM or _starts_table(lines, index) for index, line in enumerate(lines))


def _starts_table(lines: list[Line], index: int) -> bool:
    is_row = lines[index].kind is Kind.TEXT and "|" in lines[index].text
    return is_row and index + 1 < len(lines) and bool(TABLE_RULE.fullmatch(lines[index + 1].raw))


def _continues(first: Line, previous: Line, line: Line) -> bool:
    if line.kind in (Kind.BLANK, Kind.CODE, Kind.MARKUP):
        return True
    if line.kind is Kind.PART:
        return False
    if line.depth > first.depth + 1:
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
