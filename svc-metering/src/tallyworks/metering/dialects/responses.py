"""OpenAI's Responses, with nothing stored at the provider."""

from typing import Any

from tallyworks.metering.dialects.openai import ROLES, TOOL_USES, json_schema
from tallyworks.metering.dialects.prompt import Prompt, Writing, function, interleave, present
from tallyworks.metering.dialects.reading import Json, PendingCall, Reading
from tallyworks.metering.failures import read_complaint
from tallyworks.metering.history import is_object
from tallyworks.v1 import chat_pb2 as chat

MIN_OUTPUT_TOKENS = 16


class Items(Writing):
    def add(self, message: chat.Message) -> None:
        role, text = message.role, message.text
        if role == chat.ROLE_TOOL:
            self.items.append({"type": "function_call_output", "call_id": message.call_id, "output": text})
        elif role == chat.ROLE_ASSISTANT:
            self.items += _answer(message, self.material(message))
        else:
            self.items.append(
                {"role": ROLES[role], "content": [_part(part) for part in message.parts] or text}
            )

    def body(self, prompt: Prompt) -> Json:
        request, options = prompt.request, prompt.request.options
        if options.stop:
            raise self.unsupported("stop sequences")
        text = present(verbosity=options.verbosity)
        if options.json.schema:
            text["format"] = {"type": "json_schema", **json_schema(options.json)}
        elif options.HasField("json"):
            text["format"] = {"type": "json_object"}
        body = {
            "model": prompt.resolution.model.name,
            "input": self.noted(prompt),
            "max_output_tokens": prompt.output_tokens,
            "stream": True,
            "store": False,
            **prompt.sampling("temperature", "top_p"),
            **present(text=text, reasoning=present(effort=options.reasoning_effort)),
        }
        if request.tools:
            # Schemas are enforced here unless the request says otherwise.
            body["tools"] = [
                {"type": "function", "strict": False, **function(tool)} for tool in request.tools
            ]
            if options.tool_name:
                body["tool_choice"] = {"type": "function", "name": options.tool_name}
            elif options.tool_use:
                body["tool_choice"] = TOOL_USES[options.tool_use]
            if options.HasField("parallel_tool_calls"):
                body["parallel_tool_calls"] = options.parallel_tool_calls
        return body


def _answer(message: chat.Message, material: Any) -> list[Json]:
    text, material = message.text, material if isinstance(material, dict) else {}
    # llama-server needs the type, which OpenAI infers.
    said = {"type": "message", "role": "assistant", "content": text, **present(phase=material.get("phase"))}
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
    return interleave(material.get("layout", ()), [said] if text else [], calls)


def _part(part: chat.Part) -> Json:
    if part.image_url:
        return {"type": "input_image", "image_url": part.image_url, "detail": part.detail or "auto"}
    return {"type": "input_text", "text": part.text}


def _place(event: Json) -> Any:
    """Names the item that an event is about. llama-server numbers none, and knows a call by its call id."""
    item = event.get("item") or {}
    return event.get("output_index", event.get("item_id") or item.get("id") or item.get("call_id"))


class Events(Reading):
    CUT_OFF = ("max_output_tokens",)

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[int | str, PendingCall] = {}
        self._layout: list[Any] = []
        self._phase = None

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.add(self.text, event["delta"])
            case "response.function_call_arguments.delta":
                self.add(self._calls[_place(event)].arguments, event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.add(self.thinking, event["delta"])
            case "response.refusal.delta":
                self.add(self.refusal, event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._call(_place(event), event["item"])
            case "response.output_item.done":
                self._take_item(_place(event), event["item"])
            case "response.created":
                self._take_response(event["response"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._take_response(event["response"])
                self.done = True
            case "error" | None:
                self.complaint = read_complaint(event)

    def take_whole(self, body: Json) -> None:
        for index, item in enumerate(body.get("output") or ()):
            self._take_item(index, item)
            for part in item["content"] if item["type"] == "message" else ():
                self.add(self.text, part.get("text"))
                self.add(self.refusal, part.get("refusal"))
        self._take_response(body)

    def _call(self, index: int | str, item: Json) -> PendingCall:
        if index not in self._calls:
            self._calls[index] = self.open_call(item.get("call_id"), item.get("name"))
        return self._calls[index]

    def _take_item(self, index: int | str, item: Json) -> None:
        if item["type"] == "function_call":
            call = self._call(index, item)
            if not call.arguments:
                self.add(call.arguments, item.get("arguments"))
            self._layout.append("call")
        elif item["type"] == "message":
            self._phase = item.get("phase")
            self._layout.append("text")
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            kept = ("type", "id", "summary", "encrypted_content")
            self._layout.append({"summary": []} | {name: item[name] for name in kept if name in item})

    def _take_response(self, response: Json) -> None:
        self.bill.generation_id, self.bill.served_model = response.get("id"), response.get("model")
        if response.get("error") or response.get("status") == "failed":
            self.complaint = read_complaint(response)
        if response.get("status") in ("completed", "incomplete"):
            self.finish = (response.get("incomplete_details") or {}).get("reason") or response["status"]
        usage = response.get("usage") or {}
        inputs = usage.get("input_tokens_details") or {}
        self.bill.count(
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
            cached_tokens=inputs.get("cached_tokens"),
            cache_write_tokens=inputs.get("cache_write_tokens"),
            reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
        )

    @property
    def cut_off(self) -> bool:
        """Ollama and llama-server call an answer completed even when the limit ended it."""
        if self.bill.counts.get("output_tokens", 0) < self.limit_tokens:
            return super().cut_off
        return super().cut_off or not (self.calls and is_object("".join(self.calls[-1].arguments)))

    def material(self) -> Json | None:
        reasoned = any(isinstance(place, dict) for place in self._layout)
        return present(layout=reasoned and self._layout, phase=self._phase) or None
