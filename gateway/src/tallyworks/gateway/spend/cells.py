"""CSV whose text stays text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.core.money import format_usd
from tallyworks.core.names import enum_names

# Takes all the records at once, which leaves the loop over them to `map`.
Column = Callable[[Sequence[Any]], Iterable[object]]

# Without it, Excel reads UTF-8 in the system's legacy encoding.
BYTE_ORDER_MARK = "\ufeff"

# A spreadsheet that expects semicolons or tabs starts a cell after each, even between quotes.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"[ $]*\.?\d[\d .,:/%eE+-]*")


@lru_cache(maxsize=1024)
def text(value: str) -> str:
    """Puts an apostrophe before what would be read as a formula, a number or a date."""
    if _NUMBER.fullmatch(value):
        return f"'{value}"
    # Most are ids, and to search one is slow.
    is_one_word = value[:1].isalnum() and value.isprintable() and ";" not in value
    return value if is_one_word else _FORMULA.sub("'", value)


def column(message: Descriptor, name: str) -> Column:
    """Reads one field of messages as cells, which are empty where the field is unset."""
    field: Any = message.fields_by_name[name]
    show: Callable[[Any], object] = str
    if name.endswith("_micros"):
        show = format_usd
    elif field.enum_type:
        show = enum_names(field.enum_type).get
    elif field.message_type:
        show = Timestamp.ToJsonString
    elif field.type == field.TYPE_BOOL:
        show = ("false", "true").__getitem__
    elif field.type == field.TYPE_STRING and name not in ("day", "month"):
        show = text
    read = attrgetter(name)
    if field.has_presence:
        return lambda records: [show(read(each)) if each.HasField(name) else None for each in records]
    return lambda records: map(show, map(read, records))


def columns(message: Descriptor, names: Iterable[str]) -> dict[str, Column]:
    """By heading."""
    return {name.replace("_micros", "_usd"): column(message, name) for name in names}


def of(columns: dict[str, Column], records: Sequence[Any]) -> list[Iterable[object]]:
    return [read(records) for read in columns.values()]


def lines(rows: Iterable[Sequence[object]]) -> str:
    written = io.StringIO()
    csv.writer(written).writerows(rows)
    return written.getvalue()
