"""What every dialect provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

import orjson

from tallyworks.scripted.answer import Answer
from tallyworks.scripted.cache import CacheUse
from tallyworks.scripted.prompt import Block, Prompt
from tallyworks.scripted.rules import Rule
from tallyworks.scripted.script import Fault, Json, Model


class Frame(NamedTuple):
    """One event of a stream. Those that carry generated `text` are the chunks that a Reply counts."""

    data: bytes
    text: str = ""


def named_event(name: str, generated: str = "", /, **fields: object) -> Frame:
    data = orjson.dumps({"type": name, **fields})
    return Frame(b"event: %b\ndata: %b\n\n" % (name.encode(), data), generated)


class Dialect(ABC):
    name: ClassVar[str]
    base_path: ClassVar[str]
    chat_path: ClassVar[str]
    models_path: ClassVar[str]
    refusals: ClassVar[Mapping[Rule, Fault]]
    """Each message is a template for the facts of a Refusal."""
    stream_type: ClassVar[str] = "text/event-stream"
    streams_by_default: ClassVar[bool] = False
    signs_thinking: ClassVar[bool] = True

    def accepts(self, headers: Mapping[str, str], key: str) -> bool:
        return headers.get("Authorization") == f"Bearer {key}"

    def use_cache(self, cache: set[int], blocks: Sequence[Block], model: Model) -> CacheUse:
        return CacheUse()

    @abstractmethod
    def read(self, body: Json, headers: Mapping[str, str]) -> Prompt: ...

    @abstractmethod
    def whole(self, answer: Answer) -> Json: ...

    @abstractmethod
    def stream(self, answer: Answer) -> Iterator[Frame]: ...

    @abstractmethod
    def error(self, fault: Fault) -> Json: ...

    @abstractmethod
    def error_frame(self, fault: Fault, position: int) -> Frame: ...

    @abstractmethod
    def model_list(self, models: Mapping[str, Model], query: Mapping[str, str]) -> Json: ...
