"""A script's reply as the model generates it: cut to the output limit, counted, and ready to render."""

import secrets
from dataclasses import dataclass, replace
from enum import Enum, auto

from tallyworks.scripted.bill import Charge, charge
from tallyworks.scripted.cache import CacheUse
from tallyworks.scripted.prompt import BYTES_PER_TOKEN, json_text, tokens_in
from tallyworks.scripted.script import Model, Reply, Request


class Kind(Enum):
    THINKING = auto()
    TEXT = auto()
    CALL = auto()


@dataclass(frozen=True)
class Part:
    """For a call, `text` is its arguments."""

    kind: Kind
    text: str
    name: str = ""
    id: str = ""

    @property
    def size_bytes(self) -> int:
        return len((self.name + self.text).encode())


class Answer:
    def __init__(self, request: Request, reply: Reply, model: Model, input_tokens: int, cached: CacheUse):
        self.id = secrets.token_hex(12)
        self.request = request
        self.reply = reply
        self.model = model
        self.input_tokens = input_tokens
        self.cached = cached

        limit = request.max_output or model.max_output
        parts = _parts(reply, self.id)
        visible = tokens_in(sum(part.size_bytes for part in parts))
        wanted = max(visible, reply.output_tokens)
        self.cut_off = wanted > limit
        self.output_tokens = min(wanted, limit)
        self.hidden_tokens = min(wanted - visible, limit)
        self.parts = _fit(parts, (limit - self.hidden_tokens) * BYTES_PER_TOKEN) if self.cut_off else parts

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind is Kind.CALL]

    @property
    def thinking(self) -> str | None:
        return next((part.text for part in self.parts if part.kind is Kind.THINKING), None)

    @property
    def reasoning_tokens(self) -> int:
        return self.hidden_tokens + tokens_in(len((self.thinking or "").encode()))

    def pieces(self, part: Part) -> list[str]:
        size = len(part.text)
        count = min(max(self.reply.chunks, 1), size)
        return [part.text[size * index // count : size * (index + 1) // count] for index in range(count)]

    def charge(self, output_tokens: int) -> Charge:
        reported = self.request.dialect == "openai" and output_tokens == self.output_tokens
        cost_usd = self.reply.cost_usd if reported else None
        return charge(self.request.model, self.model, self.input_tokens, output_tokens, self.cached, cost_usd)


def _parts(reply: Reply, answer_id: str) -> list[Part]:
    parts = [] if reply.thinking is None else [Part(Kind.THINKING, reply.thinking)]
    if reply.text:
        parts.append(Part(Kind.TEXT, reply.text))
    for index, call in enumerate(reply.calls):
        call_id = call.id or f"call_{answer_id}{index}"
        parts.append(Part(Kind.CALL, json_text(call.arguments), call.name, call_id))
    return parts


def _fit(parts: list[Part], room_bytes: int) -> list[Part]:
    kept = []
    for part in parts:
        room_for_text = room_bytes - len(part.name.encode())
        if room_for_text <= 0:
            break
        kept.append(replace(part, text=part.text.encode()[:room_for_text].decode(errors="ignore")))
        room_bytes -= part.size_bytes
    return kept
