"""How many tokens a prompt has, before the provider says."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from tallyworks.v1.chat_pb2 import ROLE_ASSISTANT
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


class Outline:
    """A prompt, and keys under which a provider's count for it, or for a start of it, may be kept."""

    def __init__(self, request: CompleteRequest, model: str) -> None:
        self._request = request
        self._fixed = b"".join(part.SerializeToString() for part in (*request.tools, request.options.json))
        messages = request.messages
        ends = [len(messages)]
        for index in reversed(range(len(messages))):
            if len(ends) > LOOK_BACK:
                break
            if messages[index].role == ROLE_ASSISTANT:
                ends.append(index)

        # Keys of starts, by their number of messages, shortest first.
        self.keys: dict[int, str] = {}
        blobs = [message.SerializeToString() for message in messages]
        if len(self._fixed) + sum(map(len, blobs)) >= MIN_COUNTED_BYTES:
            digest = hashlib.sha256(model.encode() + self._fixed)
            start = 0
            for end in reversed(ends):
                digest.update(b"".join(blobs[start:end]))
                self.keys[end] = f"count:{digest.hexdigest()[:32]}"
                start = end

    def size(self, counts: Mapping[str, int]) -> Size:
        """The provider's count for the longest start that has one, plus what is new."""
        request = self._request
        start = max((end for end, key in self.keys.items() if key in counts), default=0)
        if self.keys.get(start) in counts:
            size = REQUEST.plus(counts[self.keys[start]], Size(1, 1))
        else:
            size = REQUEST.plus(bool(self._fixed), TOOL_INSTRUCTIONS).plus(len(request.tools), TOOL)
            size = size.plus(1, of_bytes(len(self._fixed)))
        new = request.messages[start:]
        images = [part for message in new for part in message.parts if part.image_url]
        new_bytes = sum(message.ByteSize() for message in new) - sum(part.ByteSize() for part in images)
        size = size.plus(1, of_bytes(new_bytes + len(request.note.encode())))
        size = size.plus(len(new) + 1, MESSAGE).plus(len(images), IMAGE)
        return size.plus(sum(len(message.calls) for message in new), CALL)
