"""A prompt as the dialects read it: messages for the script, and blocks for counting and caching."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from tallyworks.scripted.script import Call, Json, Message, Role

BYTES_PER_TOKEN = 4
TOKENS_PER_BLOCK = 3


def tokens_in(size_bytes: int) -> int:
    return -(-size_bytes // BYTES_PER_TOKEN)


def json_text(value: Json | str) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def json_object(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


class Block(NamedTuple):
    """The prompt up to the end of one block. `mark` is the lifetime of a cache mark on that block."""

    prefix_hash: int
    prefix_tokens: int
    mark: str | None


class Thought(NamedTuple):
    """Thinking sent back to the provider. Where the signature holds it encrypted, there is no text."""

    message_index: int
    text: str | None
    signature: str


@dataclass
class Prompt:
    """Built in prefix order: tools, system, messages."""

    max_output: int | None = None
    window: int | None = None
    tools: list[str] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    thoughts: list[Thought] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return self.blocks[-1].prefix_tokens if self.blocks else 0

    def add_tool(self, definition: Json, mark: str | None = None) -> None:
        self.tools.append(definition["name"])
        self._add_block("definition", json_text(definition), mark)

    def add_system(self, text: str, mark: str | None = None) -> None:
        self.system.append(text)
        self._add_block("system", text, mark)

    def begin(self, role: Role) -> None:
        if role not in ("user", "assistant"):
            raise ValueError(f"unexpected role {role!r}")
        self.messages.append(Message(role))

    def resume(self, role: Role) -> None:
        """Begin a message unless the last one already has this role."""
        if not self.messages or self.messages[-1].role != role:
            self.begin(role)

    def add_text(self, text: str, mark: str | None = None) -> None:
        message = self.messages[-1]
        message.text += f"\n\n{text}" if message.text else text
        self._add_block(message.role, text, mark)

    def add_call(self, call_id: str, name: str, arguments: str, mark: str | None = None) -> None:
        parsed = json_object(arguments)
        self.messages[-1].calls.append(Call(name, arguments if parsed is None else parsed, call_id))
        self._add_block(f"call {call_id}", name + arguments, mark)

    def add_result(self, call_id: str, text: str, mark: str | None = None) -> None:
        self.messages.append(Message("tool", text, call_id=call_id))
        self._add_block(f"result {call_id}", text, mark)

    def add_thought(self, text: str | None, signature: str) -> None:
        self.thoughts.append(Thought(len(self.messages) - 1, text, signature))
        self._add_block(f"thought {signature}", text or "", None)

    def _add_block(self, kind: str, text: str, mark: str | None) -> None:
        before = self.blocks[-1].prefix_hash if self.blocks else 0
        tokens = self.tokens + tokens_in(len(text.encode())) + TOKENS_PER_BLOCK
        self.blocks.append(Block(hash((before, kind, text)), tokens, mark))
