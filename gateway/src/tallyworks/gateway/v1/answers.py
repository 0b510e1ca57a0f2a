"""Answers and errors in OpenAI's shapes. None holds an amount of money."""

import time
from typing import Any

import orjson
from starlette.responses import Response

from tallyworks.core.errors import Refusal
from tallyworks.core.names import enum_names
from tallyworks.gateway import routes
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.chat_pb2 import ToolCall
from tallyworks.v1.metering_pb2 import CompleteResponse, Completion, ToolCallPiece, Usage

Json = dict[str, Any]

CODES = enum_names(common.ErrorCode.DESCRIPTOR) | {
    # Clients act on OpenAI's names for these.
    common.ERROR_CODE_UNAUTHENTICATED: "invalid_api_key",
    common.ERROR_CODE_UNKNOWN_MODEL: "model_not_found",
    common.ERROR_CODE_CONTEXT_TOO_LONG: "context_length_exceeded",
    common.ERROR_CODE_RATE_LIMITED: "rate_limit_exceeded",
}
STATUS = routes.STATUS | {
    common.ERROR_CODE_BUDGET: 402,
    common.ERROR_CODE_UNKNOWN_MODEL: 404,
    common.ERROR_CODE_MODEL_NOT_ACTIVE: 404,
    common.ERROR_CODE_MODEL_UNAVAILABLE: 404,
    common.ERROR_CODE_TOO_LARGE: 413,
    # The workspace's account at the provider is at fault, not the client's token or request.
    common.ERROR_CODE_NO_KEY: 424,
    common.ERROR_CODE_KEY_REJECTED: 424,
    common.ERROR_CODE_PROVIDER_CREDIT: 424,
}
TYPES = {
    401: "authentication_error",
    402: "insufficient_quota",
    403: "permission_error",
    429: "rate_limit_error",
}


def json_response(body: Json, status: int = 200) -> Response:
    return Response(orjson.dumps(body), status, media_type="application/json")


def error_body(refusal: Refusal) -> Json:
    status = STATUS.get(refusal.code, 400)
    kind = TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": refusal.message, "type": kind, "param": None, "code": CODES[refusal.code]}}


def refuse(refusal: Refusal, retry_after_s: int = 0) -> Response:
    response = json_response(error_body(refusal), STATUS.get(refusal.code, 400))
    if retry_after_s:
        response.headers["Retry-After"] = str(retry_after_s)
    return response


def event(body: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(body)


def finish_reason(completion: Completion) -> str:
    if completion.cut_off:
        return "length"
    if completion.message.calls:
        return "tool_calls"
    return "content_filter" if completion.filtered else "stop"


def _usage(usage: Usage) -> Json:
    said = {field.name: count for field, count in usage.ListFields()}
    written: Json = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    if cache := {name: said[name] for name in ("cached_tokens", "cache_write_tokens") if name in said}:
        written["prompt_tokens_details"] = cache
    if "reasoning_tokens" in said:
        written["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return written


def _call(call: ToolCall | ToolCallPiece) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


class Answer:
    """Writes one call's answer, whole or as a stream."""

    def __init__(self, call_id: str, model: str, *, with_usage: bool) -> None:
        self._head = {"id": f"chatcmpl-{call_id}", "created": int(time.time()), "model": model}
        self._with_usage = with_usage

    def whole(self, completion: Completion) -> Json:
        text, calls = completion.message.text, [_call(call) for call in completion.message.calls]
        message: Json = {
            "role": "assistant",
            "content": None if text == completion.refusal and (text or calls) else text,
            "refusal": completion.refusal or None,
        }
        if calls:
            message["tool_calls"] = calls
        if completion.thinking:
            message["reasoning_content"] = completion.thinking
        choice = {
            "index": 0,
            "message": message,
            "logprobs": None,
            "finish_reason": finish_reason(completion),
        }
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _usage(completion.usage),
        }

    def opening(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def progress(self, frame: CompleteResponse) -> bytes:
        deltas: list[Json] = [{"reasoning_content": frame.thinking}] if frame.thinking else []
        if frame.text:
            deltas.append({"content": frame.text})
        for piece in frame.calls:
            call = _call(piece) if piece.id else {"function": {"arguments": piece.arguments}}
            deltas.append({"tool_calls": [{"index": piece.index, **call}]})
        return b"".join(map(self._chunk, deltas))

    def ending(self, completion: Completion) -> bytes:
        if not completion.HasField("message"):
            return event(error_body(Refusal.of(completion.error)))
        events = [self._chunk({"refusal": completion.refusal})] if completion.refusal else []
        events.append(self._chunk({}, finish_reason(completion)))
        if self._with_usage:
            events.append(self._event(choices=[], usage=_usage(completion.usage)))
        return b"".join([*events, b"data: [DONE]\n\n"])

    def _chunk(self, delta: Json, finish: str | None = None) -> bytes:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _event(self, **fields: Any) -> bytes:
        return event({**self._head, "object": "chat.completion.chunk", **fields})
