"""What the dialects share in writing a request."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from tallyworks.core.errors import Refusal
from tallyworks.metering.dialects.reading import Json, Reading
from tallyworks.metering.pricing import Ceiling
from tallyworks.metering.sizing import Size
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.catalog_pb2 import Resolution
from tallyworks.v1.chat_pb2 import Message, Tool
from tallyworks.v1.metering_pb2 import CompleteRequest

MARK = {"cache_control": {"type": "ephemeral"}}


class Prompt(NamedTuple):
    """What a request says besides its messages."""

    request: CompleteRequest
    resolution: Resolution
    size: Size
    output_tokens: int
    ceiling: Ceiling | None

    def sampling(self, *names: str) -> Json:
        """The sampling options that are set, of those that a dialect has. No names means all."""
        options = self.request.options.sampling.ListFields()
        return {field.name: value for field, value in options if not names or field.name in names}


class Writing(ABC):
    """A conversation in one dialect. Each message is translated once, however many requests carry it."""

    def __init__(self, resolution: Resolution) -> None:
        self.provider = resolution.provider.name
        self.items: list[Json] = []
        self._model = (resolution.model.provider, resolution.model.name)

    @abstractmethod
    def add(self, message: Message) -> None: ...

    @abstractmethod
    def body(self, prompt: Prompt) -> Json:
        """A request with the messages so far. It must leave `items` as they are, for the next one."""

    def noted(self, prompt: Prompt) -> list[Json]:
        note = prompt.request.note
        return [*self.items, {"role": "user", "content": note}] if note else [*self.items]

    def material(self, message: Message) -> Any:
        """The reasoning behind an answer, if this very model gave it."""
        reasoning = message.reasoning
        ours = reasoning.material and (reasoning.provider, reasoning.model) == self._model
        return orjson.loads(reasoning.material) if ours else None

    def unsupported(self, what: str) -> Refusal:
        message = f"The API of {self.provider} does not take {what}. Leave that out."
        return Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)


class Dialect(NamedTuple):
    path: str
    writing: type[Writing]
    reading: type[Reading]


def present(**fields: Any) -> Json:
    """The fields that are not empty."""
    return {name: value for name, value in fields.items() if value}


def schema(text: str) -> Any:
    try:
        return orjson.loads(text) if text else {"type": "object", "properties": {}}
    except orjson.JSONDecodeError:
        raise Refusal(common.ERROR_CODE_INVALID, "A schema in the request is not JSON.") from None


def function(tool: Tool) -> Json:
    optional = present(description=tool.description, strict=tool.strict)
    return {"name": tool.name, "parameters": schema(tool.parameters), **optional}


def inline_image(url: str) -> tuple[str, str] | None:
    """The media type and the base64 text of a `data:` URL."""
    head, _, data = url.partition(",")
    return (head.removeprefix("data:").partition(";")[0], data) if head.startswith("data:") else None


def interleave(layout: Iterable[Any], texts: list[Json], calls: list[Json]) -> list[Json]:
    """An answer's items in the order in which they came: a layout has reasoning, "text" and "call"."""
    waiting = {"text": iter(texts), "call": iter(calls)}
    items = [next(waiting[place], None) if isinstance(place, str) else place for place in layout]
    return [*filter(None, items), *waiting["text"], *waiting["call"]]
