"""What every dialect must do, against a provider that refuses what real ones refuse."""

import asyncio
import itertools

import orjson
import pytest

from support.metering import DIALECTS, TERMINAL, eventually, result, system, user
from tallyworks.scripted import Call, Fault, Model, Raw, Reply, call
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb


@pytest.fixture(params=DIALECTS)
async def project(project, request):
    project.dialect = request.param
    return await project.open(request.param)


def in_turn(*outcomes):
    waiting = iter(outcomes)
    return lambda _: next(waiting)


async def test_text_is_streamed_and_the_ledger_equals_the_bill(project, provider):
    provider.script = lambda _: Reply("Olá, 世界! A longer answer.", chunks=5, chunk_delay_s=0.02)
    project.scope.session_id, project.scope.ticket_id, project.scope.area = "s1", "t1", "dev"
    request = project.request(system("Be brief."), user("Hello"), stream=True)
    frames = [frame async for frame in project.metering.Complete(request)]

    completion = frames[-1].completion
    assert "".join(frame.text for frame in frames) == completion.message.text == "Olá, 世界! A longer answer."
    assert len(frames) > 1
    assert (completion.model, completion.cut_off) == ("acme/scripted", False)
    assert provider.requests[0].max_output == 8192
    (row,), (charge,) = await project.settled(), provider.bill
    assert (row.input_tokens, row.output_tokens) == (charge.input_tokens, charge.output_tokens)
    assert (row.cost_micros, row.cost_source) == (charge.cost_micros, pb.COST_SOURCE_CATALOG)
    assert (row.session_id, row.ticket_id, row.area, row.provider) == ("s1", "t1", "dev", "acme")
    assert row.actor_id == row.key_owner_id == project.scope.payer_id
    assert (row.served_model, row.rates.output_micros) == ("scripted", 15_000_000)
    assert row.latency_ms > 0
    assert not any((row.estimated, row.over_hold, row.HasField("host"), row.HasField("error")))


async def test_calls_and_their_reasoning_go_back_with_a_note_after_the_results(project, provider):
    calls = [Call("terminal", {"command": "ls"}), Call("terminal")]
    provider.script = in_turn(Reply("Looking.", calls, thinking="Let me see."), Reply("Done."))
    first = (await project.complete(tools=[TERMINAL])).message
    assert [orjson.loads(each.arguments) for each in first.calls] == [{"command": "ls"}, {}]

    results = [result(each.id, "ok") for each in first.calls]
    second = await project.complete(user("Hello"), first, *results, tools=[TERMINAL], note="Two steps left.")
    assert second.message.text == "Done."
    assert provider.requests[1].messages[-1].text == "Two steps left."
    assert sum(row.cost_micros for row in await project.settled()) == provider.total_micros


async def test_reasoning_is_kept_for_an_outside_client_that_drops_it(project, provider):
    provider.script = in_turn(
        Reply(calls=[Call("terminal", {"a": 1, "b": 2})], thinking="Hm."), Reply("Done.")
    )
    first = (await project.complete(tools=[TERMINAL], outside=True)).message
    first.ClearField("reasoning")
    first.calls[0].arguments = '{"b": 2, "a": 1}'
    history = (user("Hello"), first, result(first.calls[0].id, "ok"))
    assert (await project.complete(*history, tools=[TERMINAL], outside=True)).message.text == "Done."


async def test_reasoning_never_goes_to_another_model(project, provider):
    provider.script = in_turn(Reply(calls=[Call("terminal")], thinking="A secret plan."), Reply("Done."))
    provider.models["other"] = Model()
    await project.add_model("3/15", "other")
    first = (await project.complete(tools=[TERMINAL])).message
    history = (user("Hello"), first, result(first.calls[0].id, "ok"))
    assert (await project.complete(*history, tools=[TERMINAL], model="acme/other")).message.text == "Done."
    assert "secret plan" not in str(provider.requests[1].body)


