"""OpenAI's chat completions, as the many providers that copy it really speak it."""

from decimal import Decimal, InvalidOperation
from typing import Any

import orjson

from tallyworks.core.money import MAX_USD, MICROS_PER_USD
from tallyworks.core.names import enum_names
from tallyworks.metering.dialects.prompt import MARK, Prompt, Writing, function, present, schema
from tallyworks.metering.dialects.reading import Json, PendingCall, Reading
from tallyworks.metering.failures import Complaint, read_complaint
from tallyworks.metering.pricing import Ceiling
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import chat_pb2 as chat

ROLES = enum_names(chat.Role.DESCRIPTOR)
TOOL_USES = enum_names(chat.ToolUse.DESCRIPTOR)
ROUTINGS = enum_names(catalog.Routing.DESCRIPTOR)
LIMIT_NAMES = {
    catalog.LIMIT_NAME_MAX_TOKENS: ("max_tokens",),
    catalog.LIMIT_NAME_MAX_COMPLETION_TOKENS: ("max_completion_tokens",),
}
BOTH_NAMES = ("max_tokens", "max_completion_tokens")


class Messages(Writing):
    def add(self, message: chat.Message) -> None:
        role = message.role
        written: Json = {"role": ROLES[role], "content": message.text}
        if role == chat.ROLE_TOOL:
            written["tool_call_id"] = message.call_id
        elif role == chat.ROLE_ASSISTANT:
            calls = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in message.calls
            ]
            if calls:
                written |= {"content": message.text or None, "tool_calls": calls}
            material = self.material(message)
            if isinstance(material, dict):
                written |= material["message"]
                for call, extra in zip(calls, material["calls"], strict=False):
                    call.update(extra)
        elif message.parts:
            written["content"] = [_part(part) for part in message.parts]
        self.items.append(written)

    def body(self, prompt: Prompt) -> Json:
        request, provider, model = prompt.request, prompt.resolution.provider, prompt.resolution.model
        messages = self.noted(prompt)
        if provider.cache_marks and model.name.lstrip("~").startswith("anthropic/"):
            _mark(messages, len(self.items))
        options = request.options
        body = {
            "model": model.name,
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            **dict.fromkeys(LIMIT_NAMES.get(provider.limit_name, BOTH_NAMES), prompt.output_tokens),
            **prompt.sampling(),
            **present(
                stop=list(options.stop),
                reasoning_effort=options.reasoning_effort,
                verbosity=options.verbosity,
            ),
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": function(tool)} for tool in request.tools]
            if options.tool_name:
                body["tool_choice"] = {"type": "function", "function": {"name": options.tool_name}}
            elif options.tool_use:
                body["tool_choice"] = TOOL_USES[options.tool_use]
            if options.HasField("parallel_tool_calls"):
                body["parallel_tool_calls"] = options.parallel_tool_calls
        if options.json.schema:
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema(options.json)}
        elif options.HasField("json"):
            body["response_format"] = {"type": "json_object"}
        if provider.routes:
            body |= present(
                provider=hub_terms(prompt.resolution, prompt.ceiling), session_id=request.scope.session_id
            )
        return body


def json_schema(wanted: chat.JsonFormat) -> Json:
    return {"name": wanted.name or "answer", "schema": schema(wanted.schema), "strict": wanted.strict}


def hub_terms(resolution: catalog.Resolution, ceiling: Ceiling | None) -> Json:
    terms: Json = {}
    if resolution.routing:
        terms["sort"] = ROUTINGS[resolution.routing]
    if ceiling:
        terms["max_price"] = {
            "prompt": ceiling.plain_input_micros / MICROS_PER_USD,
            "completion": ceiling.output_micros / MICROS_PER_USD,
        }
    return terms


def _part(part: chat.Part) -> Json:
    if part.image_url:
        return {"type": "image_url", "image_url": present(url=part.image_url, detail=part.detail)}
    return {"type": "text", "text": part.text}


def _mark(messages: list[Json], end: int) -> None:
    """Marks the end of the instructions and the end of the history, in copies of those messages."""
    fixed = next((at for at in range(end) if messages[at]["role"] != "system"), end)
    for part in (range(fixed), range(fixed, end)):
        if (at := next((at for at in reversed(part) if messages[at]["content"]), None)) is not None:
            content = messages[at]["content"]
            *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
            messages[at] = messages[at] | {"content": [*earlier, last | MARK]}


def usd(value: Any) -> Decimal | None:
    try:
        amount = Decimal(str(value))
    except InvalidOperation:
        return None
    return amount if amount.is_finite() and 0 <= amount <= MAX_USD else None


