"""Ticket files as trackers export them and people write them."""

import json

import pytest

from tallyworks.backlog.ticket_files import read_tickets, ticket_from_text
from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_TOO_LARGE


def read(content, filename="", **options):
    content = content.encode() if isinstance(content, str) else content
    return read_tickets(content, filename=filename, **options)


def titles(file):
    return [ticket.title for ticket in file.tickets]


def contents(file):
    return [(ticket.key, ticket.title, ticket.description) for ticket in file.tickets]


def needs(file):
    names = {ticket.key: ticket.title for ticket in file.tickets}
    return {t.title: [names.get(key, key) for key in t.depends_on] for t in file.tickets if t.depends_on}


@pytest.mark.parametrize("filename", ["Jira.CSV", ""])
@pytest.mark.parametrize("more", [0, 2000])
def test_a_jira_export_gives_one_ticket_a_row(filename, more):
    file = read(
        f"\ufeffSummary,Issue key,Issue id,Status,Description,Sprint,Sprint,Σ Time Spent"
        f"{',Comment' * more}\r\n"
        f'Add a menu,APP-1,10001,To Do,"One, ""two""\r\n\r\nthree",S1,S2,60{",c" * more}\r\n'
        f"Fix login,APP-2,10002,Done,,S1,,{',' * more}\r\n"
        f"Export,APP-3,10003,In Progress,,,,{',' * more}\r\n",
        filename,
    )
    assert contents(file) == [("APP-1", "Add a menu", 'One, "two"\n\nthree'), ("APP-3", "Export", "")]
    assert (file.finished, file.notes) == (1, [])


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("Résumé,Clé de ticket,État,Description\nMenu,A-1,À faire,Text\nOld,A-2,Terminé(e),", "A-1"),
        (
            "Zusammenfassung;Vorgangsschlüssel;Status;Beschreibung\nMenu;A-1;Offen;Text\nOld;A-2;Fertig;",
            "A-1",
        ),
        (
            '"ID","Team","Title","Description","Status","Archived","Roadmaps"\n'
            '"A-1","T","Menu","Text","Todo",""\n"A-2","T","Deleted","","Backlog","2026-01-02T10:00Z"',
            "A-1",
        ),
        (",Title,Description,Issue ID,URL,State\n,Menu,Text,7,u,Open\n,Old,,8,u,Closed", "#7"),
        ("number,title,body,state,closed_at\n7.0,Menu,Text,open,2026-01-02\n8,Old,,closed,", "#7"),
        ("sep=;\nTasks\n\n KEY ;TITLE;Notes;Done;\nA-1; Menu ;Text;no;\n;;;;\nA-2;Old;;x;\n;Total;;;", "A-1"),
        ("```csv\nKey\tTask\tDetails\tStatus\nA-1\tMenu\tText\t\nA-2\tOld\t\t✅ Shipped\n```\n", "A-1"),
        (
            "| Key | Title | Body | Status |\n|-|:-:|-|-|\n"
            "| A-1 | Menu | Text | |\n| A-2 | Old | | Won't do |",
            "A-1",
        ),
        (
            '[{"id": "I_kw", "number": 7, "title": "Menu", "body": "Text",'
            '"closedAt": "0001-01-01T00:00:00Z"},'
            '{"number": 8, "title": "Old", "state": "CLOSED"}, {"title": "P", "pull_request": {"url": ""}}]',
            "#7",
        ),
        (
            '{"id": 901, "iid": 7, "title": "Menu", "description": "Text"}\n\n{"title": "O", "done": true}',
            "#7",
        ),
        (
            '// Tonight\n{"name": "Plan", "tasks": [{"key": "A-1", "title": "Menu", "body": "Text",},\n'
            '{"title": "http://old", "status": "cancelled"}, // last\n]}',
            "A-1",
        ),
        (
            '{"data": {"issues": {"nodes": [{"identifier": "A-1", "title": "Menu", "description": "Text"},'
            '{"title": "Old", "state": {"name": "Canceled"}}]}}}',
            "A-1",
        ),
        (
            '{"issues": [{"key": "A-1", "fields": {"summary": "Menu", "description": {"type": "doc",'
            '"content":'
            '[{"type": "paragraph", "content": [{"text": "Te"}, {"text": "xt"}]}]}}},'
            '{"key": "A-2", "fields":'
            '{"summary": "Old", "status": {"name": "Live", "statusCategory": {"name": "Done"}}}}]}',
            "A-1",
        ),
    ],
)
def test_every_export_gives_its_open_ticket_and_counts_the_finished_one(content, key):
    file = read(content)
    assert contents(file) == [(key, "Menu", "Text")]
    assert file.finished == 1


