"""How many tokens a prompt has, before the provider says."""

import hashlib
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from tallyworks.v1.chat_pb2 import ROLE_ASSISTANT, Message
from tallyworks.v1.metering_pb2 import CompleteRequest

# Starts of the conversation to look up: those that ended before each of the latest answers.
LOOK_BACK = 3
# A smaller prompt is not worth a look-up.
MIN_COUNTED_BYTES = 2048


class Size(NamedTuple):
    bound: int
    estimate: int

    def plus(self, times: int, each: "Size") -> "Size":
        return Size(self.bound + times * each.bound, self.estimate + times * each.estimate)


# What chat templates add, beyond the bytes. Anthropic's instructions for tools are up to about 800 tokens.
REQUEST = Size(128, 3)
TOOL_INSTRUCTIONS = Size(1024, 100)
TOOL = Size(32, 8)
MESSAGE = Size(16, 2)
CALL = Size(64, 8)
# gpt-4o-mini counts a large image as over 48,000 tokens.
IMAGE = Size(50_000, 1500)


def of_bytes(count: int) -> Size:
    """No tokenizer makes more than a token of a byte. Prose has about four bytes to one, and code three."""
    return Size(count, -(-count // 3))


class Start(NamedTuple):
    """The first messages of a conversation, summed up."""

    digest: bytes = b""
    text_bytes: int = 0
    # Tokens that are not of text.
    extra: Size = Size(0, 0)


class Outline:
    """A conversation's starts that a provider may have counted: those before its latest answers."""

    def __init__(self) -> None:
        self._whole = Start()
        self._earlier: deque[Start] = deque(maxlen=LOOK_BACK)

    def add(self, message: Message) -> None:
        whole, blob = self._whole, message.SerializeToString()
        if message.role == ROLE_ASSISTANT:
            self._earlier.append(whole)
        images = [part.ByteSize() for part in message.parts if part.image_url]
        self._whole = Start(
            hashlib.sha256(whole.digest + blob).digest(),
            whole.text_bytes + len(blob) - sum(images),
            whole.extra.plus(1, MESSAGE).plus(len(message.calls), CALL).plus(len(images), IMAGE),
        )

    def starts(self, request: CompleteRequest, model: str) -> dict[str, Start]:
        """By the keys under which their counts are kept, shortest first. The last is the whole."""
        fixed = _fixed(request)
        if len(fixed) + self._whole.text_bytes < MIN_COUNTED_BYTES:
            return {}
        setting = hashlib.sha256(model.encode() + fixed).digest()
        return {
            f"count:{hashlib.sha256(setting + start.digest).hexdigest()[:32]}": start
            for start in (*self._earlier, self._whole)
        }

    def size(self, request: CompleteRequest, starts: Mapping[str, Start], counts: Mapping[str, int]) -> Size:
        """The provider's count for the longest start that has one, plus what is new."""
        if key := next((key for key in reversed([*starts]) if key in counts), None):
            start, size = starts[key], REQUEST.plus(counts[key], Size(1, 1))
        else:
            start, fixed = Start(), _fixed(request)
            size = REQUEST.plus(bool(fixed), TOOL_INSTRUCTIONS).plus(len(request.tools), TOOL)
            size = size.plus(1, of_bytes(len(fixed)))
        new_bytes = self._whole.text_bytes - start.text_bytes + len(request.note.encode())
        return (
            size.plus(1, of_bytes(new_bytes))
            .plus(1, MESSAGE)
            .plus(1, self._whole.extra)
            .plus(-1, start.extra)
        )


def _fixed(request: CompleteRequest) -> bytes:
    return b"".join(part.SerializeToString() for part in (*request.tools, request.options.json))
