"""A command's output as text for a model or a person."""

import codecs
import re

from tallyworks.v1 import broker_pb2 as pb

LIMIT_BYTES = 32 * 1024
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def text_of(data: bytes) -> str:
    return _ESCAPES.sub("", data.decode(errors="replace")).replace("\0", "␀")


def _joined(head: bytes, tail: bytes, total_bytes: int, advice: str) -> str:
    # Unless it is told that the input has ended, the decoder keeps back a character that was cut in two.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(head)
    head = head[: len(head) - len(decoder.getstate()[0])]
    tail = tail[:3].lstrip(_CONTINUATION_BYTES) + tail[3:]
    note = f"[{len(head) + len(tail):,} of {total_bytes:,} bytes are shown, without the middle. {advice}"
    return f"{text_of(head)}\n{note.strip()}]\n{text_of(tail)}"


def of_result(result: pb.ExecResult, advice: str = "") -> str:
    if not result.tail:
        return text_of(result.head)
    return _joined(result.head, result.tail, result.total_bytes, advice)


def cut(text: str, limit_bytes: int, advice: str = "") -> str:
    """Keeps the start and the end."""
    data = text.encode()
    if len(data) <= limit_bytes:
        return text
    return _joined(data[: limit_bytes // 2], data[-(limit_bytes // 2) :], len(data), advice)


def ending_of(result: pb.ExecResult, timeout_s: int) -> str:
    """How a command ended, or nothing if it succeeded."""
    match result.ending:
        case pb.ENDING_TIMED_OUT:
            return f"It was killed at its timeout of {timeout_s} s."
        case pb.ENDING_OUT_OF_MEMORY:
            return "It was killed for using too much memory."
        case pb.ENDING_UNKNOWN:
            return (
                "The sandbox restarted while it ran, so its outcome is unknown. Background jobs have ended. "
                "It was not run again: check what it did."
            )
    return f"Exit code {result.exit_code}." if result.exit_code else ""
