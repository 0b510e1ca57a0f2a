"""What a script is given and what it may return."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["user", "assistant", "tool"]


@dataclass(frozen=True)
class Model:
    """Prices are dollars per million tokens; None means the input price."""

    input: str = "3"
    output: str = "15"
    cache_read: str | None = None
    cache_write: str | None = None
    context: int = 200_000
    max_output: int = 32_000
    cache_minimum: int = 1024


@dataclass(frozen=True)
class Call:
    """A tool call. Arguments given as a string are sent as they are, valid or not."""

    name: str
    arguments: Json | str = field(default_factory=dict)
    id: str = field(default="", compare=False)


@dataclass
class Message:
    role: Role
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""


@dataclass(frozen=True)
class Request:
    """A chat request, the same in every dialect."""

    dialect: str
    model: str
    system: str
    messages: list[Message]
    tools: list[str]
    max_output: int | None
    stream: bool
    body: Json = field(repr=False)
    size: int
    headers: Mapping[str, str] = field(repr=False)
    received_at: float

    @property
    def step(self) -> int:
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def last_result(self) -> str:
        return next((message.text for message in reversed(self.messages) if message.role == "tool"), "")


@dataclass(frozen=True)
class Fault:
    """An unbilled HTTP error in the dialect's shape. `code` names its kind, such as `insufficient_quota`."""

    status: int
    message: str = ""
    retry_after: float | str | None = None
    code: str | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    _: KW_ONLY
    thinking: str | None = None
    """Signed, and required back unaltered with the results of this reply's calls."""
    output_tokens: int = 0
    """Bill at least this many. The excess is hidden reasoning, which uses up the output limit first."""
    chunks: int = 4
    """How many pieces the thinking, the text and each call's arguments are streamed in."""
    delay_s: float = 0
    chunk_delay_s: float = 0
    usage: bool = True
    break_after: int | None = None
    """Drop the connection after this many chunks."""
    error: Fault | None = None
    """End the stream with this error, after `break_after` chunks or else after the last."""
    cost_usd: str | None = None
    """What a hub says it charged, and so what is billed. Chat completions only, as is `host`."""
    host: str | None = None


@dataclass(frozen=True)
class Raw:
    """An unbilled 200 response with these bytes as its body. They may be endless."""

    chunks: Iterable[bytes] | AsyncIterable[bytes]


Outcome = Reply | Fault | Raw
Script = Callable[[Request], Outcome | Awaitable[Outcome]]


def call(name: str, /, **arguments: Any) -> Reply:
    return Reply(calls=[Call(name, arguments)])
