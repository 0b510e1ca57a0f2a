"""What the dialects share in reading an answer."""

import secrets
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar

# Unlike orjson it reads NaN, which must count as a cost not said rather than spoil a paid answer.
from pydantic_core import from_json

from tallyworks.metering.failures import Complaint
from tallyworks.v1.chat_pb2 import ToolCall

Json = dict[str, Any]

MAX_COUNT = 2**31
MAX_EVENT_BYTES = 16 * 2**20
MAX_CALLS = 1024
# What parsing, or a value of an unexpected type, raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError)


@dataclass
class Bill:
    """What a provider said that bears on the cost. `counts` has the fields of `Usage` that it gave."""

    counts: dict[str, int] = field(default_factory=dict)
    served_model: Any = None
    generation_id: Any = None
    host: Any = None
    charged_usd: Decimal | None = None
    # The charge is a hub's fee, and the tokens went on the user's own account at the host.
    fee_only: bool = False
    estimated: bool = False

    def count(self, **counts: Any) -> None:
        self.counts.update(
            (name, value) for name, value in counts.items() if type(value) is int and 0 <= value < MAX_COUNT
        )

    def estimate(self, name: str, tokens: int, *, final: bool = True) -> None:
        """Fills in a count that is missing, impossibly zero, or from before the answer broke off."""
        said = self.counts.get(name)
        if not final or said is None or (tokens and not said):
            self.counts[name] = max(tokens, said or 0)
            self.estimated = True


@dataclass
class PendingCall:
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    # Fields that must go back on this call.
    extra: Json = field(default_factory=dict)

    @cached_property
    def public_id(self) -> str:
        return self.id or f"call_{secrets.token_hex(12)}"


def is_blank(arguments: str) -> bool:
    """Whether they are, or are on their way to being, a provider's way to say that there are none."""
    return "null".startswith(arguments.strip())


class Reading:
    """An answer so far. Its bytes may be split anywhere, and it may come whole rather than as a stream."""

    CUT_OFF: ClassVar[tuple[str, ...]] = ("length",)
    FILTERED: ClassVar[tuple[str, ...]] = ("content_filter",)

    def __init__(self) -> None:
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.refusal: list[str] = []
        self.calls: list[PendingCall] = []
        self.generated_characters = 0
        self.bill = Bill()
        self.finish: str | None = None
        self.done = False
        self.limit_tokens = MAX_COUNT
        self.complaint: Complaint | None = None
        self._pending = bytearray()
        self._data = bytearray()
        self._whole: bool | None = None

    def take(self, event: Json) -> None:
        raise NotImplementedError

    def take_whole(self, body: Json) -> None:
        self.take(body)

    def material(self) -> Any:
        """What must go back with this answer on later turns, if anything."""
        return None

    def feed(self, data: bytes) -> None:
        if self._whole is None and data.strip():
            self._whole = self.is_whole(data.lstrip())
        end = 0 if self._whole else data.rfind(b"\n") + 1
        if end:
            lines = (bytes(self._pending) + data[:end]).splitlines()
            self._pending.clear()
            self.take_lines(lines)
        self._pending += data[end:]
        if len(self._pending) + len(self._data) > MAX_EVENT_BYTES:
            raise ValueError("An event has no end.")

    def close(self) -> None:
        if self._whole:
            self.take_whole(from_json(self._pending))
            self.done = True
        else:
            self.take_lines([*bytes(self._pending).splitlines(), b""])

    def is_whole(self, start: bytes) -> bool:
        return start.startswith(b"{")

    def take_lines(self, lines: list[bytes]) -> None:
        """Server-sent events. Their names add nothing to their data."""
        data = self._data
        for line in lines:
            if line.startswith(b"data:"):
                data += line[5:]
            elif data and not line:
                if data.strip() == b"[DONE]":
                    self.done = True
                elif not data.isspace():
                    self.take(from_json(data))
                data.clear()

    def add(self, pieces: list[str], piece: Any) -> None:
        if piece:
            if type(piece) is not str:
                raise TypeError("Generated text is not a string.")
            pieces.append(piece)
            self.generated_characters += len(piece)

    def open_call(self, call_id: Any, name: Any) -> PendingCall:
        if len(self.calls) == MAX_CALLS:
            raise ValueError("The calls have no end.")
        self.calls.append(PendingCall(str(call_id or ""), name or ""))
        self.generated_characters += len(name or "")
        return self.calls[-1]

    @property
    def ended(self) -> bool:
        return self.done or self.finish is not None

    @property
    def cut_off(self) -> bool:
        return self.finish in self.CUT_OFF

    def tool_calls(self) -> list[ToolCall]:
        calls = []
        for call in self.calls:
            arguments = "".join(call.arguments)
            # When the limit struck, the last call's arguments are missing rather than empty.
            if is_blank(arguments) and not (self.cut_off and call is self.calls[-1]):
                arguments = "{}"
            calls.append(ToolCall(id=call.public_id, name=call.name, arguments=arguments))
        return calls
