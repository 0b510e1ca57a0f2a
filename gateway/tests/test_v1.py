import asyncio
import io

import openai
import pydantic
import pytest

from support.metering import DIALECTS, Project, eventually
from tallyworks.core.names import new_id
from tallyworks.scripted import Call, Fault, Model, Reply, ScriptedProvider
from tallyworks.v1 import accounts_pb2 as accounts
from tallyworks.v1.catalog_pb2 import Abilities
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, ERROR_CODE_CANCELLED, Actor, Scope

CREATE = "mutation($name: String!) { createProject(name: $name) { id } }"
TOKEN = "mutation($id: ID) { createToken(projectId: $id) { token } }"
HELLO = {"model": "acme/scripted", "messages": [{"role": "user", "content": "Hello"}]}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
PIXEL = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture
async def provider():
    async with ScriptedProvider(lambda _: Reply("Hello to you.")) as provider:
        yield provider


@pytest.fixture
def dialect():
    return "openai"


@pytest.fixture
async def project(stack, gateway, provider, dialect):
    owner = await gateway.person()
    scope = Scope(
        workspace_id=owner.workspace_id,
        payer_id=owner.account_id,
        actor=Actor(kind=ACTOR_KIND_USER, id=owner.account_id),
        project_id=(await owner.ask(CREATE, name=new_id()))["id"],
    )
    project = await Project(stack, scope, provider).open(dialect)
    project.owner = owner
    return project


async def client_of(gateway, project, role):
    person = await gateway.person(role, beside=project.owner)
    token = (await person.ask(TOKEN, id=project.scope.project_id))["token"]
    client = openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key=token, max_retries=0)
    client.account_id = person.account_id
    return client


@pytest.fixture
async def client(gateway, project):
    async with await client_of(gateway, project, accounts.MEMBER_ROLE_DEVELOPER) as client:
        yield client


async def refusal(client, **changes):
    with pytest.raises(openai.APIStatusError) as caught:
        await client.post("/chat/completions", body=HELLO | changes, cast_to=object)
    return caught.value


async def test_a_call_is_made_as_the_tokens_holder_on_the_owners_key(client, project, provider):
    answer = await client.chat.completions.create(**HELLO, n=1, user="someone", service_tier="auto")
    (row,) = await project.settled()
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == ("Hello to you.", "stop")
    assert (answer.usage.prompt_tokens, answer.model) == (row.input_tokens, "acme/scripted")
    assert (row.actor_id, row.key_owner_id) == (client.account_id, project.owner.account_id)
    assert "cost" not in answer.to_json()
    assert await project.sql("SELECT key FROM memos WHERE project_id = :project") == []


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_streamed_tool_turn_goes_back_and_forth(client, project, provider):
    replies = [Reply("Adding.", [Call("add", {"a": 1}), Call("add")], thinking="Hm.", chunk_delay_s=0.002)]
    provider.script = lambda _: replies.pop() if replies else Reply("Two.")
    async with client.chat.completions.stream(
        **HELLO, tools=TOOLS, stream_options={"include_usage": True}
    ) as s:
        first = await s.get_final_completion()
    message = first.choices[0].message
    assert (message.content, first.choices[0].finish_reason) == ("Adding.", "tool_calls")
    assert [each.function.arguments for each in message.tool_calls] == ['{"a":1}', "{}"]
    assert first.usage.completion_tokens == provider.bill[0].output_tokens

    results = [{"role": "tool", "tool_call_id": each.id, "content": "1"} for each in message.tool_calls]
    history = [*HELLO["messages"], message.to_dict(), *results]
    second = await client.chat.completions.create(model="acme/scripted", messages=history, tools=TOOLS)
    assert second.choices[0].message.content == "Two."
    assert sum(row.cost_micros for row in await project.settled()) == provider.total_micros


@pytest.mark.parametrize("dialect", ["openai", "responses", "anthropic"])
async def test_a_tool_call_is_streamed_while_the_model_writes_it(client, provider):
    provider.script = lambda _: Reply(calls=[Call("add", {"a": "1" * 900})], chunks=900, chunk_delay_s=0.02)
    pieces = []
    async with await client.chat.completions.create(**HELLO, tools=TOOLS, stream=True) as stream:
        while len(pieces) < 3:
            pieces += (await anext(stream)).choices[0].delta.tool_calls or ()
        assert provider.bill == []
    named = [(piece.index, bool(piece.id), piece.function.name) for piece in pieces]
    assert named == [(0, True, "add"), (0, False, None), (0, False, None)]
    assert ('{"a":"' + "1" * 900).startswith("".join(piece.function.arguments for piece in pieces))