async def test_an_untidy_history_is_still_valid(project, provider):
    def turn(name, arguments):
        made = chat.ToolCall(id="functions.terminal:0", name=name, arguments=arguments)
        return chat.Message(role=chat.ROLE_ASSISTANT, text="\n", calls=[made])

    completion = await project.complete(
        user("Hello"),
        chat.Message(role=chat.ROLE_ASSISTANT),
        user(" "),
        turn("terminal", '{"command": "l'),
        result("functions.terminal:0", "a\0b"),
        turn("no such tool!", "[1]"),
        result("functions.terminal:0", ""),
        tools=[TERMINAL],
        note="Go on.",
    )
    assert (completion.message.text, provider.refusals) == ("Hello to you.", [])
    sent = provider.requests[0].messages
    assert [each.arguments for message in sent for each in message.calls] == [{}, {}]
    assert all(message.calls or (message.text.strip() and "\0" not in message.text) for message in sent)


async def test_an_answer_that_meets_its_limit_is_cut_off(project, provider):
    provider.script = lambda _: Reply("word " * 500)
    completion = await project.complete(max_output_tokens=20)
    assert (completion.cut_off, completion.HasField("error")) == (True, False)
    assert completion.usage.output_tokens == 20


async def test_counts_that_were_not_sent_are_estimated_with_tools_and_arguments(project, provider):
    provider.script = lambda _: Reply(calls=[Call("terminal", {"command": "x" * 900})], usage=False)
    await project.complete(tools=[chat.Tool(name="terminal", description="y" * 3000)])
    (row,), (charge,) = await project.settled(), provider.bill
    assert row.estimated
    assert charge.input_tokens <= row.input_tokens <= 2 * charge.input_tokens
    assert charge.output_tokens <= row.output_tokens <= 2 * charge.output_tokens


@pytest.mark.parametrize(
    ("fault", "code", "tries"),
    [
        (Fault(400, "No."), common.ERROR_CODE_BAD_REQUEST, 1),
        (Fault(402, "Pay $5."), common.ERROR_CODE_PROVIDER_CREDIT, 1),
        (Fault(503, "Busy."), common.ERROR_CODE_UNAVAILABLE, 4),
        (Fault(429, "Slow down.", retry_after=1000), common.ERROR_CODE_RATE_LIMITED, 1),
    ],
)
async def test_an_error_status_costs_nothing_and_names_the_model(project, provider, fault, code, tries):
    provider.script = lambda _: fault
    completion = await project.complete()
    assert (completion.error.code, completion.model, len(provider.requests)) == (code, "acme/scripted", tries)
    assert not completion.HasField("message")
    assert await project.settled() == []


async def test_a_rejected_key_names_the_provider_and_the_remedy(project, provider):
    provider.key = "another"
    error = (await project.complete()).error
    assert error.code == common.ERROR_CODE_KEY_REJECTED
    assert error.message.startswith("acme rejected the key. Check it")
    assert "`tallyworks key set acme`" in error.message


async def test_too_long_an_input_has_its_own_code(project, provider):
    provider.models["scripted"] = Model(context=50)
    assert (await project.complete(user("x" * 1000))).error.code == common.ERROR_CODE_CONTEXT_TOO_LONG


async def test_each_retry_has_its_own_hold_and_row(project, provider):
    provider.script = in_turn(Fault(500), Reply("A long first try.", break_after=2), Reply("Done."))
    assert (await project.complete(call_id="one")).message.text == "Done."
    broken, whole = await project.settled()
    assert (broken.estimated, broken.error, whole.estimated) == (True, common.ERROR_CODE_UNAVAILABLE, False)
    assert broken.call_id == whole.call_id == "one"
    assert broken.cost_micros > 0


@pytest.mark.parametrize("error", [None, Fault(529, "Overloaded")])
async def test_nothing_is_retried_once_text_has_gone_to_an_outside_client(project, provider, error):
    provider.script = lambda _: Reply("x" * 80, chunks=8, chunk_delay_s=0.02, break_after=4, error=error)
    completion = await project.complete(stream=True, outside=True)
    assert completion.error.code == common.ERROR_CODE_UNAVAILABLE
    (row,) = await project.settled()
    assert (row.estimated, len(provider.requests)) == (True, 1)


