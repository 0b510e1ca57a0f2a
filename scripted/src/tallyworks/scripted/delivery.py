"""Sending an outcome over HTTP at the pace its script chose, and billing what was generated."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress
from dataclasses import replace
from http.client import responses as status_phrases

import orjson
from aiohttp import web

from tallyworks.scripted.answer import Answer
from tallyworks.scripted.bill import Charge
from tallyworks.scripted.dialects.base import Dialect, Frame
from tallyworks.scripted.prompt import tokens_in
from tallyworks.scripted.script import Fault, Json, Raw


def json_response(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


def fault_response(dialect: Dialect, fault: Fault) -> web.Response:
    response = json_response(dialect.error(_worded(fault)), fault.status)
    if fault.retry_after is not None:
        response.headers["Retry-After"] = str(fault.retry_after)
    return response


async def send_raw(http: web.BaseRequest, raw: Raw, content_type: str) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": content_type})
    with suppress(ConnectionError):
        await response.prepare(http)
        if isinstance(raw.chunks, AsyncIterable):
            async for chunk in raw.chunks:
                await response.write(chunk)
        else:
            for chunk in raw.chunks:
                await response.write(chunk)
                # A write yields only to a slow reader, and an endless body must not starve the loop.
                await asyncio.sleep(0)
    return response


async def send_whole(
    http: web.BaseRequest, dialect: Dialect, answer: Answer, bill: list[Charge]
) -> web.StreamResponse:
    """A call that is not streamed is billed in full, whether or not its caller waits."""
    try:
        if answer.reply.delay_s:
            await asyncio.sleep(answer.reply.delay_s)
    finally:
        bill.append(answer.charge(answer.output_tokens))
    if answer.reply.break_after is not None:
        _hang_up(http)
    return json_response(dialect.whole(answer))


async def send_stream(
    http: web.BaseRequest, dialect: Dialect, answer: Answer, bill: list[Charge]
) -> web.StreamResponse:
    reply = answer.reply
    frames = list(dialect.stream(answer))
    fails = reply.break_after is not None or reply.error is not None
    if fails:
        frames = _first_chunks(frames, reply.break_after)
    if reply.error:
        frames.append(dialect.error_frame(_worded(reply.error), len(frames)))

    response = web.StreamResponse(headers={"Content-Type": dialect.stream_type})
    unsent: list[bytes] = []
    generated: list[str] = []
    finished = False
    with suppress(ConnectionError):
        # The charge is entered before the last write, so a caller that has its answer finds it on the bill.
        try:
            if reply.delay_s:
                await asyncio.sleep(reply.delay_s)
            await response.prepare(http)
            for data, text in frames:
                if text:
                    if generated and reply.chunk_delay_s:
                        await response.write(b"".join(unsent))
                        unsent.clear()
                        await asyncio.sleep(reply.chunk_delay_s)
                    generated.append(text)
                unsent.append(data)
            finished = not fails
        finally:
            bill.append(answer.charge(answer.output_tokens if finished else _so_far(answer, generated)))
        if fails and not reply.error:
            await response.write(b"".join(unsent))
            _hang_up(http)
        else:
            await response.write_eof(b"".join(unsent))
    return response


def _first_chunks(frames: list[Frame], count: int | None) -> list[Frame]:
    """The stream up to the end of chunk number `count`, or of its last chunk."""
    chunks = [index for index, frame in enumerate(frames) if frame.text]
    kept = chunks[:count]
    return frames[: kept[-1] + 1 if kept else min(chunks, default=0)]


def _so_far(answer: Answer, generated: list[str]) -> int:
    """Hidden reasoning comes before the first chunk."""
    return answer.hidden_tokens + tokens_in(len("".join(generated).encode())) if generated else 0


def _hang_up(http: web.BaseRequest) -> None:
    if http.transport:
        http.transport.close()


def _worded(fault: Fault) -> Fault:
    return replace(fault, message=fault.message or status_phrases.get(fault.status, "Overloaded"))
