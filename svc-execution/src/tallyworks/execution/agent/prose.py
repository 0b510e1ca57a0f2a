"""Recovers a tool call that a model wrote as text."""

import json
import re
from collections.abc import Collection

from tallyworks.v1.chat_pb2 import ToolCall

MAX_TRIES = 200
_OPENING = re.compile(r'\{\s*"(?:name|arguments|parameters)"')


def written_call(text: str, tool_names: Collection[str], call_id: str) -> ToolCall | None:
    """The call, if the text holds exactly one: a JSON object with a tool's name and its arguments."""
    found = []
    position = 0
    for _ in range(MAX_TRIES):
        opening = _OPENING.search(text, position)
        if opening is None:
            break
        try:
            value, position = json.JSONDecoder().raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
            continue
        name, arguments = value.get("name"), value.get("arguments", value.get("parameters"))
        if isinstance(name, str) and name in tool_names and isinstance(arguments, dict):
            found.append(ToolCall(id=call_id, name=name, arguments=json.dumps(arguments)))
    return found[0] if len(found) == 1 else None
