"""Cuts a text into passages that each make sense alone."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

# About 250 tokens, which is all that a small embedding model reads.
MAX_CHARACTERS = 1000
MAX_HEADING_CHARACTERS = 100

_HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_FENCE = re.compile(r" *(```|~~~)")


class Passage(NamedTuple):
    line: int
    heading: str
    text: str


def _paragraphs(title: str, text: str) -> Iterator[Passage]:
    """A block of code stays whole, and a comment in it is no heading."""
    headings, fence, first = {0: title[:MAX_HEADING_CHARACTERS]}, "", 0
    lines: list[str] = []
    size = 0
    for number, whole in enumerate([*text.replace("\0", "").split("\n"), None], 1):
        line = (whole or "").rstrip()
        heading = None if fence else _HEADING.fullmatch(line)
        if lines and (whole is None or heading or not (line or fence) or size + len(line) > MAX_CHARACTERS):
            yield Passage(first, " > ".join(filter(None, headings.values())), "\n".join(lines).rstrip())
            lines, size = [], 0
        if heading:
            headings = {depth: above for depth, above in headings.items() if depth < len(heading[1])}
            headings[len(heading[1])] = heading[2][:MAX_HEADING_CHARACTERS]
            continue
        if (marks := _FENCE.match(line)) and fence in ("", marks[1]):
            fence = "" if fence else marks[1]
        if line or lines:
            first = first if lines else number
            lines.append(line)
            size += len(line) + 1


def cut(title: str, text: str) -> list[Passage]:
    """Paragraphs under one heading are joined while they fit."""
    found: list[Passage] = []
    for paragraph in _paragraphs(title, text):
        fits = len(paragraph.text) <= MAX_CHARACTERS
        for piece in [paragraph.text] if fits else textwrap.wrap(paragraph.text, MAX_CHARACTERS):
            last = found[-1] if found else None
            if (
                last
                and last.heading == paragraph.heading
                and len(last.text) + 2 + len(piece) <= MAX_CHARACTERS
            ):
                found[-1] = last._replace(text=f"{last.text}\n\n{piece}")
            else:
                found.append(paragraph._replace(text=piece))
    return found
