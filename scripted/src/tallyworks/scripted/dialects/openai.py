"""OpenAI chat completions and embeddings, with OpenRouter's signed reasoning, cost and host."""

import base64
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import orjson

from tallyworks.scripted.answer import Answer, Kind, Part
from tallyworks.scripted.cache import CacheUse, use_automatic
from tallyworks.scripted.dialects.base import Dialect, Frame
from tallyworks.scripted.prompt import Block, Prompt, json_text
from tallyworks.scripted.rules import Rule, require, signature_of
from tallyworks.scripted.script import Fault, Json, Model


def texts_of(content: Any) -> list[str]:
    """A message's content as texts. A part that is not text, such as an image, stands as its JSON."""
    if isinstance(content, str):
        return [content]
    return [part["text"] if "text" in part else json_text(part) for part in content or ()]


class OpenAI(Dialect):
    name = "openai"
    base_path = "/openai/v1"
    chat_path = "/chat/completions"
    models_path = "/models"
    refusals: ClassVar[Mapping[Rule, Fault]] = {
        Rule.MALFORMED: Fault(400, "{reason}"),
        Rule.WRONG_KEY: Fault(401, "Incorrect API key provided.", code="invalid_api_key"),
        Rule.UNKNOWN_MODEL: Fault(404, "The model `{model}` does not exist.", code="model_not_found"),
        Rule.CALL_WITHOUT_RESULT: Fault(400, "These tool_call_ids did not have response messages: {ids}"),
        Rule.RESULT_WITHOUT_CALL: Fault(400, "The tool message for {ids} follows no such 'tool_calls'."),
        Rule.PROMPT_TOO_LONG: Fault(
            400,
            "This model's maximum context length is {most} tokens. Your input has {asked} tokens.",
            code="context_length_exceeded",
        ),
        Rule.LIMIT_TOO_HIGH: Fault(
            400,
            "max_tokens is too large: {asked}. This model supports at most {most} completion tokens.",
            code="invalid_value",
        ),
        Rule.THINKING_ALTERED: Fault(400, "The signature of a reasoning item could not be verified."),
        Rule.THINKING_MISSING: Fault(400, "A tool call was provided without its required reasoning item."),
    }

    def use_cache(self, cache: set[int], blocks: Sequence[Block], model: Model) -> CacheUse:
        return use_automatic(cache, blocks, model)

    def read(self, body: Json, headers: Mapping[str, str]) -> Prompt:
        require(body.get("stream") or not body.get("stream_options"), "'stream_options' needs 'stream'.")
        prompt = Prompt(body.get("max_completion_tokens", body.get("max_tokens")))
        for tool in body.get("tools") or ():
            prompt.add_tool(tool["function"])
        for message in body["messages"]:
            texts = texts_of(message.get("content"))
            if message["role"] in ("system", "developer"):
                prompt.add_system("\n\n".join(texts))
            elif message["role"] == "tool":
                prompt.add_result(message["tool_call_id"], "\n\n".join(texts))
            else:
                _read_turn(prompt, message, texts)
        return prompt

    def whole(self, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        for part in answer.parts:
            if part.kind is Kind.THINKING:
                message |= _reasoning(part.text, signature=signature_of(part.text))
            elif part.kind is Kind.TEXT:
                message["content"] = part.text
            else:
                message.setdefault("tool_calls", []).append(_tool_call(part, part.text))
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(answer)}
        usage = {"usage": _usage(answer)} if answer.reply.usage else {}
        return {**_envelope(answer, "chat.completion"), "choices": [choice], **usage}

    def stream(self, answer: Answer) -> Iterator[Frame]:
        envelope = _envelope(answer, "chat.completion.chunk")

        def chunk(delta: Json, generated: str = "", finish_reason: str | None = None) -> Frame:
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            return _data({**envelope, "choices": [choice]}, generated)

        yield chunk({"role": "assistant", "content": ""})
        for part in answer.parts:
            pieces = answer.pieces(part)
            if part.kind is Kind.THINKING:
                yield from (chunk(_reasoning(piece), piece) for piece in pieces)
                yield chunk(_reasoning("", signature=signature_of(part.text)))
            elif part.kind is Kind.TEXT:
                yield from (chunk({"content": piece}, piece) for piece in pieces)
            else:
                index = answer.calls.index(part)
                yield chunk({"tool_calls": [{"index": index, **_tool_call(part, "")}]})
                for piece in pieces:
                    yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}, piece)
        yield chunk({}, finish_reason=_finish_reason(answer))
        asked = (answer.request.body.get("stream_options") or {}).get("include_usage")
        if answer.reply.usage and (asked or answer.reply.cost_usd is not None):
            yield _data({**envelope, "choices": [], "usage": _usage(answer)})
        yield Frame(b"data: [DONE]\n\n")

    def error(self, fault: Fault) -> Json:
        if fault.status == 429:
            code: str | None = fault.code or "rate_limit_exceeded"
            kind = code
        else:
            code = fault.code
            kind = "server_error" if fault.status >= 500 else "invalid_request_error"
        return {"error": {"message": fault.message, "type": kind, "param": None, "code": code}}

    def error_frame(self, fault: Fault, position: int) -> Frame:
        return _data(self.error(fault))

    def model_list(self, models: Mapping[str, Model], query: Mapping[str, str]) -> Json:
        data = [{"id": name, "object": "model", "created": 0, "owned_by": "scripted"} for name in models]
        return {"object": "list", "data": data}


