"""Passes a call's frames to its client."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tallyworks.core.errors import Refusal
from tallyworks.gateway.v1.answers import Answer, json_response, refuse
from tallyworks.v1.metering_pb2 import CompleteResponse, Completion

STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Relay(Response):
    """The status waits for the first frame, so that a refusal has its own. A client that leaves cancels."""

    def __init__(self, frames: Any, answer: Answer, *, stream: bool) -> None:
        self._frames = frames
        self._answer = answer
        self._stream = stream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The request has been read, so all that is left to receive is the client's leaving.
        left = asyncio.ensure_future(receive())
        left.add_done_callback(lambda _: self._frames.cancel())
        try:
            await self._relay(scope, receive, send)
        except asyncio.CancelledError:
            if not left.done():
                raise
        finally:
            left.cancel()

    async def _relay(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer, started = self._answer, False
        async for frame in self._read():
            completion, last = frame.completion, frame.HasField("completion")
            failed = last and not completion.HasField("message")
            if failed and not started:
                await refuse(Refusal.of(completion.error), completion.retry_after_s)(scope, receive, send)
            elif not self._stream:
                await json_response(answer.whole(completion))(scope, receive, send)
            else:
                body = answer.progress(frame) + (answer.ending(completion) if last else b"")
                if not started:
                    await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
                    body, started = answer.opening() + body, True
                await send(
                    {"type": "http.response.body", "body": body or b": working\n\n", "more_body": not last}
                )

    async def _read(self) -> AsyncIterator[CompleteResponse]:
        """Ends with a completion, also if metering is lost."""
        try:
            async for frame in self._frames:
                yield frame
                if frame.HasField("completion"):
                    return
        except Refusal as refusal:
            yield CompleteResponse(completion=Completion(error=refusal.error))
