"""Joins asynchronous streams."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TypeVar

T = TypeVar("T")


async def merged(*streams: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """Their items as they come, until one of them ends. None is read more than one item ahead."""
    coming = {asyncio.ensure_future(anext(stream)): stream for stream in streams}
    try:
        while True:
            done, _ = await asyncio.wait(coming, return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                yield each.result()
                stream = coming.pop(each)
                coming[asyncio.ensure_future(anext(stream))] = stream
    except StopAsyncIteration:
        return
    finally:
        for each in coming:
            each.cancel()
        await asyncio.gather(*coming, return_exceptions=True)
        for stream in streams:
            await stream.aclose()
