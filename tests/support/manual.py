"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_CONTINUED = re.compile(r"\\\n|(?<=\|)\n|(?<=&&)\n")


def examples(page):
    """Each fenced block as its language and its text. A shell's block gives each command by itself."""
    for language, text in FENCE.findall(PAGES[page].read_text()):
        if language == "console":
            yield from (("sh", line[2:]) for line in text.splitlines() if line.startswith("$ "))
        elif language == "sh":
            yield from (("sh", line) for line in _CONTINUED.sub(" ", text).splitlines() if line)
        elif language:
            yield language, text


def prose(page):
    return FENCE.sub("", PAGES[page].read_text())


def words(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)
