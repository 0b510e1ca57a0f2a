"""What a person's own wording says about a ticket: its number, key, tick and dependencies."""

import re
from itertools import takewhile

from tallyworks.backlog.ticket_files.rows import TRACKER_KEY, Row
from tallyworks.backlog.ticket_files.vocabulary import TICKS, means_finished

NUMBER = re.compile(
    rf"(?:[^\0-\x7f\w☐{TICKS}]{{1,4}} )?"
    r"(?:(?:ticket |task |issue |t)#?(?P<named>\d{1,4})(?:[.):]| [-\u2013\u2014])|(\d{1,4})[.)])\s+",
    re.IGNORECASE,
)
# As in "B2. Add a menu". It stays in the title, where it may be a name.
LABEL = re.compile(r"([A-Z]\d{1,2})\. ")
BOX = re.compile(rf"(?:\[ ?([xX~/{TICKS}-]?) ?\](?!\()|☐|([{TICKS}])\ufe0f?)\s*")
DONE = "done|closed|cancell?ed|completed?|fixed|resolved"
DONE_FIRST = re.compile(rf"(?:\[(?:{DONE})\]|\((?:{DONE})\)|(?:{DONE}):)\s*", re.IGNORECASE)
DONE_LAST = re.compile(
    rf"(?:\[(?:{DONE})\]|\((?:{DONE})\)| [-\u2013\u2014] done|[{TICKS}]\ufe0f?(?: (?:{DONE}))?)$",
    re.IGNORECASE,
)
KEY = re.compile(rf"\**(?!(?:UTF|SHA|ISO|RFC|AES)-)\[?({TRACKER_KEY}|#\d{{1,9}})\b")
# The short forms are also ordinary words, so they count only before a colon.
NEEDS = r"(?:depends on|dependencies|blocked by|(?:depends|dependency|deps?|prerequisites?)(?=\**:))"
NEEDS_IN_TITLE = re.compile(rf"[(\[]{NEEDS}:? ([^()\[\]]+)[)\]]", re.IGNORECASE)
NEEDS_LINE = re.compile(rf"(?:[-*+ ]*{NEEDS}\**:\**|#+ {NEEDS}:?$)(.*)", re.IGNORECASE)
BLOCKS_LINE = re.compile(r"[-*+ ]*blocks\**:(.*)", re.IGNORECASE)
STATUS_LINE = re.compile(r"[-*+ ]*status\**:[* ]*(.*)", re.IGNORECASE)


def written_row(line: int, title: str, body: list[str], finished: bool) -> Row:
    row = Row(f"line {line}", title, "\n".join(body), finished=finished)
    _read_title(row)
    for index, text in enumerate(body):
        if status := STATUS_LINE.match(text):
            row.finished |= means_finished(status[1])
        elif needs := NEEDS_LINE.match(text):
            row.needs += [needs[1]] if needs[1].strip() else _list_at(body, index + 1)
        elif blocks := BLOCKS_LINE.match(text):
            row.blocks.append(blocks[1])
    return row


def _read_title(row: Row) -> None:
    """Takes out whatever may change while the ticket stays the same, since the key derives from the rest."""
    title = _unwrap(row.title, "**")
    # The number may stand before the box or behind it.
    for pattern in (NUMBER, BOX, NUMBER, DONE_FIRST):
        if match := pattern.match(title):
            title = title[match.end() :]
            mark = "".join(match.groups(""))
            if pattern is NUMBER:
                row.local_id = mark
            else:
                row.finished |= pattern is DONE_FIRST or mark not in ("", "/", "~")
    if match := DONE_LAST.search(title):
        title, row.finished = title[: match.start()], True
    row.needs += NEEDS_IN_TITLE.findall(title)
    title = NEEDS_IN_TITLE.sub("", title).strip()
    row.finished |= title.startswith("~~") and _unwrap(title, "~~") != title
    row.title = _unwrap(_unwrap(title, "~~"), "**")
    if match := KEY.match(row.title):
        row.key = match[1]
    elif match := LABEL.match(row.title):
        row.local_id = match[1]


def _unwrap(text: str, mark: str) -> str:
    inner = text.removeprefix(mark).removesuffix(mark)
    return inner if len(inner) == len(text) - 2 * len(mark) and mark not in inner else text


def _list_at(body: list[str], start: int) -> list[str]:
    start += body[start : start + 1] == [""]
    following = (body[index].strip() for index in range(start, len(body)))
    items = takewhile(lambda text: text.startswith(("- ", "* ")) and not NEEDS_LINE.match(text), following)
    return [item[2:] for item in items]
