"""Conversations as they were last sent, so that an agent's next call costs only what is new in it.

Every request has all of its messages, so a replica that knows nothing of the last one sends the same bytes.
"""

import hashlib
from collections.abc import Sequence

from cachetools import TTLCache

from tallyworks.metering import history, sizing
from tallyworks.metering.dialects import DIALECTS
from tallyworks.v1.catalog_pb2 import Resolution
from tallyworks.v1.chat_pb2 import ROLE_SYSTEM, ROLE_TOOL, Message
from tallyworks.v1.metering_pb2 import CompleteRequest

KEPT_S = 300
KEPT_BYTES = 64 * 2**20
# What Python's objects take for a message, beyond its text.
MESSAGE_BYTES = 700


class Transcript:
    """Messages, sized and in the provider's dialect."""

    def __init__(self, resolution: Resolution) -> None:
        self.writing = DIALECTS[resolution.provider.dialect].writing(resolution)
        self.outline = sizing.Outline()
        self.count = 0
        self.spoken = False
        # Of the messages as they came, before they were mended.
        self._source_bytes = 0
        self._source_hash = hashlib.sha256()

    def add(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self.writing.add(message)
            self.outline.add(message)
            self.spoken = self.spoken or message.role not in (ROLE_SYSTEM, ROLE_TOOL)
        self.count += len(messages)

    def begins(self, source: memoryview) -> bool:
        return hashlib.sha256(source[: self._source_bytes]).digest() == self._source_hash.digest()

    def stand_for(self, source: memoryview) -> None:
        self._source_hash.update(source[self._source_bytes :])
        self._source_bytes = len(source)

    def memory_bytes(self) -> int:
        return self._source_bytes + self.count * MESSAGE_BYTES


class Transcripts:
    def __init__(self) -> None:
        self._kept: TTLCache[tuple[object, ...], Transcript]
        self._kept = TTLCache(KEPT_BYTES, KEPT_S, getsizeof=Transcript.memory_bytes)

    def take(self, request: CompleteRequest, resolution: Resolution) -> Transcript:
        """The transcript of the request's messages. It is the caller's alone until it is given back."""
        source = _source(request)
        transcript = self._kept.pop(_key(request, resolution), None)
        if not (transcript and transcript.begins(source)):
            transcript = Transcript(resolution)
        transcript.stand_for(source)
        transcript.add(history.mended(request.messages[transcript.count :]))
        return transcript

    def give_back(self, request: CompleteRequest, resolution: Resolution, transcript: Transcript) -> None:
        if transcript.memory_bytes() <= KEPT_BYTES:
            self._kept[_key(request, resolution)] = transcript

    async def expire(self) -> None:
        self._kept.expire()


def _key(request: CompleteRequest, resolution: Resolution) -> tuple[object, ...]:
    provider = resolution.provider
    return request.scope.SerializeToString(), provider.name, provider.dialect, resolution.model.name


def _source(request: CompleteRequest) -> memoryview:
    """The messages' bytes, made without a step of Python's for each."""
    alone = CompleteRequest()
    alone.CopyFrom(request)
    for field, _ in alone.ListFields():
        if field.name != "messages":
            alone.ClearField(field.name)  # type: ignore[arg-type]
    return memoryview(alone.SerializeToString())
