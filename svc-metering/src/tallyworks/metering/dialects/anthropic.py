"""Anthropic's Messages."""

from collections import Counter
from typing import Any

import orjson

from tallyworks.metering.dialects.prompt import (
    MARK,
    Prompt,
    Writing,
    inline_image,
    interleave,
    present,
    schema,
)
from tallyworks.metering.dialects.reading import Bill, Json, Reading
from tallyworks.metering.failures import read_complaint
from tallyworks.metering.history import UNSAFE
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.catalog_pb2 import Resolution

THOUGHTS = ("thinking", "redacted_thinking")
TOOL_USES = {chat.TOOL_USE_NONE: "none", chat.TOOL_USE_REQUIRED: "any"}
LEAST_EFFORT = {"none": "low", "minimal": "low"}
ONLY_JSON = "Answer with one JSON object and nothing else."
# A cache mark finds an earlier prefix only this many blocks back.
LOOK_BACK_BLOCKS = 20


class Turns(Writing):
    def __init__(self, resolution: Resolution) -> None:
        super().__init__(resolution)
        self._system: list[Json] = []
        # Ids must be unique and plain here, which those that other providers gave need not be.
        self._ids: dict[str, str] = {}
        self._used: set[str] = set()

    def add(self, message: chat.Message) -> None:
        role, text, turns = message.role, message.text, self.items
        if role == chat.ROLE_TOOL:
            result = {
                "type": "tool_result",
                "tool_use_id": self._ids.get(message.call_id, "_"),
                "content": text,
            }
            _append(turns, "user", [result | {"is_error": True} if message.failed else result])
        elif role == chat.ROLE_ASSISTANT:
            texts, calls = [_text(text)] if text else [], [self._use(call) for call in message.calls]
            layout = self.material(message)
            blocks = interleave(layout, texts, calls) if isinstance(layout, list) else texts + calls
            _append(turns, "assistant", blocks)
        elif role == chat.ROLE_SYSTEM and not turns:
            self._system.append(_text(text))
        else:
            _append(turns, "user", [_part(part) for part in message.parts] or [_text(text)])

    def _use(self, call: chat.ToolCall) -> Json:
        plain = UNSAFE.sub("_", call.id)
        self._ids[call.id] = plain = f"{plain}_{len(self._used)}" if plain in self._used else plain
        self._used.add(plain)
        return {"type": "tool_use", "id": plain, "name": call.name, "input": orjson.Fragment(call.arguments)}

    def body(self, prompt: Prompt) -> Json:
        request, options = prompt.request, prompt.request.options
        system, turns = [*map(dict, self._system)], [*self.items]
        # Marks and the note go into copies of the turns that they can reach.
        turns[-3:] = [turn | {"content": [*map(dict, turn["content"])]} for turn in turns[-3:]]
        tools = [
            present(name=tool.name, description=tool.description, strict=tool.strict)
            | {"input_schema": {"type": "object"} | schema(tool.parameters)}
            for tool in request.tools
        ]
        if prompt.resolution.provider.cache_marks:
            _mark(tools + system, turns)
        if options.HasField("json") and not options.json.schema:
            system.append(_text(ONLY_JSON))
        if request.note:
            _append(turns, "user", [_text(request.note)])
        # Temperature ends at 1 here, and cannot be combined with top_p.
        sampling = prompt.sampling("temperature", "top_p", "top_k")
        if "temperature" in sampling:
            sampling["temperature"] = min(1, sampling["temperature"])
            sampling.pop("top_p", None)
        output = present(
            effort=LEAST_EFFORT.get(options.reasoning_effort, options.reasoning_effort),
            format=options.json.schema and {"type": "json_schema", "schema": schema(options.json.schema)},
        )
        return {
            "model": prompt.resolution.model.name,
            "max_tokens": prompt.output_tokens,
            "stream": True,
            **present(tools=tools, tool_choice=tools and _tool_choice(options), system=system),
            "messages": turns,
            **sampling,
            **present(stop_sequences=list(options.stop), output_config=output),
        }