async def test_an_agent_s_call_is_retried_after_its_text_has_been_shown(project, provider):
    replies = [Reply("Whole."), Reply("x" * 80, chunks=8, chunk_delay_s=0.02, break_after=4)]
    provider.script = lambda _: replies.pop()
    assert (await project.complete(stream=True)).message.text == "Whole."


async def test_a_cancelled_call_is_settled_as_an_estimate(project, provider):
    provider.script = lambda _: Reply("word " * 400, chunks=400, chunk_delay_s=0.02)
    frames = aiter(project.metering.Complete(project.request(call_id="one", stream=True)))
    await anext(frames)
    await project.cancel("one")
    (row,) = await project.settled()
    assert (row.estimated, row.error) == (True, common.ERROR_CODE_CANCELLED)
    assert 0 < row.cost_micros < row.held_micros
    assert [frame async for frame in frames][-1].completion.error.code == common.ERROR_CODE_CANCELLED


async def test_an_outside_client_that_leaves_after_three_chunks_has_one_estimated_row(project, provider):
    provider.script = lambda _: Reply("word " * 400, chunks=400, chunk_delay_s=0.02)
    frames = project.metering.Complete(project.request(stream=True, outside=True))
    for _ in range(3):
        await anext(frames)
    frames.cancel()
    await eventually(project.rows)
    (row,) = await project.settled()
    assert row.estimated
    assert row.cost_micros > 0


@pytest.mark.parametrize(
    "chunks",
    [
        lambda: [b"<html>Welcome</html>"],
        lambda: [b""],
        lambda: [b"data: {not json\n\n"],
        lambda: [b"data: [1, 2]\n\n"],
        lambda: [b'data: {"choices": [{"delta": {"content": 7}}], "type": "content_block_delta"}\n\n'],
        lambda: [b"data: \xff\xfe\n\n"],
        lambda: itertools.repeat(b"x" * 2**16),
        lambda: itertools.repeat(b": keep-alive\n\n" * 2**12),
    ],
    ids=["html", "empty", "not-json", "list", "wrong-type", "not-utf8", "endless-line", "endless-comments"],
)
async def test_an_unreadable_stream_fails_once_and_leaves_no_hold(project, provider, chunks):
    provider.script = lambda _: Raw(chunks())
    completion = await project.complete(max_output_tokens=100)
    assert completion.error.code == common.ERROR_CODE_UNAVAILABLE
    assert completion.error.message.startswith("acme sent")
    (row,) = await project.settled()
    assert row.estimated
    assert row.cost_micros <= row.held_micros


async def test_a_provider_that_ignores_the_limit_is_cut_short(project, provider):
    event = {
        "openai": {"choices": [{"delta": {"content": "on and on "}}]},
        "responses": {"type": "response.output_text.delta", "delta": "on and on "},
        "anthropic": {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": "on"},
        },
        "ollama": {"message": {"content": "on and on "}},
    }[project.dialect]
    line = (
        orjson.dumps(event) + b"\n" if project.dialect == "ollama" else b"data: %b\n\n" % orjson.dumps(event)
    )
    provider.script = lambda _: Raw(itertools.repeat(line * 100))
    assert "far more than was asked" in (await project.complete(max_output_tokens=100)).error.message
    assert (await project.settled())[0].output_tokens == 100


async def test_repeating_an_id_joins_the_call_and_then_gets_its_stored_answer(project, provider):
    provider.script = lambda _: Reply("One answer for all.", [Call("terminal")], chunk_delay_s=0.02)
    request = project.request(stream=True, tools=[TERMINAL])
    left = project.metering.Complete(request)
    await anext(left)
    left.cancel()
    joined = await asyncio.gather(project.send(request), project.send(request))
    assert joined[0] == joined[1] == await project.send(request)
    assert joined[0].message.text == "One answer for all."
    assert len(await project.settled()) == len(provider.requests) == 1


async def test_after_a_failure_a_repeat_tries_again(project, provider):
    provider.script = in_turn(Fault(400), call("terminal"))
    request = project.request(tools=[TERMINAL])
    assert (await project.send(request)).HasField("error")
    assert (await project.send(request)).message.calls[0].name == "terminal"
