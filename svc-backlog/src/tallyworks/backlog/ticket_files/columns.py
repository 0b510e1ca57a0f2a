"""A row from named values, be they a table's cells or an object's fields."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tallyworks.backlog.ticket_files.rows import TRACKER_KEY, Note, Notes, Row, listing
from tallyworks.backlog.ticket_files.vocabulary import (
    OPEN,
    ROLES,
    TITLES,
    VAGUE_TITLES,
    Role,
    means_finished,
    means_yes,
    word,
)
from tallyworks.core.errors import Refusal, invalid

Values = defaultdict[Role, list[str]]
NUMERIC = (Role.KEY, Role.NUMBER, Role.ID, Role.NEEDS, Role.BLOCKS)


class Columns:
    def __init__(self, names: Sequence[str], title_column: str) -> None:
        self.names = [name.strip() for name in names]
        plain = [word(name) or name for name in self.names]
        self.roles = [Role.ID if name == "#" else ROLES.get(name) for name in plain]
        wanted = [word(title_column) or title_column] if title_column else TITLES + VAGUE_TITLES
        self.title = next((name for name in wanted if name in plain), "")
        if self.title:
            if "summary" in plain:
                self.roles[plain.index("summary")] = Role.DETAIL
            self.roles[plain.index(self.title)] = Role.TITLE

    @property
    def known(self) -> int:
        return len(set(self.roles) - {None})

    def untitled(self, place: str, title_column: str) -> Refusal:
        problem = f'No column is named "{title_column[:100]}"' if title_column else "No column holds a title"
        return invalid(
            f"{problem}. The columns ({place}) are: {listing([name for name in self.names if name], 40)}. "
            'Name the title\'s with --title-column, or give the file a header with a "Title" column.'
        )

    def note_unread(self, notes: Notes) -> None:
        """With a header in an unknown language, the descriptions are probably among the unread columns."""
        if self.title not in TITLES + VAGUE_TITLES and Role.DESCRIPTION not in self.roles:
            for name, role in zip(self.names, self.roles, strict=True):
                if name and not role:
                    notes.add(Note.NO_DESCRIPTION, name)

    def row(self, cells: Sequence[str], place: str, notes: Notes) -> Row:
        values: Values = defaultdict(list)
        details = []
        for name, role, cell in zip(self.names, self.roles, cells, strict=False):
            if role and (value := cell.strip()):
                values[role].append(_whole(value) if role in NUMERIC else value)
                if role is Role.DETAIL:
                    details.append((name, value))
        paragraphs = values[Role.DESCRIPTION]
        alone = not paragraphs and len(details) == 1
        paragraphs += [value if alone else f"{name}:\n{value}" for name, value in details]
        return Row(
            place,
            title="".join(values[Role.TITLE]),
            description="\n\n".join(paragraphs),
            key=_key(values),
            local_id=next(iter(values[Role.ID] + values[Role.NUMBER]), ""),
            finished=_finished(values, notes),
            needs=values[Role.NEEDS],
            blocks=values[Role.BLOCKS],
        )


def _whole(value: str) -> str:
    """Spreadsheets write issue 1201 as 1201.0 or 1,201. A list such as 101,102 stays a list."""
    if re.fullmatch(r"\d{1,2}[,. \u202f]\d{3}", value):
        return re.sub(r"\D", "", value)
    return value.partition(".")[0] if re.fullmatch(r"\d+\.00?", value) else value


def _key(values: Values) -> str:
    """A bare id is no key: tomorrow's file will number other tickets from 1 again."""
    ids = [value for value in values[Role.ID] + values[Role.NUMBER] if re.fullmatch(TRACKER_KEY, value)]
    numbers = [f"#{value.lstrip('#')}" for value in values[Role.NUMBER] if value.lstrip("#").isdigit()]
    return next(iter(values[Role.KEY] + ids + numbers), "")


def _finished(values: Values, notes: Notes) -> bool:
    statuses = values[Role.STATUS]
    if any(map(means_finished, statuses)) or any(map(means_yes, values[Role.DISCARDED])):
        return True
    if any(word(status) in OPEN for status in statuses):
        return False
    if any(map(means_finished, values[Role.RESOLUTION])) or any(map(means_yes, values[Role.CLOSED])):
        return True
    if statuses:
        notes.add(Note.UNKNOWN_STATUS, statuses[0])
    return False
