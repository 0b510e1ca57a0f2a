"""The official OpenAI client, unchanged, against a running installation."""

import openai
import pytest

from tallyworks.core.money import format_usd
from tallyworks.scripted import Call, Reply, ScriptedProvider

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def forecaster(request):
    if request.last_result:
        return Reply(f"It is {request.last_result}.")
    return Reply(calls=[Call("weather", {"city": "Porto"})], thinking="I need the weather.")


@pytest.mark.parametrize("dialect", ["openai", "anthropic"])
def test_a_tool_conversation_runs_under_the_projects_budget(tallyworks, dialect):
    name = f"v1-{dialect}"
    with ScriptedProvider(forecaster) as provider:
        model = tallyworks.add_provider(name, provider, dialect)
        tallyworks.run("project", "create", name, "--budget", "0.05")
        token = tallyworks.json("token", "create", "--project", name)["token"]
        client = openai.OpenAI(base_url=f"{tallyworks.url}/v1", api_key=token)
        assert model in [each.id for each in client.models.list()]

        messages = [{"role": "user", "content": "How is Porto?"}]
        asked = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
        (call,) = asked.tool_calls
        assert call.function.arguments == '{"city":"Porto"}'
        messages += [asked, {"role": "tool", "tool_call_id": call.id, "content": "sunny"}]
        stream = client.chat.completions.create(model=model, messages=messages, tools=TOOLS, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "It is sunny."

        with pytest.raises(openai.APIStatusError) as refused:
            client.chat.completions.create(model=model, messages=[{"role": "user", "content": "x" * 100_000}])
        assert refused.value.status_code == 402
        assert len(provider.bill) == 2
        assert tallyworks.json("spend", "--project", name)["total_usd"] == format_usd(provider.total_micros)