class Chunks(Reading):
    def __init__(self) -> None:
        super().__init__()
        self._by_id: dict[str, PendingCall] = {}
        self._by_index: dict[int, PendingCall] = {}
        self._native_finish = None
        self._details: list[tuple[Json, list[str]]] = []
        self._returns_thinking = False
        self._extra: Json = {}

    def take(self, event: Json) -> None:
        bill = self.bill
        bill.generation_id = bill.generation_id or event.get("id")
        bill.served_model = event.get("model") or bill.served_model
        bill.host = event.get("provider") or bill.host
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self.take_usage(usage)
        if event.get("error"):
            self.complaint = read_complaint(event)
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if delta := choice.get("delta") or choice.get("message"):
            self._take_delta(delta)
        if finish := choice.get("finish_reason"):
            self.finish = finish
            self._native_finish = choice.get("native_finish_reason") or self._native_finish
            if finish == "error" and not self.complaint:
                self.complaint = read_complaint(choice) if choice.get("error") else Complaint(502, "")

    def take_usage(self, usage: Json) -> None:
        bill = self.bill
        inputs = usage.get("prompt_tokens_details") or {}
        bill.count(
            cached_tokens=usage.get("prompt_cache_hit_tokens"), reasoning_tokens=usage.get("reasoning_tokens")
        )
        bill.count(
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
            cached_tokens=inputs.get("cached_tokens"),
            cache_write_tokens=inputs.get("cache_write_tokens"),
            reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        )
        # Gemini and xAI count reasoning in the total alone.
        if type(total := usage.get("total_tokens")) is int and bill.counts.get("input_tokens"):
            rest = total - bill.counts["input_tokens"]
            bill.count(output_tokens=max(rest, bill.counts.get("output_tokens", rest)))
        bill.charged_usd = usd(usage.get("cost"))
        if bill.charged_usd is not None and usage.get("is_byok"):
            upstream = usd((usage.get("cost_details") or {}).get("upstream_inference_cost"))
            bill.fee_only = upstream is None
            bill.charged_usd += upstream or 0

    def _take_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if type(content) is list:
            for part in content:
                self.add(self.text, part.get("text"))
                for thought in part.get("thinking") or ():
                    self.add(self.thinking, thought.get("text"))
        else:
            self.add(self.text, content)
        if content and len(delta) == 1:
            return
        self._returns_thinking |= delta.get("reasoning_content") is not None
        self.add(self.thinking, delta.get("reasoning_content") or delta.get("reasoning"))
        self.add(self.refusal, delta.get("refusal"))
        self._extra |= present(extra_content=delta.get("extra_content"))
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        for call in delta.get("tool_calls") or ():
            self._take_call(call)

    def _take_detail(self, detail: Json) -> None:
        """Text and summaries come in fragments that share an index. A signature ends one."""
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        last, pieces = self._details[-1] if self._details else ({}, [])
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if field and same and not last.get("signature"):
            last |= present(**detail)
        else:
            pieces = []
            self._details.append((detail, pieces))
        if field:
            pieces.append(detail.get(field) or "")

    def _take_call(self, delta: Json) -> None:
        call_id, index, given = delta.get("id"), delta.get("index"), delta.get("function") or {}
        name, arguments = given.get("name"), given.get("arguments")
        if call_id:
            call = self._by_id.get(call_id)
            # Some servers give every call the same id.
            if call and name and index is not None and self._by_index and index not in self._by_index:
                call, call_id = None, None
            elif call and index in self._by_index and not self._by_index[index].id:
                call = self._by_index[index]
        elif index is not None:
            call = self._by_index.get(index)
        else:
            call = None if name else next(reversed(self.calls), None)
        if call is None and not (name or call_id or arguments):
            call = next(reversed(self.calls), None)
        if call is None:
            call = self.open_call(call_id, name)
            if call_id:
                self._by_id[call_id] = call
        if index is not None:
            self._by_index.setdefault(index, call)
            if call_id or name:
                self._by_index[index] = call
        call.name = call.name or name or ""
        call.extra |= present(extra_content=delta.get("extra_content"))
        self.add(call.arguments, orjson.dumps(arguments).decode() if type(arguments) is dict else arguments)

    @property
    def cut_off(self) -> bool:
        return self.finish == "length" or self._native_finish in ("length", "max_tokens", "MAX_TOKENS")

    def material(self) -> Json | None:
        details = [
            detail | {"summary" if "summary" in detail else "text": "".join(pieces)} if pieces else detail
            for detail, pieces in self._details
        ]
        message = self._extra | present(reasoning_details=details)
        if self._returns_thinking and not details:
            message["reasoning_content"] = "".join(self.thinking)
        calls = [call.extra for call in self.calls]
        return {"message": message, "calls": calls} if message or any(calls) else None