@pytest.mark.parametrize(
    ("content", "expected", "finished"),
    [
        (
            "Menu\n\nLogin, then logout, then more\n  in detail\n",
            ["Menu", "Login, then logout, then more"],
            0,
        ),
        ("TODO:\nMenu\nDone:\nLogin", ["Menu"], 1),
        ("Add a menu\n- with prices\nFix login\n- fast", ["Add a menu", "Fix login"], 0),
        ('7\tOPEN\t"Menu" breaks\tbug\t2026\n8\tCLOSED\tOld\t\t2026', ['"Menu" breaks'], 1),
        (
            "# Shop\nSome words.\n\n- Menu\n  - prices\n* Login\n-[x] Old\n• Export",
            ["Menu", "Login", "Export"],
            1,
        ),
        ("1. [ ] Menu\n2) [X] A\n3. ~~B~~\n4. C ✅\n5. D (done)\n6. **Login**", ["Menu", "Login"], 4),
        ("# For Monday\nAdd a menu\nFix login", ["Add a menu", "Fix login"], 0),
        ("[ ] Menu\n[x] Old", ["Menu"], 1),
        ("---\ntags:\n- a\n---\n<!--\n- Hidden\n-->\n    - Menu\n    - Login", ["Menu", "Login"], 0),
        ("## To do\n- Menu\n## Done (2)\n- A\n- B\n## Bugs\nNone yet.", ["Menu"], 2),
        ("## Frontend\n- Menu\n## Backend\n- Login\n## Notes\n- Be careful", ["Menu", "Login"], 0),
        ("## Add a menu\n- prices\n## Dark mode\n- a switch", ["Add a menu", "Dark mode"], 0),
        (
            "# Shop\n- run the tests\n## Menu\nText\n```\n# code\n```\n## Login\n## [x] Old",
            ["Menu", "Login"],
            1,
        ),
        ("Menu\n====\nText\n\nLogin\n=====\nStatus: Closed", ["Menu"], 1),
        ("# Login breaks\n## Steps to reproduce\n1. Open\n## Expected\nIt works", ["Login breaks"], 0),
        (
            "# Shop\n## Auth\nWords.\n### Add login\n### Logout\n## Old ✅\n### Fix it",
            ["Add login", "Logout"],
            1,
        ),
        ("## Menu\n### From QA\na\n## Login\n### From QA\nb", ["Menu", "Login"], 0),
        ("# Plan\n## Approach\nWords.\n## Core\n### A-1 Menu\n### A-2 Login", ["A-1 Menu", "A-2 Login"], 0),
        (
            "## Ticket 1: Menu\n## Ticket 2: Port to C#\n## Priority queue",
            ["Menu", "Port to C#", "Priority queue"],
            0,
        ),
        ('["Menu", "Login\\nin detail"]', ["Menu", "Login"], 0),
        ("# Shop\n## Core\n**1. Menu**\nText\n## Extras\n**2. Login** [dep: 1]\nText", ["Menu", "Login"], 0),
        ("## Menu\n**1. Add a bar**\n**2. Fill it**\n## Login\n**1. Add a form**", ["Menu", "Login"], 0),
        ("## 🟢 Ticket #1: Menu\n## ✅ Ticket #2: Old", ["Menu"], 1),
        ("## Core\n### A1. Menu\n### A2. Login\n## Build order\n1. A1", ["A1. Menu", "A2. Login"], 0),
        ("## A-1 Menu\n## Definition of Done\n### For each ticket\n- [ ] Tested", ["A-1 Menu"], 0),
        ("## A-1 Old\n- [x] a\n- [x] b\n## A-2 Menu\n- [x] a\n- [ ] b", ["A-2 Menu"], 1),
        ("## A-1 Menu\nStatus: open\n- [x] a\n- [x] b", ["A-1 Menu"], 0),
        (
            "| ID | Title | Status |\n|-|-|-|\n| T1 | Old | Done |\n| T2 | Menu | Draft |\n"
            "## Tickets\n### T1 — Old\n- [ ] a\n### T2 — A menu\nText",
            ["A menu"],
            1,
        ),
        ("## To do\nKey|Title\n-|-\nA-1|Menu\nA-2|Login\n## Bugs\n### A-1: Menu", ["Login", "A-1: Menu"], 0),
    ],
)
def test_written_files_are_read_as_they_were_meant(content, expected, finished):
    file = read(content)
    assert (titles(file), file.finished) == (expected, finished)


