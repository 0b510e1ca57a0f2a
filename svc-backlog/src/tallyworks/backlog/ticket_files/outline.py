"""Markdown's lines and sections. More forgiving than CommonMark: `-[x] a`, `• a` and any indent are lists."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from tallyworks.backlog.ticket_files.limits import MAX_ROWS
from tallyworks.backlog.ticket_files.vocabulary import DETAILS, TICKS, word, words
from tallyworks.backlog.ticket_files.written import KEY, NUMBER
from tallyworks.core.errors import invalid, too_large

HEADING = re.compile(r"(#{1,6})\s+|(#{2,6})(?=\w)")
BULLET = re.compile(
    r"[-*+\u2013\u2014]\s+|[-*+]$|[-*+](?=\[[ xX]?\])|-(?=[A-Z][a-z])|[•◦▪●·]\s*"
    rf"|(?=\d{{1,4}}[.)]\s|\[[ xX]?\]\s|[☐{TICKS}])"
)
FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
RULE = re.compile(r"[-=*_][-=*_ ]{2,}")
TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[|:\s-]+")
BOLD_TITLE = re.compile(r"\*\*([^*]+)\*\*:?( ?[\[(].*|\W*)")
# Below every level that hashes can give.
BOLD_DEPTH = 7
FRONT_MATTER = re.compile(r"---\n\w+:.*?\n---\n", re.DOTALL)
# Headings that divide one ticket, and so start none.
PARTS = frozenset(
    words(
        f"""{DETAILS}, description, summary, background, overview, introduction, problem, solution, goal,
        goals, proposed solution, why, what, how, motivation, scope, out of scope, acceptance, done when,
        example, examples, implementation, implementation notes, technical notes, dependencies, depends on,
        blocked by,
        references, links, environment, logs, screenshots, additional context, describe the bug, to reproduce,
        current behavior, current behaviour, test plan, contents, table of contents, legend, tips,
        qa notes, dev notes, dependency graph"""
    )
)


class Kind(Enum):
    BLANK = auto()
    TEXT = auto()
    ITEM = auto()
    HEADING = auto()
    PART = auto()
    CODE = auto()
    # Rules and comments.
    MARKUP = auto()


@dataclass(slots=True)
class Line:
    number: int
    raw: str
    kind: Kind
    # Without the bullet or the hashes.
    text: str = ""
    # A heading's level, or else the indent.
    depth: int = 0


@dataclass
class Section:
    heading: Line
    # Up to the first subsection.
    lines: list[Line] = field(default_factory=list)
    children: list["Section"] = field(default_factory=list)

    def body(self) -> list[Line]:
        return self.lines + [line for child in self.children for line in (child.heading, *child.body())]


def outline(text: str) -> Section:
    path = [Section(Line(0, "", Kind.HEADING))]
    starts = 0
    for line in _lines(text):
        starts += line.kind is Kind.HEADING
        if starts > MAX_ROWS:
            raise too_large(f"The file has over {MAX_ROWS:,} headings. Split it.")
        if line.kind not in (Kind.HEADING, Kind.PART):
            path[-1].lines.append(line)
            continue
        # Beside the tickets' own headings, "Notes" is no part of the ticket before it.
        if line.kind is Kind.PART and (len(path) == 1 or line.depth > path[-1].heading.depth):
            path[-1].lines.append(line)
            continue
        while path[-1].heading.depth >= line.depth:
            path.pop()
        path[-1].children.append(Section(line))
        path.append(path[-1].children[-1])
    return path[0]


def has_entries(lines: list[Line]) -> bool:
    return any(line.kind is Kind.ITEM or starts_table(lines, index) for index, line in enumerate(lines))


def starts_table(lines: list[Line], index: int) -> bool:
    is_row = lines[index].kind is Kind.TEXT and "|" in lines[index].text
    return is_row and index + 1 < len(lines) and bool(TABLE_RULE.fullmatch(lines[index + 1].raw))


def _lines(text: str) -> list[Line]:
    front_matter = FRONT_MATTER.match(text)
    skipped = front_matter[0].count("\n") if front_matter else 0
    lines: list[Line] = []
    fence, opened, in_comment = "", 0, False
    for number, raw in enumerate(text.split("\n")[skipped:], start=skipped + 1):
        bare = raw.strip()
        line = Line(number, raw, Kind.TEXT, bare, len(raw[: len(raw) - len(raw.lstrip())].expandtabs(4)))
        if fence:
            line.kind = Kind.CODE
            fence = "" if bare.startswith(fence) and not bare.strip(fence[0]) else fence
        elif in_comment or bare.startswith("<!--"):
            line.kind, opened = Kind.MARKUP, opened if in_comment else number
            in_comment = "-->" not in bare
        elif not bare:
            line.kind = Kind.BLANK
        elif match := FENCE.match(bare):
            line.kind, fence, opened = Kind.CODE, match[0], number
        elif RULE.fullmatch(bare):
            line.kind = Kind.MARKUP
            _underline(lines, bare)
        elif line.depth < 2 and (match := HEADING.match(bare)):
            name = bare[match.end() :]
            unclosed = name.rstrip("#")
            _make_heading(line, unclosed if unclosed.endswith(" ") else name, len(match[1] or match[2]))
        elif match := BULLET.match(bare):
            line.kind, line.text = Kind.ITEM, bare[match.end() :]
        lines.append(line)
    if fence or in_comment:
        raise invalid(f"What line {opened} opens is never closed. End it with {fence[:9] or '-->'}.")
    _promote_bold_titles(lines)
    return lines


def _promote_bold_titles(lines: list[Line]) -> None:
    """Lines such as `**3. Menu**` are headings if they number the whole file, not one ticket's steps."""
    titles, labels, sections, section = [], set(), set(), 0
    for line in lines:
        section += line.kind is Kind.HEADING
        bold = line.kind is Kind.TEXT and not line.depth and BOLD_TITLE.fullmatch(line.text)
        if bold and (label := NUMBER.match(bold[1]) or KEY.match(bold[1])):
            titles.append((line, bold[1] + bold[2]))
            labels.add(label[0])
            sections.add(section)
    if len(labels) == len(titles) > 1 and (len(sections) > 1 or section <= 1):
        for line, name in titles:
            _make_heading(line, name, BOLD_DEPTH)


def _underline(lines: list[Line], rule: str) -> None:
    stands_alone = len(lines) == 1 or (len(lines) > 1 and lines[-2].kind in (Kind.BLANK, Kind.MARKUP))
    if stands_alone and lines[-1].kind is Kind.TEXT and not lines[-1].depth and set(rule) in ({"="}, {"-"}):
        _make_heading(lines[-1], lines[-1].text, 1 if "=" in rule else 2)


def _make_heading(line: Line, name: str, level: int) -> None:
    line.kind = Kind.PART if word(name) in PARTS else Kind.HEADING
    line.text, line.depth = name.strip(), level
