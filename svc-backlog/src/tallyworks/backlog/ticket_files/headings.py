"""Which headings are tickets, which group tickets, and which are neither."""

import re
from collections import Counter
from enum import Enum, auto

from tallyworks.backlog.ticket_files.outline import BOLD_DEPTH, Kind, Line, Section, has_entries, starts_table
from tallyworks.backlog.ticket_files.vocabulary import FINISHED, OPEN, means_finished, word, words
from tallyworks.backlog.ticket_files.written import BOX, KEY, LABEL, NUMBER, written_row

GROUP_NAMES = (OPEN | FINISHED).union(
    words(
        """tickets, tasks, issues, stories, user stories, todos, to do list, open tickets, open issues, bugs,
        bug fixes, fixes, features, improvements, chores, ideas, roadmap, now, next, later, tonight, today,
        this week, high, medium, low, urgent, must have, should have, nice to have, misc, other"""
    )
)
STAGE = re.compile(
    r"\W*((sprint|phase|milestone|week|epic|priority)\W+(\d|\w\b)|(p\d|\w+ priority)\W*$)", re.I
)
DONE_GROUP = re.compile(
    r"\W*(already |recently )?(done|completed|closed)( tasks| tickets| items| work)?\W*$", re.I
)
ACTION = re.compile(
    r"""\W*(?:\d+\W+)?(add|allow|bump|change|create|delete|disable|document|drop|enable|ensure|fix|handle
    |implement|improve|make|migrate|move|prevent|refactor|remove|rename|replace|return|show|speed|split|stop
    |support|update|upgrade|use|validate|write)\s""",
    re.IGNORECASE | re.VERBOSE,
)
FIELD = re.compile(r"\**(status|priority|depends on)\**:", re.IGNORECASE)
# A whole document may have an "Overview" or "Notes". Only a ticket has these.
TICKET_PARTS = ("acceptance", "steps", "expected", "descri", "problem")


class Reading(Enum):
    TICKET = auto()
    GROUP = auto()
    ASIDE = auto()
    # Over a bare list, which may hold either tickets or the points of one.
    LIKELY_TICKET = auto()
    LIKELY_GROUP = auto()


def readings(parent: Section) -> list[Reading]:
    """A reading for each subsection. Where a heading does not speak for itself, its peers decide."""
    peers = [s for s in parent.children if s.heading.kind is Kind.HEADING and not names_group(s.heading.text)]
    is_document_title = not parent.heading.depth and len(parent.children) == 1
    among_tickets = not is_document_title and 2 * sum(map(_reads_as_ticket, peers)) >= len(peers)
    beside_keys = any(map(_has_key, peers))
    beside_keyed_groups = any(map(holds_keys, parent.children)) and not beside_keys
    subheadings = Counter(word(child.heading.text) for peer in peers for child in peer.children)

    def reading(section: Section) -> Reading:
        if section.heading.kind is Kind.PART:
            groups = holds_keys(section) if beside_keys or beside_keyed_groups else section.children
            return Reading.GROUP if groups else Reading.ASIDE
        if names_group(section.heading.text) or holds_keys(section):
            return Reading.GROUP
        if _has_key(section):
            return Reading.TICKET
        if any(map(_surely_ticket, section.children)):
            return Reading.GROUP
        if _surely_ticket(section):
            return Reading.TICKET
        if beside_keyed_groups:
            return Reading.ASIDE
        if section.children:
            # Tickets written from one template repeat their subheadings.
            names = [word(child.heading.text) for child in section.children]
            templated = any(subheadings[name] > 1 and name not in GROUP_NAMES for name in names)
            is_ticket = templated or (among_tickets and _opens_with_prose(section))
            return Reading.TICKET if is_ticket else Reading.GROUP
        if is_document_title and (has_entries(section.lines) or gives_orders(section.lines)):
            return Reading.GROUP
        if not has_entries(section.lines):
            return Reading.TICKET if among_tickets or _opens_with_prose(section) else Reading.GROUP
        if among_tickets:
            return Reading.TICKET if _opens_with_prose(section) else Reading.LIKELY_TICKET
        return Reading.ASIDE if beside_keys else Reading.LIKELY_GROUP

    return [reading(section) for section in parent.children]


def names_group(name: str) -> bool:
    return word(name).rstrip("0123456789") in GROUP_NAMES or bool(STAGE.match(name) or DONE_GROUP.match(name))


def names_finished(name: str) -> bool:
    return means_finished(name) or bool(DONE_GROUP.match(name)) or written_row(0, name, [], False).finished


def gives_orders(lines: list[Line]) -> bool:
    """Whether the plain lines are tickets themselves, like "Add a menu" and "Fix the login"."""
    orders = [bool(ACTION.match(line.text)) for line in lines if line.kind is Kind.TEXT and not line.depth]
    return sum(orders) > 1 and 2 * sum(orders) > len(orders)


def holds_keys(section: Section) -> bool:
    return any(_has_key(child) or holds_keys(child) for child in section.children)


def _has_key(section: Section) -> bool:
    name = section.heading.text
    named = (numbered := NUMBER.match(name)) and numbered["named"]
    return bool(KEY.match(name) or LABEL.match(name) or named) or section.heading.depth == BOLD_DEPTH


def _surely_ticket(section: Section) -> bool:
    name = section.heading.text
    if section.heading.kind is Kind.PART:
        return False
    if _has_key(section) or ACTION.match(name) or (name.startswith("[") and BOX.match(name)):
        return True
    parts = (word(line.text) for line in section.lines if line.kind is Kind.PART)
    return not section.children and any(part.startswith(TICKET_PARTS) for part in parts)


def _opens_with_prose(section: Section) -> bool:
    for index, line in enumerate(section.lines):
        if line.kind is Kind.ITEM:
            return bool(FIELD.match(line.text))
        if line.kind not in (Kind.BLANK, Kind.MARKUP):
            return not starts_table(section.lines, index)
    return False


def _reads_as_ticket(section: Section) -> bool:
    is_bare = not section.children and not has_entries(section.lines)
    return is_bare or _surely_ticket(section) or _opens_with_prose(section)