def test_a_description_keeps_its_structure():
    body = "Text\n\n### Acceptance criteria\n- [x] One\n  - more\n\n```py\n# no heading\n\n- no item\n```"
    assert read(f"## Menu\n\n{body}\n\n---\n\n## Login").tickets[0].description == body
    assert (
        read("- Menu\n  Text\n\n  - one\n    - two\n- Login").tickets[0].description
        == "Text\n\n- one\n  - two"
    )
    table = read("Title,Description,Acceptance criteria\nMenu,'- Text,Fast")
    assert table.tickets[0].description == "- Text\n\nAcceptance criteria:\nFast"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('Key,Title,Depends on\nA-1,"Eat, drink",\nA-2,B,none\nA-3,C,"eat, drink; a-2"', ["Eat, drink", "B"]),
        ("Key,Title,Status,Blocked by\nA-1,A,Done,\nA-2,B,,\nA-3,C,,A-1 A-2 Z-9", ["B", "Z-9"]),
        (
            "Summary,Key,Inward issue link (Blocks),Inward issue link (Blocks)\nA,K-1\nB,K-2\nC,K-3,K-1,K-2",
            ["A", "B"],
        ),
        ("Summary,Key,Outward issue link (Blocks)\nA,K-1,K-3\nC,K-3,", ["A"]),
        ('Issue ID,Title,Depends on\n1201,A,\n1202,C,"1,201"', ["A"]),
        ('[{"id": 1, "title": "A"}, {"id": 2, "title": "C", "dependsOn": [1, "Outside"]}]', ["A", "Outside"]),
        ('[{"number": 1, "title": "A"}, {"title": "C", "blockedBy": {"nodes": [{"number": 1}]}}]', ["A"]),
        ('[{"number": 1, "title": "A"}, {"title": "C", "body": "Blocked by #1. It depends on luck"}]', ["A"]),
        ("- A\n- B\n- C (depends\xa0on A and B)", ["A", "B"]),
        ("1. A\n2. C\n   **Depends on:** #1, https://host.example/o/r/issues/55", ["A", "#55"]),
        ("## A\n## B\n## C\nDepends on:\n- A\n- B\n\nText", ["A", "B"]),
        ("## A-1a\n## C\n- **Est:** 2h · (depends: A-1a)", ["A-1a"]),
        ("## A-1\n## B-2\n## C\n**Depends:** A-1 | **Parallel with:** B-2", ["A-1"]),
        ("## A\n**Blocks:** C\n## C\nUse dependency injection (dependency A)", ["A"]),
    ],
)
def test_dependencies_become_keys(content, expected):
    assert needs(read(content)) == {"C": expected}


def test_a_key_from_a_title_survives_restyling_and_renumbering():
    key = ticket_from_text("Don't drop the café").key
    for content in ("3. [ ] DON\u2019T  drop the cafe\u0301.", "id,title\n9,Don't drop the café"):
        assert read(content).tickets[0].key == key
    assert len({ticket.key for ticket in read("Use C\nUse C++\nUse C#\n添加\n删除").tickets}) == 5


def test_only_a_true_repeat_is_left_out():
    file = read("Title,Description,Status\nA,x,Done\nA,x,\nA,y,\nA,x,", "a.csv")
    assert [ticket.description for ticket in file.tickets] == ["x", "y"]
    assert file.finished == 1
    assert file.notes == ["Left out as a repeat of an earlier ticket: line 5."]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Title,Description\n,Orphan\nA,", "no title: line 2"),
        ("Title,Status\nA,Parked", "work remains: Parked"),
        ("Key,Title\nK-1,A\nK-1,B", "same key: line 3"),
        ("Some words.\nMore.\n\n- A", "left out: from line 1."),
        ("## Front\n- A\n## Back\n- B", 'each list item: "Front", "Back"'),
        ('{"tickets": ["A"], "later": ["B"]}', "Left out: later"),
    ],
)
def test_what_is_left_out_or_guessed_is_said(content, note):
    (sentence,) = read(content).notes
    assert note in sentence


