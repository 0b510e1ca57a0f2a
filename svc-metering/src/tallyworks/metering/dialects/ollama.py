"""Ollama's own chat API."""

import orjson
from pydantic_core import from_json

from tallyworks.core.errors import Refusal
from tallyworks.metering.dialects.openai import ROLES
from tallyworks.metering.dialects.prompt import Prompt, Writing, function, inline_image, present, schema
from tallyworks.metering.dialects.reading import Json, Reading
from tallyworks.metering.failures import read_complaint
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.catalog_pb2 import Resolution
from tallyworks.v1.common_pb2 import ERROR_CODE_CONTEXT_TOO_LONG

MIN_WINDOW_TOKENS = 32_768
THINK = {"none": False, "minimal": "low", "xhigh": "high"}


def window_tokens(needed: int, most: int) -> int:
    """Doubles as needed: a model's whole window may not fit in memory, and each change reloads it."""
    window = max(MIN_WINDOW_TOKENS, 1 << (needed - 1).bit_length())
    return min(window, most or window)


class Messages(Writing):
    def __init__(self, resolution: Resolution) -> None:
        super().__init__(resolution)
        self._names: dict[str, str] = {}

    def add(self, message: chat.Message) -> None:
        written: Json = {"role": ROLES[message.role], "content": message.text}
        if message.role == chat.ROLE_TOOL:
            written |= {"tool_call_id": message.call_id, "tool_name": self._names.get(message.call_id, "")}
        elif message.calls:
            self._names.update((call.id, call.name) for call in message.calls)
            written["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": orjson.Fragment(call.arguments)}}
                for call in message.calls
            ]
            if isinstance(thinking := self.material(message), str):
                written["thinking"] = thinking
        elif message.parts:
            images = [inline_image(part.image_url) for part in message.parts if part.image_url]
            if None in images:
                raise self.unsupported("an image by URL")
            written["content"] = "\n".join(part.text for part in message.parts if part.text)
            written["images"] = [image[1] for image in images if image]
        self.items.append(written)

    def body(self, prompt: Prompt) -> Json:
        request, model, options = prompt.request, prompt.resolution.model, prompt.request.options
        if options.tool_use == chat.TOOL_USE_REQUIRED:
            raise self.unsupported("a forced tool choice")
        window = window_tokens(prompt.size.estimate + prompt.output_tokens, model.context_tokens)
        # Older servers ignore `truncate`, drop the oldest messages, and say nothing.
        if prompt.size.estimate > window:
            message = f"The input is too long for the {window} tokens of {model.name}'s window. Shorten it."
            raise Refusal(ERROR_CODE_CONTEXT_TOO_LONG, message)
        limits = {"num_ctx": window, "num_predict": prompt.output_tokens}
        body = {
            "model": model.name,
            "messages": self.noted(prompt),
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": limits | prompt.sampling() | present(stop=list(options.stop)),
        }
        if request.tools and options.tool_use != chat.TOOL_USE_NONE:
            body["tools"] = [{"type": "function", "function": function(tool)} for tool in request.tools]
        if options.HasField("json"):
            body["format"] = schema(options.json.schema) if options.json.schema else "json"
        if options.reasoning_effort:
            body["think"] = THINK.get(options.reasoning_effort, options.reasoning_effort)
        return body


class Lines(Reading):
    def is_whole(self, start: bytes) -> bool:
        return False

    def take_lines(self, lines: list[bytes]) -> None:
        for line in lines:
            if line.strip():
                self.take(from_json(line))

    def take(self, event: Json) -> None:
        if event.get("error"):
            self.complaint = read_complaint(event)
        message = event.get("message") or {}
        self.add(self.text, message.get("content"))
        self.add(self.thinking, message.get("thinking"))
        for given in message.get("tool_calls") or ():
            call = self.open_call(given.get("id"), given["function"]["name"])
            self.add(call.arguments, orjson.dumps(given["function"].get("arguments") or {}).decode())
        if event.get("done"):
            self.done = True
            self.finish = event.get("done_reason")
            self.bill.served_model = event.get("model")
            # A count of zero is left out.
            self.bill.count(
                input_tokens=event.get("prompt_eval_count"), output_tokens=event.get("eval_count", 0)
            )

    def material(self) -> str | None:
        return "".join(self.thinking) if self.calls else None
