"""Ollama's native chat, embeddings and model details."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import ClassVar

import orjson

from tallyworks.scripted.answer import Answer, Kind, Part
from tallyworks.scripted.dialects.base import Dialect, Frame
from tallyworks.scripted.prompt import Prompt, json_object, json_text
from tallyworks.scripted.rules import Rule, require
from tallyworks.scripted.script import Fault, Json, Model

DETAILS = {"format": "gguf", "family": "scripted"}


class Ollama(Dialect):
    name = "ollama"
    base_path = "/ollama"
    chat_path = "/api/chat"
    models_path = "/api/tags"
    stream_type = "application/x-ndjson"
    streams_by_default = True
    signs_thinking = False
    refusals: ClassVar[Mapping[Rule, Fault]] = {
        Rule.MALFORMED: Fault(400, "{reason}"),
        Rule.WRONG_KEY: Fault(401, "unauthorized"),
        Rule.UNKNOWN_MODEL: Fault(404, "model '{model}' not found"),
        Rule.CALL_WITHOUT_RESULT: Fault(400, "tool calls have no results: {ids}"),
        Rule.RESULT_WITHOUT_CALL: Fault(400, "a tool result follows no call: {ids}"),
        Rule.PROMPT_TOO_LONG: Fault(400, "the input length exceeds the context length"),
        Rule.LIMIT_TOO_HIGH: Fault(400, "num_predict {asked} exceeds the model's {most}"),
    }

    def accepts(self, headers: Mapping[str, str], key: str) -> bool:
        """A local Ollama needs no key, so only a wrong one is refused."""
        return "Authorization" not in headers or super().accepts(headers, key)

    def read(self, body: Json, headers: Mapping[str, str]) -> Prompt:
        options = body.get("options") or {}
        limit = options.get("num_predict") or 0
        prompt = Prompt(limit if limit > 0 else None, options.get("num_ctx"))
        for tool in body.get("tools") or ():
            prompt.add_tool(tool["function"])
        # Ids are optional here; a result without one answers the next call in order.
        call_ids: Iterator[str] = iter(())
        for message in body["messages"]:
            text = message.get("content") or ""
            if message["role"] == "system":
                prompt.add_system(text)
            elif message["role"] == "tool":
                in_order = next(call_ids, message.get("tool_name", ""))
                prompt.add_result(message.get("tool_call_id") or in_order, text)
            else:
                prompt.begin(message["role"])
                prompt.add_text(text)
                for call in message.get("tool_calls") or ():
                    name, arguments = call["function"]["name"], call["function"]["arguments"]
                    require(isinstance(arguments, dict), "tool call arguments must be an object")
                    prompt.add_call(call.get("id") or name, name, json_text(arguments))
                call_ids = iter([call.id for call in prompt.messages[-1].calls])
        return prompt

    def whole(self, answer: Answer) -> Json:
        message: Json = {}
        for part in answer.parts:
            if call := _tool_call(answer, part):
                message.setdefault("tool_calls", []).append(call)
            else:
                message[_field(part)] = message.get(_field(part), "") + part.text
        return _envelope(answer, message) | _ending(answer)

    def stream(self, answer: Answer) -> Iterator[Frame]:
        for part in answer.parts:
            if call := _tool_call(answer, part):
                yield _line(_envelope(answer, {"tool_calls": [call]}), part.text)
            else:
                for piece in answer.pieces(part):
                    yield _line(_envelope(answer, {_field(part): piece}), piece)
        yield _line(_envelope(answer, {}) | _ending(answer))

    def error(self, fault: Fault) -> Json:
        return {"error": fault.message}

    def error_frame(self, fault: Fault, position: int) -> Frame:
        return _line(self.error(fault))

    def model_list(self, models: Mapping[str, Model], query: Mapping[str, str]) -> Json:
        return {"models": [{"name": name, "model": name, "size": 0, "details": DETAILS} for name in models]}


def embeddings(body: Json, vectors: list[list[float]], tokens: int) -> Json:
    return {"model": body["model"], "embeddings": vectors, "prompt_eval_count": tokens}


def model_details(model: Model) -> Json:
    info = {"general.architecture": "scripted", "scripted.context_length": model.context}
    return {"details": DETAILS, "model_info": info, "capabilities": ["completion", "tools", "thinking"]}


def _field(part: Part) -> str:
    return "thinking" if part.kind is Kind.THINKING else "content"


def _tool_call(answer: Answer, part: Part) -> Json | None:
    """Arguments travel as an object, so a call whose arguments do not parse comes out as text."""
    if part.kind is not Kind.CALL or (arguments := json_object(part.text)) is None:
        return None
    function = {"index": answer.calls.index(part), "name": part.name, "arguments": arguments}
    return {"id": part.id, "function": function}


def _line(payload: Json, generated: str = "") -> Frame:
    return Frame(orjson.dumps(payload) + b"\n", generated)


def _envelope(answer: Answer, message: Json) -> Json:
    return {
        "model": answer.request.model,
        "created_at": datetime.now(UTC),
        "message": {"role": "assistant", "content": "", **message},
        "done": False,
    }


def _ending(answer: Answer) -> Json:
    counts = {"prompt_eval_count": answer.input_tokens, "eval_count": answer.output_tokens}
    reported = {name: count for name, count in counts.items() if count and answer.reply.usage}
    return {"done": True, "done_reason": "length" if answer.cut_off else "stop", **reported}
