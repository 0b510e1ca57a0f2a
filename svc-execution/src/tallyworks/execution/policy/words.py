"""What bash makes of one word: its quotes, escapes, patterns and expansions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

PIPE_PATH = "/dev/fd/63"


class Word(NamedTuple):
    text: str
    known: bool = True
    """False where the value, and so the number of words, is settled only when the command runs."""
    glob: bool = False

    @property
    def literal(self) -> bool:
        return self.known and not self.glob


@dataclass
class Reading:
    word: Word
    sound: bool = True
    """False if bash would not take it as one word, or could run something in it that is unaccounted for."""
    scripts: list[str] = field(default_factory=list)
    """What it runs in backticks."""


_EXPANSIONS = rb"""
      (?P<variable> \$(?: [A-Za-z_]\w* | [\d?$!\#@*-] | \{\w+\} | \(\([\d +*/%-]*\)\) ) )
    | (?P<backticks> `(?>(?:[^`\\]|\\.)*)` )
    | (?P<substitution> \$\((?!\() )
    | (?P<continuation> \\\n )
"""
_BARE = rb"""
    | (?P<bare> [^ \t\n'"\\$`;&|<>()]+ | \$(?=/|\Z) )
    | (?P<single> '[^']*' )
    | (?P<ansi> \$'(?>(?:[^'\\]|\\.)*)' )
    | (?P<escape> \\. )
    | (?P<process> [<>]\( )
    | (?P<quote> " )
"""
_QUOTED = rb"""
    | (?P<escape> \\[$`"\\] )
    | (?P<text> [^"\\$`]+ | \\ | \$(?![{(\[]|\\\n) )
    | (?P<quote> " )
"""
_TOKENS = {
    quoted: re.compile(_EXPANSIONS + rest + rb"| (?P<other> . )", re.VERBOSE | re.DOTALL)
    for quoted, rest in ((False, _BARE), (True, _QUOTED))
}
_ORDINARY = re.compile(rb"[\w./=:,+@%^~-]+")
_ESCAPED_IN_BACKTICKS = re.compile(rb"\\([$`\\])")
_ANSI_ESCAPES = re.compile(rb"(?>(?:[^\\]|\\[ntr\\']|\\x[2-7][0-9a-fA-F])*)")


def read_word(
    source: bytes, start: int, end: int, holes: Mapping[int, int], *, document: bool = False
) -> Reading:
    """Reads source[start:end]. `holes` gives the end of each substitution by its start.

    A `document` is the body of a heredoc, where expansions work and quotes are ordinary characters.
    """
    if _ORDINARY.fullmatch(source, start, end):
        return Reading(Word(source[start:end].decode(errors="replace")))
    value, unquoted, scripts = bytearray(), bytearray(), []
    known, sound, quoted = True, True, document
    while token := _TOKENS[quoted].match(source, start, end):
        piece, start = token[0], token.end()
        match token.lastgroup:
            case "bare":
                unquoted += piece
            case "quote" if not document:
                quoted, piece = not quoted, b""
            case "single":
                piece = piece[1:-1]
            case "escape":
                piece = piece[1:]
            case "continuation":
                # It can join a variable's name, or a heredoc's last line, to what follows.
                sound, piece = sound and known and not document, b""
            case "ansi" if piece.isascii() and _ANSI_ESCAPES.fullmatch(piece):
                piece = piece[2:-1].decode("unicode_escape").encode()
            case "ansi" | "variable":
                known = False
            case "backticks":
                known, sound = False, sound and b"\\" not in piece
                scripts.append(_ESCAPED_IN_BACKTICKS.sub(rb"\1", piece[1:-1]).decode(errors="replace"))
            case "substitution" if token.start() in holes:
                known, piece, start = False, b"$(...)", holes[token.start()]
            case "process" if token.start() in holes:
                piece, start = PIPE_PATH.encode(), holes[token.start()]
            case "other" | "substitution" | "process":
                known = sound = False
        value += piece
    braces = unquoted.partition(b"{")[2].rpartition(b"}")[0]
    known = known and b"," not in braces and b".." not in braces
    glob = b"*" in unquoted or b"?" in unquoted or b"]" in unquoted.partition(b"[")[2]
    return Reading(Word(value.decode(errors="replace"), known, glob), sound and quoted == document, scripts)


def shown(text: str) -> str:
    """Part of a command as it stands in a reason: short and on one line."""
    line = " ".join(text[:200].replace("`", "'").replace("\0", " ").split())
    return f"`{line}`" if len(line) <= 80 else f"`{line[:77]}...`"