class Sum(pydantic.BaseModel):
    total: int


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("openai", ["'image_url': {'url': 'data:", "'response_format': {'type': 'json_schema'", "'seed': 7"]),
        ("responses", ["'type': 'input_image'", "'text': {'format': {'type': 'json_schema'"]),
        ("anthropic", ["'media_type': 'image/png'", "'output_config': {'format': {'type': 'json_schema'"]),
        ("ollama", ["'images': ['iVBORw0KGgo=']", "'format': {'properties'", "'seed': 7"]),
    ],
)
async def test_images_sampling_and_a_format_reach_the_provider(client, provider, expected):
    provider.script = lambda _: Reply('{"total": 3}')
    content = [{"type": "text", "text": "Count."}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    answer = await client.chat.completions.parse(
        model="acme/scripted",
        messages=[{"role": "developer", "content": "Be exact."}, {"role": "user", "content": content}],
        response_format=Sum,
        temperature=0,
        seed=7,
        max_completion_tokens=99,
    )
    (request,) = provider.requests
    assert answer.choices[0].message.parsed == Sum(total=3)
    assert (request.system, request.max_output) == ("Be exact.", 99)
    assert [part for part in [*expected, "'temperature': 0"] if part not in str(request.body)] == []


@pytest.mark.parametrize(
    ("changes", "status", "code", "words"),
    [
        ({"n": 2}, 400, "not_supported", "'n'"),
        ({"service_tier": "priority"}, 400, "not_supported", "service_tier"),
        ({"web_search_options": {}}, 400, "not_supported", "web_search_options"),
        ({"provider": {"max_price": {"prompt": 99}}}, 400, "not_supported", "provider"),
        ({"tools": [{"type": "web_search"}]}, 400, "invalid", "tools.0"),
        ({"messages": []}, 400, "invalid", "messages"),
        (
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
            400,
            "invalid",
            "content.0.type",
        ),
        ({"messages": [{"role": "tool", "content": "1"}]}, 400, "invalid", "tool_call_id"),
        ({"max_tokens": -1}, 400, "invalid", "max_tokens"),
        ({"model": "acme/nothing"}, 404, "model_not_found", "acme/nothing"),
        ({"model": "gpt-4o", "stream": True}, 404, "model_not_found", "gpt-4o"),
        ({"messages": [{"role": "user", "content": "x" * 2**24}]}, 413, "too_large", "16 MiB"),
    ],
)
async def test_a_bad_request_is_refused_before_any_hold(
    client, project, provider, changes, status, code, words
):
    error = await refusal(client, **changes)
    assert (error.status_code, error.code) == (status, code)
    assert words in error.body["message"]
    assert await project.settled() == provider.requests == []


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"model": "\xff"}', b'{"x":' + b"[" * 9999])
async def test_a_body_that_is_not_a_json_object_is_refused(gateway, client, body):
    headers = gateway.caller(client.api_key).headers
    async with gateway.http.post("/v1/chat/completions", data=io.BytesIO(body), headers=headers) as response:
        assert (response.status, (await response.json())["error"]["code"]) == (400, "invalid")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_budget_refusal_is_a_402_without_amounts(client, project, stream):
    await project.set_budget("0.000123")
    error = await refusal(client, stream=stream)
    assert (error.status_code, error.code) == (402, "budget")
    assert not any(map(str.isdigit, error.body["message"]))


async def test_an_answer_that_the_budget_cut_off_is_delivered(client, project, provider):
    provider.script = lambda _: Reply("word " * 2000)
    await project.set_budget("0.01")
    choice = (await client.chat.completions.create(**HELLO)).choices[0]
    assert (choice.finish_reason, choice.message.content[:4]) == ("length", "word")
    assert (await refusal(client)).status_code == 402


async def test_a_long_rate_limit_is_passed_on(client, provider):
    provider.script = lambda _: Fault(429, "Limit reached for org-Ab12Cd34Ef.", retry_after=200)
    error = await refusal(client)
    assert (error.status_code, error.response.headers["retry-after"]) == (429, "200")
    assert "Ab12" not in error.body["message"]


async def test_a_failure_after_the_first_chunk_ends_the_stream_with_an_error(client, provider):
    provider.script = lambda _: Reply("x" * 80, chunks=8, chunk_delay_s=0.02, break_after=4)
    stream = await client.chat.completions.create(**HELLO, stream=True)
    with pytest.raises(openai.APIError, match="broke off"):
        _ = [chunk async for chunk in stream]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_cancels_its_call(client, project, provider, stream):
    provider.script = lambda _: Reply("word " * 900, chunks=900, chunk_delay_s=0.05)

    async def read():
        async with await client.chat.completions.create(**HELLO, stream=stream) as chunks:
            _ = [chunk async for chunk in chunks]

    reading = asyncio.create_task(read())
    await eventually(lambda: provider.requests)
    await asyncio.sleep(0.2)
    reading.cancel()
    (row,) = await eventually(project.rows)
    assert (row.estimated, row.error) == (True, ERROR_CODE_CANCELLED)
    assert 0 < row.cost_micros < row.held_micros


async def test_it_needs_a_developers_token_for_a_project(gateway, project, client):
    async with await client_of(gateway, project, accounts.MEMBER_ROLE_VIEWER) as viewer:
        assert (await refusal(viewer)).status_code == 403
    assert (await refusal(client.with_options(api_key="a guess"))).code == "invalid_api_key"
    assert "token create" in (await refusal(client.with_options(api_key=project.owner.token))).body["message"]


async def test_models_lists_what_is_switched_on(client):
    assert [model.id async for model in client.models.list()] == ["acme/scripted"]
    assert (await client.models.retrieve("acme/scripted")).owned_by == "acme"
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        await client.responses.create(model="acme/scripted", input="Hello")


async def test_embeddings_come_in_both_encodings(client, project, provider):
    provider.models["vectors"] = Model(input="2")
    await project.add_model("2/0", "vectors", abilities=Abilities(embedding=True))
    packed = await client.embeddings.create(model="acme/vectors", input=["one", "two"])
    plain = await client.embeddings.create(model="acme/vectors", input="two", encoding_format="float")
    assert packed.data[0].embedding != packed.data[1].embedding == plain.data[0].embedding
    assert sum(row.cost_micros for row in await project.settled()) == provider.total_micros > 0
