"""Mends what a model or a tool left in a conversation and providers refuse."""

import re

import orjson

from tallyworks.v1.chat_pb2 import Message, ToolCall

EMPTY = "(empty)"
NUL_SYMBOL = "\u2400"
UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")
MAX_NAME = 64


def mended(messages: list[Message]) -> list[Message]:
    for message in messages:
        _mend(message)
    return messages


def _mend(message: Message) -> None:
    """A message's repair never depends on another, so a cached start stays the same."""
    text = message.text
    if "\0" in text:
        message.text = without_nul(text)
    elif not text or text.isspace():
        message.text = "" if message.calls or message.parts else EMPTY
    for part in message.parts:
        if "\0" in part.text:
            part.text = without_nul(part.text)
    for call in message.calls:
        _mend_call(call)


def without_nul(text: str) -> str:
    return text.replace("\0", NUL_SYMBOL)


def _mend_call(call: ToolCall) -> None:
    name = call.name
    if not 0 < len(name) <= MAX_NAME or UNSAFE.search(name):
        call.name = UNSAFE.sub("_", name)[:MAX_NAME] or "_"
    if not is_object(call.arguments):
        call.arguments = "{}"


def is_object(arguments: str) -> bool:
    try:
        return isinstance(orjson.loads(arguments), dict)
    except orjson.JSONDecodeError:
        return False
