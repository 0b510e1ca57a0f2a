"""Mends what a model or a tool left in a conversation and providers refuse."""

import re

import orjson

from tallyworks.v1.chat_pb2 import ROLE_SYSTEM, ROLE_TOOL, ROLE_USER, ToolCall
from tallyworks.v1.metering_pb2 import CompleteRequest

EMPTY = "(empty)"
NUL_SYMBOL = "\u2400"
UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")
MAX_NAME = 64


def mend(request: CompleteRequest) -> None:
    """A message's repair never depends on a later one, so a cached start stays the same."""
    request.note = request.note.replace("\0", NUL_SYMBOL).strip()
    spoken = False
    for message in request.messages:
        text, calls = message.text, message.calls
        if "\0" in text:
            message.text = text.replace("\0", NUL_SYMBOL)
        elif not text or text.isspace():
            if calls or message.parts:
                message.text = ""
                for part in message.parts:
                    if "\0" in part.text:
                        part.text = part.text.replace("\0", NUL_SYMBOL)
            else:
                message.text = EMPTY
        if calls:
            for call in calls:
                _mend_call(call)
        spoken = spoken or message.role not in (ROLE_SYSTEM, ROLE_TOOL)
    if not spoken and not request.note:
        request.messages.add(role=ROLE_USER, text=EMPTY)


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
