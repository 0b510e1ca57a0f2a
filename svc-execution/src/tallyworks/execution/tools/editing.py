"""Replaces text in a file and leaves every other byte as it was."""

import difflib
import re

CANDIDATES = 3
CANDIDATE_LINES = 12
MAX_LINE_CHARACTERS = 200
# Bytes that are not UTF-8 decode to these, and a model sees U+FFFD in their place.
_FOREIGN = "\udc80-\udcff"


class EditError(Exception):
    """Tells the model how to do better."""


def edited(content: bytes, old: str, new: str) -> tuple[bytes, int]:
    """The new content, and the number of the line where the edit starts. Line endings match either way."""
    text = content.decode(errors="surrogateescape")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if old == new:
        raise EditError("`old` and `new` are the same.")
    pattern = re.escape(old).replace("\\\n", r"(?:\r\n|(?<!\r)\n)").replace("\ufffd", f"[\ufffd{_FOREIGN}]")
    matcher = re.compile(pattern)
    match = matcher.search(text)
    if match is None:
        raise EditError(
            f"`old` is not in the file. It must match exactly, whitespace too.{_nearest(text, old)}"
        )
    if matcher.search(text, match.start() + 1):
        raise EditError(_ambiguous(text, pattern))

    foreign = bool(re.search(f"[{_FOREIGN}]", text))
    replacement = _replacement(match[0], old, new, _line_ending(text, match.start()), foreign)
    changed = text[: match.start()] + replacement + text[match.end() :]
    return changed.encode(errors="surrogateescape"), _line_at(text, match.start())


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _line_ending(text: str, position: int) -> str:
    """That of the line at `position` or, if the file ends without one, of the line before."""
    end = text.find("\n", position)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if text[: end + 1].endswith("\r\n") else "\n"


def _replacement(found: str, old: str, new: str, ending: str, foreign: bool) -> str:
    """Lines that `new` repeats from `old` are copied from the file."""
    found_lines, new_lines = _lines(found), _lines(new)
    result = []
    for tag, start, stop, new_start, new_stop in difflib.SequenceMatcher(
        None, _lines(old), new_lines
    ).get_opcodes():
        if tag == "equal":
            result += found_lines[start:stop]
            continue
        for position, line in enumerate(new_lines[new_start:new_stop], start):
            if foreign and not line.isascii():
                raise EditError(
                    "The file is not UTF-8, so only ASCII can be written into it safely. "
                    "Keep other characters out of the lines that change, or use the terminal."
                )
            replaced = found_lines[position] if position < stop else ""
            result.append(line.replace("\n", _line_ending(replaced, 0) if "\n" in replaced else ending))
    return "".join(result)


def _ambiguous(text: str, pattern: str) -> str:
    places = re.finditer(f"(?={pattern})", text)
    numbers = [_line_at(text, place.start()) for place, _ in zip(places, range(5), strict=False)]
    lines = _lines(text)
    shown = "\n--\n".join(_excerpt(lines, max(number - 2, 0), 3) for number in numbers)
    return f"`old` is in the file more than once. Add lines around it until it matches one place:\n{shown}"


def _nearest(text: str, old: str) -> str:
    """Looks for the longest line of `old`, which says the most about where it was meant to be."""
    lines, wanted = _lines(text), _lines(old)
    offset, anchor = max(enumerate(wanted), key=lambda pair: len(pair[1].strip()))
    stripped = [line.strip()[:MAX_LINE_CHARACTERS] for line in lines]
    close = difflib.get_close_matches(
        anchor.strip()[:MAX_LINE_CHARACTERS], dict.fromkeys(stripped), CANDIDATES
    )
    count = min(len(wanted), CANDIDATE_LINES)
    excerpts = [
        _excerpt(lines, max(stripped.index(line) - min(offset, count - 1), 0), count) for line in close
    ]
    return " The nearest text, after line numbers and a bar:\n" + "\n--\n".join(excerpts) if close else ""


def _excerpt(lines: list[str], start: int, count: int) -> str:
    numbered = enumerate(lines[start : start + count], start + 1)
    text = "\n".join(f"{number}|{line.rstrip()[:MAX_LINE_CHARACTERS]}" for number, line in numbered)
    return re.sub(f"[{_FOREIGN}]", "\ufffd", text)
