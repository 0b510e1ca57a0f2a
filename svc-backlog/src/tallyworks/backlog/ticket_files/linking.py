"""From rows to tickets: each gets one key, finished ones are set aside, and dependencies become keys."""

from collections.abc import Iterable

from tallyworks.backlog.ticket_files.dependencies import Names, refuse_cycle
from tallyworks.backlog.ticket_files.limits import MAX_DESCRIPTION_BYTES, MAX_KEY_CHARS, MAX_ROWS, MAX_TICKETS
from tallyworks.backlog.ticket_files.rows import Note, Notes, Row
from tallyworks.backlog.ticket_files.tickets import fold, new_ticket, title_key
from tallyworks.core.errors import invalid, too_large
from tallyworks.v1.ticket_files_pb2 import ParsedTickets


def link(read: Iterable[Row], notes: Notes) -> ParsedTickets:
    titled = _titled(read, notes)
    if not titled:
        advice = "Give each one a heading, a list item, a line, or a row with a title."
        raise invalid(" ".join(["The file holds no tickets.", *notes.sentences(), advice]))
    rows = _keyed(titled, notes)
    tickets = [
        new_ticket(row.title, row.description, key, row.place)
        for key, row in rows.items()
        if not row.finished
    ]
    needs = _needs(rows)
    refuse_cycle(needs, rows)
    for ticket in tickets:
        ticket.depends_on.extend(needs[ticket.key])
    return ParsedTickets(
        tickets=tickets,
        finished=sum(row.finished for row in titled),
        notes=notes.sentences(),
    )


def _titled(read: Iterable[Row], notes: Notes) -> list[Row]:
    rows, unfinished = [], 0
    for count, row in enumerate(read, start=1):
        if count > MAX_ROWS:
            raise too_large(f"The file has over {MAX_ROWS:,} entries. Export only the open tickets.")
        if not row.title.strip():
            notes.add(Note.UNTITLED, row.place)
            continue
        unfinished += not row.finished
        if unfinished > MAX_TICKETS:
            raise too_large(f"The file has over {MAX_TICKETS:,} open tickets. Split it before {row.place}.")
        if len(row.key) > MAX_KEY_CHARS:
            raise too_large(f"The key ({row.place}) is over {MAX_KEY_CHARS} characters. Shorten it.")
        if len(row.title) > MAX_DESCRIPTION_BYTES:
            raise too_large(f"The title ({row.place}) is over {MAX_DESCRIPTION_BYTES >> 10} KB. Shorten it.")
        rows.append(row)
    return rows


def _keyed(rows: list[Row], notes: Notes) -> dict[str, Row]:
    """A row whose key is taken falls back on its title, and then on all of its text."""
    keyed: dict[str, Row] = {}
    for row in rows:
        key = row.key or title_key(row.title)
        if row.key in keyed and fold(keyed[key].title) != fold(row.title):
            notes.add(Note.SHARED_KEY, row.place)
            key = title_key(row.title)
        if key in keyed and keyed[key].description.split() != row.description.split():
            key = title_key(f"{row.title}\n{row.description}")
        earlier = keyed.setdefault(key, row)
        if earlier is row or row.finished:
            continue
        if earlier.finished:
            keyed[key] = row
        else:
            earlier.needs += row.needs
            notes.add(Note.REPEATED, row.place)
    return keyed


def _needs(rows: dict[str, Row]) -> dict[str, list[str]]:
    names = Names(rows)
    needs: dict[str, list[str]] = {key: [] for key, row in rows.items() if not row.finished}
    for key in needs:
        row = rows[key]
        needs[key] += [*names.resolve(row.needs, row), *names.mentioned(row)]
        for blocked in names.resolve(row.blocks, row):
            if blocked in needs:
                needs[blocked].append(key)
    finished = rows.keys() - needs.keys()
    return {
        key: [name for name in dict.fromkeys(found) if name not in finished] for key, found in needs.items()
    }