def embeddings(body: Json, vectors: list[list[float]], tokens: int) -> Json:
    packed = body.get("encoding_format") == "base64"
    data = [
        {"object": "embedding", "index": index, "embedding": _base64(vector) if packed else vector}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}


def _base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def _read_turn(prompt: Prompt, message: Json, texts: list[str]) -> None:
    require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array.")
    require(texts or message.get("tool_calls"), "Invalid value for 'content': expected a string, got null.")
    prompt.begin(message["role"])
    for detail in message.get("reasoning_details") or ():
        prompt.add_thought(detail.get("text", ""), detail.get("signature", ""))
    for text in texts:
        prompt.add_text(text)
    for call in message.get("tool_calls") or ():
        arguments = call["function"]["arguments"]
        require(isinstance(arguments, str), "Invalid type for 'function.arguments': expected a string.")
        prompt.add_call(call["id"], call["function"]["name"], arguments)


def _data(payload: Json, generated: str = "") -> Frame:
    return Frame(b"data: %b\n\n" % orjson.dumps(payload), generated)


def _envelope(answer: Answer, kind: str) -> Json:
    host = {"provider": answer.reply.host} if answer.reply.host else {}
    model = answer.request.model
    return {"id": f"chatcmpl-{answer.id}", "object": kind, "created": int(time.time()), "model": model} | host


def _reasoning(text: str, **signed: str) -> Json:
    detail = {"type": "reasoning.text", "text": text, "format": "anthropic-claude-v1", "index": 0, **signed}
    return {"reasoning": text, "reasoning_details": [detail]}


def _tool_call(part: Part, arguments: str) -> Json:
    return {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": arguments}}


def _finish_reason(answer: Answer) -> str:
    if answer.cut_off:
        return "length"
    return "tool_calls" if answer.calls else "stop"


def input_details(cached: CacheUse) -> Json:
    return {"cached_tokens": cached.read_tokens, "cache_write_tokens": cached.write_tokens}


def _usage(answer: Answer) -> Json:
    usage: Json = {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        "prompt_tokens_details": input_details(answer.cached),
        "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
    }
    if answer.reply.cost_usd is not None:
        cost = orjson.Fragment(answer.reply.cost_usd)
        usage |= {"cost": cost, "is_byok": False, "cost_details": {"upstream_inference_cost": cost}}
    return usage
