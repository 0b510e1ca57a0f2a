"""A provider, and the four official SDKs behind one small interface."""

import json
from dataclasses import dataclass

import anthropic
import ollama
import openai
import pytest

from tallyworks.scripted import Model, Reply, ScriptedProvider

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
FUNCTION = {"name": "terminal", "description": "Runs a command.", "parameters": SCHEMA}


@dataclass
class Seen:
    """An answer as an SDK read it. `turn` is what goes back to the provider as history."""

    text: str
    calls: list[tuple[str, str]]
    cut_off: bool
    tokens: tuple[int, int]
    turn: list[dict]
    call_ids: list[str]


class OpenAIClient:
    def __init__(self, provider):
        self.sdk = openai.OpenAI(base_url=provider.url("openai"), api_key=provider.key, max_retries=0)

    def ask(self, history, stream=False, model="scripted", limit=100):
        request = {
            "model": model,
            "messages": [{"role": "system", "content": "Be brief."}, *history],
            "tools": [{"type": "function", "function": FUNCTION}],
            "max_completion_tokens": limit,
        }
        if stream:
            with self.sdk.chat.completions.stream(
                **request, stream_options={"include_usage": True}
            ) as events:
                completion = events.until_done().current_completion_snapshot
        else:
            completion = self.sdk.chat.completions.create(**request)
        [choice] = completion.choices
        calls = choice.message.tool_calls or []
        return Seen(
            choice.message.content or "",
            [(call.function.name, call.function.arguments) for call in calls],
            choice.finish_reason == "length",
            (completion.usage.prompt_tokens, completion.usage.completion_tokens),
            [choice.message.model_dump(exclude_none=True)],
            [call.id for call in calls],
        )

    def result(self, call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class ResponsesClient(OpenAIClient):
    def ask(self, history, stream=False, model="scripted", limit=100):
        request = {
            "model": model,
            "instructions": "Be brief.",
            "input": history,
            "tools": [{"type": "function", **FUNCTION, "strict": False}],
            "max_output_tokens": limit,
        }
        if stream:
            with self.sdk.responses.stream(**request) as events:
                *_, last = events
            response = last.response
        else:
            response = self.sdk.responses.create(**request)
        calls = [item for item in response.output if item.type == "function_call"]
        return Seen(
            response.output_text,
            [(call.name, call.arguments) for call in calls],
            response.status == "incomplete",
            (response.usage.input_tokens, response.usage.output_tokens),
            [item.model_dump(exclude_none=True) for item in response.output],
            [call.call_id for call in calls],
        )

    def result(self, call_id, text):
        return {"type": "function_call_output", "call_id": call_id, "output": text}


class AnthropicClient:
    def __init__(self, provider):
        url = provider.url("anthropic")
        self.sdk = anthropic.Anthropic(base_url=url, api_key=provider.key, max_retries=0, timeout=10)

    def ask(self, history, stream=False, model="scripted", limit=100):
        request = {
            "model": model,
            "system": "Be brief.",
            "messages": history,
            "tools": [{"name": "terminal", "input_schema": SCHEMA}],
            "max_tokens": limit,
        }
        if stream:
            with self.sdk.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = self.sdk.messages.create(**request)
        calls = [block for block in message.content if block.type == "tool_use"]
        blocks = [block.model_dump(exclude_none=True) for block in message.content]
        return Seen(
            "".join(block.text for block in message.content if block.type == "text"),
            [(call.name, json.dumps(call.input, separators=(",", ":"))) for call in calls],
            message.stop_reason == "max_tokens",
            (message.usage.input_tokens, message.usage.output_tokens),
            [{"role": "assistant", "content": blocks}],
            [call.id for call in calls],
        )

    def result(self, call_id, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}


class OllamaClient:
    def __init__(self, provider):
        self.sdk = ollama.Client(provider.url("ollama"), headers={"Authorization": f"Bearer {provider.key}"})

    def ask(self, history, stream=False, model="scripted", limit=100):
        lines = self.sdk.chat(
            model,
            [{"role": "system", "content": "Be brief."}, *history],
            tools=[{"type": "function", "function": FUNCTION}],
            options={"num_predict": limit},
            stream=stream,
        )
        lines = list(lines) if stream else [lines]
        text = "".join(line.message.content for line in lines)
        calls = [call for line in lines for call in line.message.tool_calls or []]
        return Seen(
            text,
            [
                (call.function.name, json.dumps(call.function.arguments, separators=(",", ":")))
                for call in calls
            ],
            lines[-1].done_reason == "length",
            (lines[-1].prompt_eval_count, lines[-1].eval_count),
            [{"role": "assistant", "content": text, "tool_calls": calls}],
            [call.function.name for call in calls],
        )

    def result(self, call_id, text):
        return {"role": "tool", "tool_name": call_id, "content": text}


CLIENTS = {
    "openai": OpenAIClient,
    "responses": ResponsesClient,
    "anthropic": AnthropicClient,
    "ollama": OllamaClient,
}


@pytest.fixture
def provider():
    models = {"scripted": Model(cache_read="0.3", cache_write="3.75"), "small": Model(context=100)}
    with ScriptedProvider(lambda request: Reply("Hello."), models) as provider:
        yield provider


@pytest.fixture(params=list(CLIENTS))
def dialect(request):
    return request.param


@pytest.fixture
def client(provider, dialect):
    client = CLIENTS[dialect](provider)
    with client.sdk:
        yield client
