"""What a caller gets while an answer is being read, and what it pays for hanging up."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from support.metering import eventually
from tallyworks.metering.dialects.openai import Chunks
from tallyworks.metering.forwarding import Forwarder
from tallyworks.scripted import Call, Reply
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_BUDGET, ERROR_CODE_UNAVAILABLE


def forwarding(gap_s):
    frames, reading = [], Chunks()
    forwarder = Forwarder(SimpleNamespace(send=frames.append), reading, gap_s, outside=True)

    def hear(**delta):
        reading.feed(b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta}]}).encode())
        forwarder.offer()

    return frames, reading, forwarder, hear


async def test_the_first_chunk_goes_at_once_and_close_followers_share_a_frame():
    frames, _, forwarder, hear = forwarding(0.01)
    for text in "abc":
        hear(content=text)
    assert [frame.text for frame in frames] == ["a"]
    await eventually(lambda: len(frames) > 1)
    forwarder.close()
    assert [frame.text for frame in frames] == ["a", "bc"]


@pytest.mark.parametrize(
    ("said", "early", "late"),
    [
        ([(0, "a", ""), (0, "", "{"), (0, "", "}")], [(0, "a", "{"), (0, "", "}")], []),
        ([(0, "a", "nu"), (0, "", "ll")], [], [(0, "a", "{}")]),
        ([(0, "a", ""), (1, "b", "{}")], [], [(0, "a", "{}"), (1, "b", "{}")]),
        ([(0, "", "{"), (0, "a", "}")], [(0, "a", "{}")], []),
        ([(0, "a", "{"), (1, "b", "{}"), (0, "", "}")], [(0, "a", "{"), (1, "b", "{}"), (0, "", "}")], []),
    ],
    ids=["in-pieces", "null", "empty-before-another", "late-name", "interleaved"],
)
async def test_the_pieces_of_tool_calls_add_up_to_the_answer(said, early, late):
    frames, reading, forwarder, hear = forwarding(0)
    for index, name, arguments in said:
        hear(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}])
    last = pb.CompleteResponse(completion={"message": {"calls": reading.tool_calls()}})
    forwarder.fill(last)
    pieces = [piece for frame in (*frames, last) for piece in frame.calls]
    assert [(piece.index, piece.name, piece.arguments) for piece in pieces] == early + late
    assert len(last.calls) == len(late)
    assert [piece.id for piece in pieces if piece.id] == [call.id for call in last.completion.message.calls]


async def test_a_call_is_not_retried_once_part_of_a_tool_call_has_gone_out(project, provider):
    calls = [Call("terminal", {"command": "x" * 90})]
    provider.script = lambda _: Reply(calls=calls, chunks=9, chunk_delay_s=0.02, break_after=5)
    await project.open()
    completion = await project.complete(stream=True, outside=True)
    assert (completion.error.code, len(provider.requests)) == (ERROR_CODE_UNAVAILABLE, 1)


async def hang_up(project):
    frames = project.metering.Complete(project.request(call_id="one", stream=True, max_output_tokens=1000))
    first = await anext(frames)
    await project.cancel("one")
    return first.completion


@pytest.mark.parametrize(
    ("saved", "host", "in_full"),
    [
        ({}, None, False),
        ({"bills_cancelled": True}, None, True),
        ({"proxy_for": "groq"}, None, True),
        ({"proxy_for": "deepseek"}, None, False),
        ({"proxy_for": "openrouter"}, "Anthropic", False),
        ({"proxy_for": "openrouter"}, "Amazon Bedrock", True),
        ({"proxy_for": "openrouter"}, None, True),
    ],
)
async def test_a_cancelled_call_is_booked_in_full_where_the_provider_goes_on(
    project, provider, saved, host, in_full
):
    provider.script = lambda _: Reply("word " * 700, chunks=700, chunk_delay_s=0.05, host=host)
    await hang_up(await project.open(**saved))
    (row,) = await project.settled()
    assert (row.estimated, row.output_tokens == 1000, row.over_hold) == (True, in_full, False)


async def test_cancelling_again_and_again_does_not_pass_the_cap(project, provider):
    provider.script = lambda _: Reply("word " * 2000, chunks=700, chunk_delay_s=0.05)
    await project.open(budget="0.05", bills_cancelled=True)
    async with asyncio.timeout(30):
        while (await hang_up(project)).error.code != ERROR_CODE_BUDGET:
            assert sum(request.max_output for request in provider.requests) * 15 <= 50_000
    assert len(provider.requests) > 1
