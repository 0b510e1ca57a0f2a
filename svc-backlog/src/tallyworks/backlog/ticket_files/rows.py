"""What every format's reader hands on: rows, and notes about what it left out."""

from dataclasses import dataclass, field
from enum import Enum

from tallyworks.backlog.ticket_files.tickets import shorten

TRACKER_KEY = r"[A-Z][A-Z0-9_]{0,19}-[A-Z]?\d{1,12}[a-z]?"


@dataclass
class Row:
    # As a message says it: "line 7", "item 3".
    place: str
    title: str
    description: str = ""
    key: str = ""
    # A row number or the like, which names the row in this file only.
    local_id: str = ""
    finished: bool = False
    # As written, so that one entry may name several tickets.
    needs: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)


class Note(Enum):
    UNTITLED = "Left out for having no title: {}."
    REPEATED = "Left out as a repeat of an earlier ticket: {}."
    SHARED_KEY = "Keyed by title, because an earlier ticket has the same key: {}."
    TOTAL = "Left out as a row of totals: {}."
    PULL_REQUEST = "Left out as a pull request: {}."
    STRAY_TEXT = "Text that belongs to no ticket was left out: {}."
    ALL_TICKED = "Taken as finished, because every box in it is ticked: {}."
    UNREAD_LIST = "Only one list was read. Left out: {}."
    UNKNOWN_STATUS = "These statuses were taken to mean that work remains: {}."
    NO_DESCRIPTION = 'No column is named "Description", so only titles were read. Left out: {}.'
    AS_GROUP = (
        "Read as a group, with a ticket for each list item: {}. "
        "To make a heading one ticket, put a sentence under it."
    )
    AS_TICKET = (
        "Read as one ticket, with the list in its description: {}. "
        "To make each item a ticket, remove the heading."
    )


class Notes:
    """One sentence for each kind of remark, however often it applies."""

    def __init__(self) -> None:
        self._subjects: dict[Note, dict[str, None]] = {}

    def add(self, note: Note, subject: str) -> None:
        self._subjects.setdefault(note, {})[subject] = None

    def sentences(self) -> list[str]:
        return [note.value.format(listing(list(subjects))) for note, subjects in self._subjects.items()]


def listing(names: list[str], most: int = 10) -> str:
    shown = ", ".join(shorten(" ".join(name.split())) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