def _append(turns: list[Json], role: str, blocks: list[Json]) -> None:
    if turns and turns[-1]["role"] == role:
        turns[-1]["content"] += blocks
    else:
        turns.append({"role": role, "content": blocks})


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _part(part: chat.Part) -> Json:
    if not part.image_url:
        return _text(part.text)
    if inline := inline_image(part.image_url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": "image", "source": {"type": "url", "url": part.image_url}}


def _mark(fixed: list[Json], turns: list[Json]) -> None:
    """Marks the ends of the fixed prefix and of the history, and the step before if that is out of reach."""
    ends = [turn["content"] for turn in turns[-1:]]
    if sum(len(turn["content"]) for turn in turns[-2:]) >= LOOK_BACK_BLOCKS:
        ends += [turn["content"] for turn in turns[-3:-2]]
    for blocks in (fixed, *ends):
        for block in [block for block in blocks if block.get("type") not in THOUGHTS][-1:]:
            block.update(MARK)


def _tool_choice(options: chat.Options) -> Json:
    kind = "tool" if options.tool_name else TOOL_USES.get(options.tool_use, "auto")
    serial = options.HasField("parallel_tool_calls") and not options.parallel_tool_calls and kind != "none"
    choice = present(type=kind, name=options.tool_name, disable_parallel_tool_use=serial)
    return {} if choice == {"type": "auto"} else choice


def _counts(usage: Json) -> dict[str, int]:
    bill = Bill()
    bill.count(
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_tokens=usage.get("cache_read_input_tokens"),
        cache_write_tokens=usage.get("cache_creation_input_tokens"),
        cache_write_hour_tokens=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"),
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens"),
    )
    counts = bill.counts
    if "input_tokens" in counts:
        counts["input_tokens"] += counts.get("cached_tokens", 0) + counts.get("cache_write_tokens", 0)
    return counts


class Events(Reading):
    CUT_OFF = ("max_tokens", "model_context_window_exceeded")
    FILTERED = ("refusal",)

    def __init__(self) -> None:
        super().__init__()
        self._usage: Json = {}
        # Each block as it started, with the pieces that followed.
        self._blocks: dict[int, tuple[Json, list[str]]] = {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._take_delta(event["delta"], *self._blocks[event["index"]])
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "message_start":
                self._take_message(event["message"])
            case "message":
                self._take_message(event)
            case "message_delta":
                self.finish = event["delta"].get("stop_reason") or self.finish
                self._take_usage(event.get("usage") or {})
            case "message_stop":
                self.done = True
            case "error":
                self.complaint = read_complaint(event)

    def _take_message(self, message: Json) -> None:
        self.bill.generation_id, self.bill.served_model = message.get("id"), message.get("model")
        self.finish = message.get("stop_reason")
        self._take_usage(message.get("usage") or {})
        for index, block in enumerate(message.get("content") or ()):
            self._open(index, block)

    def _open(self, index: int, block: Json) -> None:
        pieces: list[str] = []
        if block["type"] == "tool_use":
            pieces = self.open_call(block.get("id"), block.get("name")).arguments
            self.add(pieces, block.get("input") and orjson.dumps(block["input"]).decode())
        self._blocks[index] = (block, pieces)
        self.add(self.text, block.get("text"))
        self.add(self.thinking, block.get("thinking"))

    def _take_delta(self, delta: Json, block: Json, pieces: list[str]) -> None:
        match delta["type"]:
            case "text_delta":
                self.add(self.text, delta["text"])
            case "input_json_delta":
                self.add(pieces, delta["partial_json"])
            case "thinking_delta":
                self.add(self.thinking, delta["thinking"])
                pieces.append(delta["thinking"])
            case "signature_delta":
                block["signature"] = (block.get("signature") or "") + delta["signature"]

    def _take_usage(self, usage: Json) -> None:
        """Counts are cumulative, and a later event may leave some out."""
        self._usage |= {name: value for name, value in usage.items() if value is not None}
        counts = Counter(_counts(self._usage))
        # Compaction and advice are billed, but the top-level counts leave them out.
        for iteration in self._usage.get("iterations", ()):
            if iteration.get("type") != "message":
                counts.update(_counts(iteration))
        self.bill.counts = dict(counts)

    def material(self) -> list[Any] | None:
        layout: list[Any] = []
        for block, pieces in self._blocks.values():
            if block["type"] == "redacted_thinking":
                layout.append(block)
            # Thinking that was cut off has no signature, and would be refused.
            elif block["type"] == "thinking" and block.get("signature"):
                layout.append(block | {"thinking": (block.get("thinking") or "") + "".join(pieces)})
            elif block["type"] in ("text", "tool_use"):
                layout.append("text" if block["type"] == "text" else "call")
        return layout if any(isinstance(place, dict) for place in layout) else None
