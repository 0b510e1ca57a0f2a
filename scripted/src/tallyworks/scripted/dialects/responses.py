"""OpenAI Responses, stateless: each request carries its whole conversation."""

import time
from collections.abc import Iterator, Mapping
from typing import ClassVar

from tallyworks.scripted.answer import Answer, Kind, Part
from tallyworks.scripted.dialects.base import Frame, named_event
from tallyworks.scripted.dialects.openai import OpenAI, input_details, texts_of
from tallyworks.scripted.prompt import Prompt
from tallyworks.scripted.rules import Rule, require, signature_of
from tallyworks.scripted.script import Fault, Json

MIN_OUTPUT_TOKENS = 16


class Responses(OpenAI):
    name = "responses"
    chat_path = "/responses"
    refusals: ClassVar[Mapping[Rule, Fault]] = {
        **OpenAI.refusals,
        Rule.CALL_WITHOUT_RESULT: Fault(400, "No tool output found for function call {ids}."),
        Rule.RESULT_WITHOUT_CALL: Fault(400, "No tool call found for function call output {ids}."),
        Rule.PROMPT_TOO_LONG: Fault(
            400, "Your input exceeds the context window of this model.", code="context_length_exceeded"
        ),
    }

    def read(self, body: Json, headers: Mapping[str, str]) -> Prompt:
        limit = body.get("max_output_tokens")
        require(limit is None or limit >= MIN_OUTPUT_TOKENS, "'max_output_tokens' must be at least 16.")
        require(not body.get("previous_response_id"), "Previous response not found.")
        prompt = Prompt(limit)
        for tool in body.get("tools") or ():
            prompt.add_tool(tool)
        if body.get("instructions"):
            prompt.add_system(body["instructions"])
        items = body["input"]
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            _read_item(prompt, item)
        return prompt

    def whole(self, answer: Answer) -> Json:
        response = _in_progress(answer) | {
            "status": "incomplete" if answer.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
            "output": [_item(answer, index, part) for index, part in enumerate(answer.parts)],
        }
        if answer.reply.usage:
            response["usage"] = {
                "input_tokens": answer.input_tokens,
                "input_tokens_details": input_details(answer.cached),
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": answer.input_tokens + answer.output_tokens,
            }
        return response

    def stream(self, answer: Answer) -> Iterator[Frame]:
        response = self.whole(answer)
        opening = {"response": _in_progress(answer)}
        events: list[tuple[str, Json]] = [("created", opening), ("in_progress", opening)]
        for index, (part, item) in enumerate(zip(answer.parts, response["output"], strict=True)):
            for name, fields in _item_events(part, item, answer.pieces(part)):
                events.append((name, {"output_index": index, **fields}))
        events.append((response["status"], {"response": response}))
        for number, (name, fields) in enumerate(events):
            yield named_event(f"response.{name}", fields.get("delta", ""), sequence_number=number, **fields)

    def error_frame(self, fault: Fault, position: int) -> Frame:
        error = self.error(fault)["error"]
        code = error["code"] or error["type"]
        return named_event("error", code=code, message=fault.message, param=None, sequence_number=position)


def _read_item(prompt: Prompt, item: Json) -> None:
    match item.get("type", "message"):
        case "function_call":
            prompt.resume("assistant")
            prompt.add_call(item["call_id"], item["name"], item["arguments"])
        case "function_call_output":
            prompt.add_result(item["call_id"], "\n\n".join(texts_of(item["output"])))
        case "reasoning":
            require("summary" in item, "Missing required parameter: 'summary'.")
            prompt.resume("assistant")
            prompt.add_thought(None, item.get("encrypted_content") or "")
        case "message" if item["role"] in ("system", "developer"):
            prompt.add_system("\n\n".join(texts_of(item["content"])))
        case "message":
            if item["role"] == "assistant":
                prompt.resume("assistant")
            else:
                prompt.begin(item["role"])
            for text in texts_of(item["content"]):
                prompt.add_text(text)
        case other:
            raise ValueError(f"unexpected item type {other!r}")


def _in_progress(answer: Answer) -> Json:
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": answer.request.model,
        "status": "in_progress",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": answer.request.body.get("tools") or [],
        "usage": None,
    }


def _item(answer: Answer, index: int, part: Part) -> Json:
    suffix = f"{answer.id}{index}"
    status = "incomplete" if answer.cut_off and index == len(answer.parts) - 1 else "completed"
    if part.kind is Kind.THINKING:
        summary = [{"type": "summary_text", "text": part.text}] if part.text else []
        encrypted = signature_of(part.text)
        return {"type": "reasoning", "id": f"rs_{suffix}", "summary": summary, "encrypted_content": encrypted}
    if part.kind is Kind.TEXT:
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{suffix}", "status": status}
        return {**message, "role": "assistant", "content": content}
    call = {"type": "function_call", "id": f"fc_{suffix}", "status": status}
    return {**call, "call_id": part.id, "name": part.name, "arguments": part.text}


def _item_events(part: Part, item: Json, pieces: list[str]) -> Iterator[tuple[str, Json]]:
    place = {"item_id": item["id"]}
    if part.kind is Kind.CALL:
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield from (("function_call_arguments.delta", {**place, "delta": piece}) for piece in pieces)
        yield "function_call_arguments.done", {**place, "arguments": part.text}
    elif part.kind is Kind.TEXT:
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        place |= {"content_index": 0, "logprobs": []}
        yield from _text_events("content_part", "output_text", place, item["content"][0], pieces)
    else:
        yield "output_item.added", {"item": item | {"summary": [], "encrypted_content": None}}
        place |= {"summary_index": 0}
        for summary in item["summary"]:
            yield from _text_events(
                "reasoning_summary_part", "reasoning_summary_text", place, summary, pieces
            )
    yield "output_item.done", {"item": item}


def _text_events(
    part_event: str, text_event: str, place: Json, part: Json, pieces: list[str]
) -> Iterator[tuple[str, Json]]:
    yield f"{part_event}.added", {**place, "part": part | {"text": ""}}
    yield from ((f"{text_event}.delta", {**place, "delta": piece}) for piece in pieces)
    yield f"{text_event}.done", {**place, "text": part["text"]}
    yield f"{part_event}.done", {**place, "part": part}