def test_an_unknown_header_is_listed_and_can_be_named():
    content = "Yhteenveto,Tyyppi,Kuvaus\nValikko,Task,Teksti\nToinen,Bug,"
    with pytest.raises(Refusal, match=r"Yhteenveto, Tyyppi, Kuvaus.*--title-column"):
        read(content)
    file = read(content, title_column="yhteenveto")
    assert titles(file) == ["Valikko", "Toinen"]
    assert "Kuvaus" in file.notes[0]
    assert titles(read('[{"was": "Menü"}]', title_column="was")) == ["Menü"]
    assert titles(read("Was;Wer\nMenü;ich", title_column="was")) == ["Menü"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    content = "Title\nCafé".encode(encoding)
    with pytest.raises(Refusal, match=r"Line \d is not utf-8.*--encoding"):
        read(content, "a.csv")
    assert titles(read(content, "a.csv", encoding=encoding)) == ["Café"]


@pytest.mark.parametrize("encoding", ["klingon", "punycode", "hex", "\0"])
def test_what_is_no_encoding_is_refused(encoding):
    with pytest.raises(Refusal, match="no encoding named"):
        read("A", encoding=encoding)


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.md", " \n", "is empty"),
        ("a.csv", "Title,Status\n", "holds no tickets"),
        ("a.xlsx", "PK", "Save it as CSV"),
        ("a.csv", 'Title,Body\nA,b\nB,"open\nC,d', "line 3 has a quote"),
        ("a.csv", "Title,Status\nOne, two,Done", "Line 2 has 3 values"),
        ("a.json", '[\n{"title": "A"} {}]', "Line 2, near column"),
        ("a.json", '[{"what": "A"}]', "are: what.*--title-column"),
        ("a.json", "[[1]]", "Item 1 is no ticket"),
        ("a.md", "- A\n```\n- B", "line 2 opens"),
        ("a.md", "- A (depends on A)", r'cycle: "A" \(line 1\), which depends on "A"'),
        ("a.csv", "Title,Deps\nA,B\nB,C\nC,A", r'"A" \(line 2\), which depends on "B".*"C".*"A"'),
        ("a.csv", "Title,Body,Deps\nA,x\nA,y\nB,,A", "fits several tickets: line 2, line 3"),
    ],
)
def test_a_refusal_names_the_cause(filename, content, message):
    with pytest.raises(Refusal, match=message) as refused:
        read(content, filename)
    assert refused.value.code == ERROR_CODE_INVALID


@pytest.mark.parametrize(
    ("message", "content"),
    {
        "10 MB": lambda: "a" * (10 * 2**20 + 1),
        "500,000 lines": lambda: "\n" * 500_001,
        "2,000 open tickets": lambda: "\n".join(f"Ticket{n}" for n in range(2001)),
        "20,000 entries": lambda: json.dumps([""] * 20_001),
        "line 1.*64 KB": lambda: "- A\n  " + "é" * 32_769,
        "20,000 dependencies": lambda: "- A\n  Depends on: " + "," * 20_001,
        "nested too deeply": lambda: '{"a":' * 100_000,
    }.items(),
)
def test_a_file_past_a_limit_is_refused(message, content):
    with pytest.raises(Refusal, match=message) as refused:
        read(content())
    assert refused.value.code == ERROR_CODE_TOO_LARGE


def test_typed_text_is_titled_by_its_first_line():
    ticket = ticket_from_text("\n Fix login \r\n\r\nIt breaks.\n")
    assert (ticket.title, ticket.description) == ("Fix login", "It breaks.")
    long = "words " * 50 + "end"
    ticket = ticket_from_text(f"{long}\nMore")
    assert (ticket.title, ticket.description) == ("words " * 32 + "words…", f"{long}\n\nMore")
    with pytest.raises(Refusal, match="empty"):
        ticket_from_text(" \n")
