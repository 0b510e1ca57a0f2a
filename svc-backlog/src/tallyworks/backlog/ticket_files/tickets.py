"""One ticket: its title, its description and the key derived from its title."""

import hashlib
import re
import unicodedata
from typing import Literal

from tallyworks.backlog.ticket_files.limits import MAX_DESCRIPTION_BYTES, MAX_TITLE_CHARS
from tallyworks.core.errors import invalid, too_large
from tallyworks.core.names import path_name
from tallyworks.v1.ticket_files_pb2 import ParsedTicket

# Editors restyle quotes and dashes, so those are left out. Symbols stay: C++ is not C#.
TOKEN = re.compile(r"""\w+|[^\w\s.,:;!?'"`*«»\-\u200b-\u201f]""")
PIECE = re.compile(r".{1,200}[^\0-\x7f]{0,100}", re.DOTALL)
UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff]")


def ticket_from_text(text: str) -> ParsedTicket:
    """A typed sentence or paragraph. Its first line is the title."""
    title, _, description = clean(text).strip().partition("\n")
    if not title:
        raise invalid("The ticket is empty. Say in a sentence what should be done.")
    return new_ticket(title, description)


def new_ticket(title: str, description: str, key: str = "", place: str = "") -> ParsedTicket:
    """A title that is too long is cut, and stands whole at the top of the description."""
    title = " ".join(_normalize("NFC", title).split())
    description = _normalize("NFC", description).strip("\n").rstrip()
    short = shorten(title)
    if short != title:
        description = f"{title}\n\n{description}".rstrip()
    if len(description.encode()) > MAX_DESCRIPTION_BYTES:
        raise too_large(
            f'The description of "{short}"{place and f" ({place})"} is over '
            f"{MAX_DESCRIPTION_BYTES // 1024} KB. Shorten it, or move the detail to a file in the repository."
        )
    return ParsedTicket(key=key or title_key(title), title=short, description=description)


def title_key(title: str) -> str:
    words = fold(title)
    return path_name(words[:MAX_TITLE_CHARS], hashlib.sha256(words.encode()).hexdigest())


def fold(text: str) -> str:
    """The same for a text in any case, spacing, quote style or Unicode form."""
    return " ".join(TOKEN.findall(_normalize("NFKC", text).casefold()))


def _normalize(form: Literal["NFC", "NFKC"], text: str) -> str:
    """In pieces, because a long run of combining marks takes quadratic time."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize(form, piece) for piece in PIECE.findall(text))


def shorten(title: str) -> str:
    if len(title) <= MAX_TITLE_CHARS:
        return title
    whole_words = title[:MAX_TITLE_CHARS].rpartition(" ")[0]
    enough = len(whole_words) > MAX_TITLE_CHARS // 2
    return (whole_words if enough else title[: MAX_TITLE_CHARS - 1]) + "…"


def clean(text: str) -> str:
    """One kind of line end and space, and no character that a terminal obeys or that cannot be stored."""
    return UNPRINTABLE.sub("", text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "))
