"""The sockets that carry bytes between a client and the broker: a runner's, and a terminal's.

A refusal is the last message, as text: `{"error": {"code", "message"}}`.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from tallyworks.core.database import is_outage
from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import as_refusal
from tallyworks.gateway import runners, terminals
from tallyworks.gateway.access import DEVELOPER, Access, InProject
from tallyworks.gateway.api.errors import CODES
from tallyworks.gateway.context import RECHECK_S, Context
from tallyworks.v1 import broker_pb2 as broker
from tallyworks.v1.common_pb2 import ERROR_CODE_UNAVAILABLE
from tallyworks.v1.runner_pb2 import AttachRequest, RunnerPermit


class Permitted(Access):
    """Uses a runner's permit up, and from then on asks about the credential that it was born of."""

    def __init__(self) -> None:
        self.permit: RunnerPermit | None = None

    async def check(self, context: Context, project_id: str) -> None:
        db = context.gateway.db
        self.permit = self.permit or await runners.redeem(db, context.token)
        context.person = await runners.admitted(db, self.permit.credential_id, self.permit.project_id)

    def __str__(self) -> str:
        return "a runner's permit"


def _route(path: str, endpoint: Callable[[WebSocket, Context], Awaitable[None]]) -> WebSocketRoute:
    async def serve(socket: WebSocket) -> None:
        context = Context(socket.app.state.gateway, socket)
        # Starlette raises the second on a send after the client has left.
        with suppress(WebSocketDisconnect, RuntimeError):
            await socket.accept()
            try:
                await context.admit()
                await endpoint(socket, context)
            except WebSocketDisconnect:
                return
            except Exception as error:
                refusal = as_refusal(error)
                await socket.send_json({"error": {"code": CODES[refusal.code], "message": refusal.message}})
            await socket.close()

    return WebSocketRoute(path, serve)


async def _while_allowed(
    access: Access, context: Context, project_id: str, *works: Coroutine[Any, Any, None]
) -> None:
    """Until one of the works ends, or the access does."""

    async def watch() -> None:
        while True:
            changed = context.gateway.access_changed
            try:
                await access.check(context, project_id)
            except Exception as error:
                if not is_outage(error):
                    raise
            with suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_S):
                    await changed.wait()

    tasks = [asyncio.create_task(work) for work in (watch(), *works)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Uplink:
    """What the client sends, as the frames of a call to the broker."""

    def __init__(self, socket: WebSocket, first: Any, frame: Callable[[bytes | str], Any]) -> None:
        self._socket = socket
        self._frame = frame
        self._queue: asyncio.Queue[Any] = asyncio.Queue(2)
        self._queue.put_nowait(first)

    async def listen(self) -> None:
        """Returns when the client leaves."""
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            text = message.get("text")
            await self._queue.put(self._frame(message["bytes"] if text is None else text))

    async def frames(self) -> AsyncIterator[Any]:
        while (frame := await self._queue.get()) is not None:
            yield frame

    def end(self) -> None:
        while not self._queue.empty():
            self._queue.get_nowait()
        self._queue.put_nowait(None)


async def runner(socket: WebSocket, context: Context) -> None:
    access = Permitted()
    await access.check(context, "")
    assert access.permit
    first = AttachRequest(scope=context.scope(access.permit.project_id))
    uplink = Uplink(socket, first, lambda data: AttachRequest(data=data if isinstance(data, bytes) else b""))
    call = context.gateway.locations.Attach(uplink.frames())

    async def answer() -> None:
        async for frame in call:
            await socket.send_bytes(frame.data)

    try:
        await _while_allowed(access, context, "", uplink.listen(), answer())
    finally:
        call.cancel()
        uplink.end()


async def terminal(socket: WebSocket, context: Context) -> None:
    access, project_id = InProject(DEVELOPER), socket.path_params["project_id"]
    await access.check(context, project_id)

    def frame(data: bytes | str) -> broker.ExecRequest:
        if isinstance(data, bytes):
            return broker.ExecRequest(input=data)
        return broker.ExecRequest(resize=terminals.window(data))

    async with terminals.opened(context, project_id, terminals.window(dict(socket.query_params))) as start:
        uplink = Uplink(socket, broker.ExecRequest(start=start), frame)
        call = context.gateway.broker.Exec(uplink.frames())

        async def answer() -> None:
            async for frame in call:
                if frame.output:
                    await socket.send_bytes(frame.output)
                elif frame.result.ending in (broker.ENDING_EXITED, broker.ENDING_TIMED_OUT):
                    await socket.send_json({"exitCode": frame.result.exit_code})
                    return
                elif frame.HasField("result"):
                    raise Refusal(ERROR_CODE_UNAVAILABLE, "The sandbox has been stopped, or is gone.")

        try:
            await _while_allowed(access, context, project_id, uplink.listen(), answer())
        finally:
            call.cancel()
            uplink.end()


ROUTES = [_route("/runner", runner), _route("/terminal/{project_id}", terminal)]
