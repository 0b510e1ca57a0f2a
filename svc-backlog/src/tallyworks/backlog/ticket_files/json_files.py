"""JSON and JSON Lines: lists of titles or objects, also as GitHub, GitLab, Jira and Linear answer."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tallyworks.backlog.ticket_files.columns import Columns
from tallyworks.backlog.ticket_files.limits import MAX_ROWS
from tallyworks.backlog.ticket_files.rows import Note, Notes, Row
from tallyworks.backlog.ticket_files.tickets import clean
from tallyworks.backlog.ticket_files.vocabulary import Role, word, words
from tallyworks.core.errors import invalid, too_large

DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
STRING = r'"(?:[^"\\]++|\\.)*+"?'
# People who write JSON by hand leave comments and trailing commas in it.
COMMENT_OR_LAST_COMMA = re.compile(rf"({STRING})|//[^\n]*|,(?=(?>(?:\s++|//[^\n]*+){{0,50}})[\]}}])")
BETWEEN_VALUES = re.compile(r"[\s,]*")
LISTS = words("tickets, issues, tasks, work items, stories, cards, todos, items, nodes, results, data")
# The field that stands for a nested object.
REFERENCES = ("key", "identifier", "number", "iid", "id", "title", "nodes")
LABELS = ("text", "name", "title", "value", "content", "nodes")


def read_json(text: str, title_column: str, notes: Notes) -> Iterator[Row]:
    columns_of = lru_cache(maxsize=64)(Columns)
    items = (item for value in _values(text) for item in _items(value, title_column, notes))
    refusal, any_titled = None, False
    try:
        for number, item in enumerate(items, start=1):
            place = f"item {number}"
            if isinstance(item, str):
                title, _, description = clean(item).strip().partition("\n")
                any_titled = True
                yield Row(place, title, description)
            elif not isinstance(item, dict | None):
                raise invalid(f'Item {number} is no ticket. Write a title, or an object with a "title".')
            elif item and item.get("pull_request"):
                notes.add(Note.PULL_REQUEST, place)
            elif item:
                fields = _flat(item)
                columns = columns_of(tuple(map(clean, fields)), title_column)
                any_titled |= bool(columns.title)
                refusal = refusal or columns.untitled(place, title_column)
                yield columns.row(_cells(fields, columns), place, notes)
    except RecursionError:
        raise too_large("The JSON is nested too deeply. Give a flat list of tickets.") from None
    if refusal and not any_titled:
        raise refusal


def _values(text: str) -> Iterator[Any]:
    """One value, or several in a row: JSON Lines, or the pages that `gh api --paginate` prints."""
    text = COMMENT_OR_LAST_COMMA.sub(r"\1", text)
    position = 0
    for _ in range(MAX_ROWS + 1):
        if between := BETWEEN_VALUES.match(text, position):
            position = between.end()
        if position == len(text):
            return
        try:
            value, position = DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise invalid(
                f"Line {error.lineno}, near column {error.colno}, is not valid JSON ({error.msg.lower()}). "
                "Look there for a missing comma, single quotes or a missing end."
            ) from None
        yield value
    raise too_large(f"The file has over {MAX_ROWS:,} entries. Export only the open tickets.")


def _items(value: Any, title_column: str, notes: Notes) -> list[Any]:
    """The tickets in a value, which may wrap them: `{"data": {"issues": {"nodes": [...]}}}`."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    columns = Columns(list(value), title_column)
    nested = {name: inner for name, inner in value.items() if isinstance(inner, list | dict)}
    known = [name for wanted in LISTS for name in nested if word(name) == wanted]
    # A ticket may have "tasks" of its own, and a wrapper may have a title.
    lists = [name for name in known if isinstance(nested[name], list)]
    is_ticket = columns.title and (not lists or {Role.STATUS, Role.KEY, Role.NUMBER} & set(columns.roles))
    if is_ticket or "fields" in nested or not (known or len(nested) == 1):
        return [value]
    chosen = (known or list(nested))[0]
    for name, inner in nested.items():
        if name != chosen and inner and isinstance(inner, list):
            notes.add(Note.UNREAD_LIST, clean(name))
    return _items(nested[chosen], title_column, notes)


def _flat(item: dict[str, Any]) -> dict[str, Any]:
    """Jira keeps most of an issue under `fields`, and a GitHub project under `content`."""
    for wrapper in ("fields", "content"):
        if isinstance(inner := item.get(wrapper), dict):
            item = {**inner, **item, wrapper: None}
    if isinstance(links := item.get("issuelinks"), list):
        blocks = [link for link in links if isinstance(link, dict) and _text(link.get("type")) == "Blocks"]
        item["is blocked by"] = [link.get("inwardIssue") for link in blocks]
    if isinstance(status := item.get("status"), dict):
        item["status category"] = status.get("statusCategory")
    return item


def _cells(fields: dict[str, Any], columns: Columns) -> list[str]:
    return [
        clean(_text(value, REFERENCES if role in (Role.NEEDS, Role.BLOCKS) else LABELS)) if role else ""
        for value, role in zip(fields.values(), columns.roles, strict=True)
    ]


def _text(value: Any, names: tuple[str, ...] = LABELS) -> str:
    if isinstance(value, list):
        return "\n".join(filter(None, (_text(inner, names) for inner in value)))
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    # Jira's rich text is a tree, whose paragraphs are made of runs.
    if value.get("type") in ("paragraph", "heading") and isinstance(value.get("content"), list):
        return "".join(_text(run) or "\n" for run in value["content"])
    if name := next((name for name in names if name in value), None):
        return _text(value[name], names)
    return "\n".join(f"{name}: {text}" for name, inner in value.items() if (text := _text(inner, names)))
