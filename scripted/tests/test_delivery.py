"""Broken connections, raw bodies and the server's life, seen by a plain HTTP client."""

import asyncio
import itertools

import aiohttp
import pytest

from tallyworks.scripted import Fault, Raw, Reply, ScriptedProvider


def post(provider, stream=True):
    body = {"model": "scripted", "messages": [{"role": "user", "content": "Hello"}], "stream": stream}
    headers = {"Authorization": f"Bearer {provider.key}"}
    return aiohttp.request("POST", provider.url("openai") + "/chat/completions", json=body, headers=headers)


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.005)


async def test_a_caller_that_leaves_a_stream_pays_for_what_was_generated(provider):
    provider.script = lambda request: Reply("x" * 400, chunks=10, chunk_delay_s=60)
    async with post(provider) as response:
        await response.content.readuntil(b"x" * 40)
    await until(lambda: provider.bill)
    assert [(entry.input_tokens, entry.output_tokens) for entry in provider.bill] == [(5, 10)]


async def test_a_caller_that_leaves_an_unstreamed_call_pays_in_full():
    async with ScriptedProvider(lambda request: Reply("x" * 400, delay_s=60)) as provider:
        caller = asyncio.create_task(post(provider, stream=False).__aenter__())
        await until(lambda: provider.requests)
        caller.cancel()
        await until(lambda: provider.bill)
    assert provider.bill[0].output_tokens == 100


@pytest.mark.parametrize("chunks", [0, 3])
async def test_a_broken_stream_delivers_and_bills_its_first_chunks(provider, chunks):
    provider.script = lambda request: Reply("~" * 400, chunks=10, break_after=chunks)
    reader, writer = await asyncio.open_connection("127.0.0.1", provider.port)
    body = b'{"model": "scripted", "messages": [{"role": "user", "content": "Hello"}]}'
    writer.write(
        b"POST /ollama/api/chat HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    )
    received = await reader.read()
    writer.close()
    assert received.startswith(b"HTTP/1.1 200")
    assert not received.endswith(b"\r\n0\r\n\r\n")
    assert (received.count(b"~"), provider.bill[0].output_tokens) == (40 * chunks, 10 * chunks)


async def test_an_endless_body_stops_with_its_reader(provider):
    provider.script = lambda request: Raw(itertools.repeat(b"x" * 1000))
    async with post(provider) as response:
        assert await response.content.readexactly(100_000) == b"x" * 100_000
    provider.script = lambda request: Raw([b"a", b"b"])
    async with post(provider) as response:
        assert (await response.read(), provider.bill) == (b"ab", [])


async def test_a_script_may_be_async_and_its_failure_is_named(provider):
    async def script(request):
        return [Fault(503)][len(provider.requests) - 1]

    provider.script = script
    async with post(provider) as response:
        assert response.status == 503
    async with post(provider) as response:
        assert "The script failed: IndexError" in await response.text()


def test_a_taken_port_is_an_error(provider):
    with pytest.raises(OSError, match="in use"), ScriptedProvider(provider.script, port=provider.port):
        pass
