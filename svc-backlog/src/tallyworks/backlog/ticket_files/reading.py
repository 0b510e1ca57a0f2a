"""From a file's bytes to the reader of its format."""

import codecs
import re
from collections.abc import Iterator
from pathlib import PurePath

from tallyworks.backlog.ticket_files.json_files import read_json
from tallyworks.backlog.ticket_files.limits import MAX_FILE_BYTES, MAX_LINES
from tallyworks.backlog.ticket_files.linking import link
from tallyworks.backlog.ticket_files.markdown import read_markdown
from tallyworks.backlog.ticket_files.rows import Notes, Row
from tallyworks.backlog.ticket_files.tables import looks_like_table, read_table
from tallyworks.backlog.ticket_files.tickets import clean
from tallyworks.core.errors import invalid, too_large
from tallyworks.v1.ticket_files_pb2 import ParsedTickets

UNREAD_SUFFIX = re.compile(r"\.(xls[xm]?|ods|numbers|docx?|odt|rtf|pdf|zip|xml|html?|ya?ml|toml)")
JSON_START = re.compile(r'(?>(?:\s++|//[^\n]*+){0,50})(\{\s*"|\[\s*[{"]|\[\]\s*$)')
PASTED_FENCE = re.compile(r"(\s*)```\w*(\n.*\n)```", re.DOTALL)
# Python counts these among its encodings. No file is saved in them, and they take quadratic time.
HOST_NAME_CODECS = ("idna", "punycode")


def read_tickets(
    content: bytes, *, filename: str = "", title_column: str = "", encoding: str = ""
) -> ParsedTickets:
    suffix = PurePath(filename).suffix.lower()
    if UNREAD_SUFFIX.fullmatch(suffix):
        raise invalid(f"A {suffix} file cannot be read. Save it as CSV, Markdown or JSON.")
    if len(content) > MAX_FILE_BYTES:
        raise too_large(f"The file is over {MAX_FILE_BYTES >> 20} MB. Export fewer columns, or split it.")
    text = clean(_decode(content, encoding or "utf-8"))
    if text.count("\n") > MAX_LINES:
        raise too_large(f"The file has over {MAX_LINES:,} lines. Split it.")
    if not text.strip():
        raise invalid("The file is empty. Export or save it again.")
    if (pasted := PASTED_FENCE.fullmatch(text.rstrip())) and "\n```\n" not in pasted[2]:
        text = pasted[1] + pasted[2]
    notes = Notes()
    return link(_rows(text, suffix, title_column, notes), notes)


def _decode(content: bytes, encoding: str) -> str:
    advice = "Save the file as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    try:
        if codecs.lookup(encoding).name in HOST_NAME_CODECS:
            raise LookupError(encoding)
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise invalid(f"Line {line} is not {encoding} text. {advice}") from None
    except (LookupError, ValueError):
        raise invalid(f"There is no encoding named {encoding[:40]!r}. {advice}") from None
    if "\0" in text[:4]:
        raise invalid(f"Line 1 is not {encoding} text. {advice}")
    return text


def _rows(text: str, suffix: str, title_column: str, notes: Notes) -> Iterator[Row]:
    if suffix in (".json", ".jsonl", ".ndjson") or JSON_START.match(text):
        return read_json(text, title_column, notes)
    is_markdown = suffix in (".md", ".markdown")
    if suffix in (".csv", ".tsv") or (not is_markdown and looks_like_table(text, title_column)):
        return read_table(text, title_column, notes)
    return read_markdown(text, title_column, notes)
