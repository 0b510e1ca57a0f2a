"""Anthropic Messages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from tallyworks.scripted.answer import Answer, Kind, Part
from tallyworks.scripted.cache import CacheUse, use_marked
from tallyworks.scripted.dialects.base import Dialect, Frame, named_event
from tallyworks.scripted.prompt import Block, Prompt, json_object, json_text
from tallyworks.scripted.rules import Rule, require, signature_of
from tallyworks.scripted.script import Fault, Json, Model, Role

MAX_MARKS = 4
MODELS_PER_PAGE = 20
CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# For each kind of part: its delta's type, the delta's field, and how its block starts out.
DELTAS: dict[Kind, tuple[str, str, Json]] = {
    Kind.THINKING: ("thinking_delta", "thinking", {"thinking": "", "signature": ""}),
    Kind.TEXT: ("text_delta", "text", {"text": ""}),
    Kind.CALL: ("input_json_delta", "partial_json", {"input": {}}),
}


class Anthropic(Dialect):
    name = "anthropic"
    base_path = "/anthropic"
    chat_path = "/v1/messages"
    models_path = "/v1/models"
    refusals: ClassVar[Mapping[Rule, Fault]] = {
        Rule.MALFORMED: Fault(400, "{reason}"),
        Rule.WRONG_KEY: Fault(401, "invalid x-api-key"),
        Rule.UNKNOWN_MODEL: Fault(404, "model: {model}"),
        Rule.CALL_WITHOUT_RESULT: Fault(
            400, "`tool_use` ids were found without `tool_result` blocks immediately after: {ids}"
        ),
        Rule.RESULT_WITHOUT_CALL: Fault(400, "unexpected `tool_use_id` found in `tool_result` blocks: {ids}"),
        Rule.PROMPT_TOO_LONG: Fault(400, "prompt is too long: {asked} tokens > {most} maximum"),
        Rule.LIMIT_TOO_HIGH: Fault(
            400, "max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens"
        ),
        Rule.THINKING_ALTERED: Fault(400, "Invalid `signature` in `thinking` block"),
        Rule.THINKING_MISSING: Fault(400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`"),
    }

    def accepts(self, headers: Mapping[str, str], key: str) -> bool:
        return headers.get("x-api-key") == key or super().accepts(headers, key)

    def use_cache(self, cache: set[int], blocks: Sequence[Block], model: Model) -> CacheUse:
        return use_marked(cache, blocks, model)

    def read(self, body: Json, headers: Mapping[str, str]) -> Prompt:
        require("anthropic-version" in headers, "anthropic-version: header is required")
        require(body.get("max_tokens") is not None, "max_tokens: Field required")
        require(body["messages"], "messages: at least one message is required")
        prompt = Prompt(body["max_tokens"])
        for tool in body.get("tools") or ():
            prompt.add_tool(_unmarked(tool), _mark(tool))
        for block in _blocks(body.get("system") or []):
            prompt.add_system(_text(block), _mark(block))
        for message in body["messages"]:
            require(message["content"], "messages: all messages must have non-empty content")
            for block in _blocks(message["content"]):
                _read_block(prompt, message["role"], block)
        if automatic := _mark(body):
            prompt.blocks[-1] = prompt.blocks[-1]._replace(mark=automatic)
        marks = [block.mark for block in prompt.blocks if block.mark]
        require(
            len(marks) <= MAX_MARKS,
            f"A maximum of {MAX_MARKS} blocks with cache_control may be provided. Found {len(marks)}.",
        )
        require(marks == sorted(marks), "a ttl='1h' cache_control block must not come after a ttl='5m' one")
        return prompt

    def whole(self, answer: Answer) -> Json:
        stop_reason = "tool_use" if answer.calls else "end_turn"
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": answer.request.model,
            "content": [_content_block(part) for part in answer.parts],
            "stop_reason": "max_tokens" if answer.cut_off else stop_reason,
            "stop_sequence": None,
            **_usage(answer, _write_split(answer.cached) | _output_usage(answer)),
        }

    def stream(self, answer: Answer) -> Iterator[Frame]:
        message = self.whole(answer)
        usage_so_far = _usage(answer, _write_split(answer.cached) | {"output_tokens": 1})
        opening: Json = message | {"content": [], "stop_reason": None} | usage_so_far
        yield named_event("message_start", message=opening)
        yield named_event("ping")
        for index, (part, block) in enumerate(zip(answer.parts, message["content"], strict=True)):
            delta_type, field, empty = DELTAS[part.kind]
            yield named_event("content_block_start", index=index, content_block=block | empty)
            for piece in answer.pieces(part):
                delta = {"type": delta_type, field: piece}
                yield named_event("content_block_delta", piece, index=index, delta=delta)
            if part.kind is Kind.THINKING:
                delta = {"type": "signature_delta", "signature": block["signature"]}
                yield named_event("content_block_delta", index=index, delta=delta)
            yield named_event("content_block_stop", index=index)
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield named_event("message_delta", delta=ending, **_usage(answer, _output_usage(answer)))
        yield named_event("message_stop")

    def error(self, fault: Fault) -> Json:
        kind = ERROR_TYPES.get(fault.status, "api_error" if fault.status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": fault.code}} if fault.code else {}
        return {"type": "error", "error": {"type": kind, "message": fault.message, **details}}

    def error_frame(self, fault: Fault, position: int) -> Frame:
        return named_event("error", error=self.error(fault)["error"])

    def model_list(self, models: Mapping[str, Model], query: Mapping[str, str]) -> Json:
        names = list(models)
        start = names.index(query["after_id"]) + 1 if "after_id" in query else 0
        end = start + int(query.get("limit", MODELS_PER_PAGE))
        page = names[start:end]
        return {
            "data": [_model_info(name, models[name]) for name in page],
            "has_more": end < len(names),
            "first_id": page[0] if page else None,
            "last_id": page[-1] if page else None,
        }


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _mark(block: Json) -> str | None:
    control = block.get("cache_control")
    return control.get("ttl", "5m") if control else None


def _unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _text(block: Json) -> str:
    if block["type"] != "text":
        return json_text(_unmarked(block))
    text: str = block["text"]
    require(text.strip(), "messages: text content blocks must be non-empty")
    return text


def _read_block(prompt: Prompt, role: Role, block: Json) -> None:
    if block["type"] == "tool_result":
        require(role == "user", "`tool_result` blocks can only be in `user` messages")
        inner = _blocks(block.get("content") or [])
        mark = next(filter(None, map(_mark, [block, *inner])), None)
        prompt.add_result(block["tool_use_id"], "\n\n".join(map(_text, inner)), mark)
        return
    # Anthropic joins consecutive messages of one role into a single turn.
    prompt.resume(role)
    if block["type"] == "tool_use":
        require(CALL_ID.fullmatch(block["id"]), f"tool_use.id: String should match '^{CALL_ID.pattern}$'")
        require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
        prompt.add_call(block["id"], block["name"], json_text(block["input"]), _mark(block))
    elif block["type"] == "thinking":
        require(not _mark(block), "thinking.cache_control: Extra inputs are not permitted")
        prompt.add_thought(block["thinking"], block["signature"])
    else:
        prompt.add_text(_text(block), _mark(block))


def _content_block(part: Part) -> Json:
    if part.kind is Kind.THINKING:
        return {"type": "thinking", "thinking": part.text, "signature": signature_of(part.text)}
    if part.kind is Kind.TEXT:
        return {"type": "text", "text": part.text}
    return {"type": "tool_use", "id": part.id, "name": part.name, "input": json_object(part.text) or {}}


def _usage(answer: Answer, more: Json) -> Json:
    cached = answer.cached
    usage = {
        "input_tokens": answer.input_tokens - cached.read_tokens - cached.write_tokens,
        "cache_read_input_tokens": cached.read_tokens,
        "cache_creation_input_tokens": cached.write_tokens,
    }
    return {"usage": usage | more} if answer.reply.usage else {}


def _write_split(cached: CacheUse) -> Json:
    split = {
        "ephemeral_5m_input_tokens": cached.write_tokens - cached.hour_write_tokens,
        "ephemeral_1h_input_tokens": cached.hour_write_tokens,
    }
    return {"cache_creation": split}


def _output_usage(answer: Answer) -> Json:
    details = {"thinking_tokens": answer.reasoning_tokens}
    return {"output_tokens": answer.output_tokens, "output_tokens_details": details}


def _model_info(name: str, model: Model) -> Json:
    return {
        "type": "model",
        "id": name,
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": model.context,
        "max_tokens": model.max_output,
    }
