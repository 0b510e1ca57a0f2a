"""What holds for any ticket file."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.backlog.ticket_files import read_tickets, ticket_from_text
from tallyworks.core.errors import Refusal

TITLES = st.lists(st.text('abé添,;"|', max_size=8), min_size=1, max_size=6).map(
    lambda endings: [f"Add {number}x{ending}" for number, ending in enumerate(endings)]
)
PIECES = [*'\n\n\n\t ,;|"#-*[]{}:\0é', "# ", "## ", "- ", "[x] ", "```", "---", "Title", "Done", "A-1", "1. "]
PIECES += ["Depends on: ", "Notes", "Status", "<!--", "-->", "~~", "Add "]
FIELDS = st.sampled_from(
    ["title", "fields", "content", "status", "issuelinks", "type", "deps", "tasks", "id"]
)
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "A", "\ud800", "paragraph", "Blocks"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=10,
)


def table(rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


@given(
    TITLES, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["", "\ufeff"])
)
def test_the_same_tickets_come_out_of_every_format(titles, separator, line_end, mark):
    files = {
        "a.csv": table([("Body", "Title"), *(("Text", title) for title in titles)], separator),
        "a.json": json.dumps([{"title": title, "description": "Text"} for title in titles], indent=1),
        "a.jsonl": "\n".join(json.dumps({"summary": title, "body": "Text"}) for title in titles),
        "list.md": "".join(f"- [ ] {title}\n  Text\n" for title in titles),
        "headings.md": "".join(f"## {title}\n\nText\n\n" for title in titles),
        "a.txt": "".join(f"{title}\n\tText\n" for title in titles),
    }
    for name, text in files.items():
        saved = mark + text.replace("\r\n", "\n").replace("\n", line_end)
        tickets = read_tickets(saved.encode(), filename=name).tickets
        assert list(tickets) == [ticket_from_text(f"{title}\nText") for title in titles], name


@given(st.lists(st.sets(st.integers(0, 4), max_size=2), min_size=1, max_size=5))
def test_a_file_is_refused_exactly_when_no_order_of_work_exists(graph):
    waiting = set(range(len(graph)))
    for _ in graph:
        waiting = {n for n in waiting if graph[n] & waiting}
    rows = [(f"K-{n}", "Work", ", ".join(f"K-{m}" for m in sorted(needs))) for n, needs in enumerate(graph)]
    content = table([("Key", "Title", "Depends on"), *rows]).encode()
    if waiting:
        with pytest.raises(Refusal, match="cycle"):
            read_tickets(content)
    else:
        assert [", ".join(t.depends_on) for t in read_tickets(content).tickets] == [row[2] for row in rows]


@given(
    st.lists(st.sampled_from(PIECES), min_size=5, max_size=40).map("".join) | JSON.map(json.dumps),
    st.sampled_from(["", "a.md", "a.csv", "a.json"]),
)
def test_any_file_gives_sound_tickets_or_a_refusal(text, filename):
    try:
        file = read_tickets(text.encode(), filename=filename)
    except Refusal:
        return
    keys = [ticket.key for ticket in file.tickets]
    assert keys or file.finished
    assert len(set(keys)) == len(keys)
    for ticket in file.tickets:
        assert 0 < len(ticket.title) <= 200
        assert "\0" not in ticket.title + ticket.description
        assert ticket.key not in ticket.depends_on


@given(st.lists(st.text("ab添", min_size=1, max_size=250), min_size=1, max_size=8), st.sampled_from(" \n"))
def test_typed_text_loses_no_word(words, separator):
    ticket = ticket_from_text(separator.join(words))
    assert len(ticket.title) <= 200
    kept = ticket.description if ticket.title.endswith("…") else f"{ticket.title} {ticket.description}"
    assert kept.split() == words
