"""A script that holds each request until someone answers it from a shell."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from tallyworks.scripted.prompt import json_text
from tallyworks.scripted.script import Call, Message, Reply, Request


@dataclass
class Waiting:
    number: int
    request: Request
    reply: asyncio.Future[Reply]
    shown: bool = False


class Relay:
    """Requests are shown and answered oldest first."""

    def __init__(self) -> None:
        self.routes = [web.get("/relay/next", self._next), web.post("/relay/answer", self._answer)]
        self._waiting: list[Waiting] = []
        self._arrival = asyncio.Event()
        self._received = 0
        self._conversations: list[Waiting] = []

    async def __call__(self, request: Request) -> Reply:
        self._received += 1
        waiting = Waiting(self._received, request, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        self._arrival.set()
        try:
            return await waiting.reply
        finally:
            self._waiting.remove(waiting)

    def _oldest(self) -> Waiting | None:
        return next((waiting for waiting in self._waiting if not waiting.reply.done()), None)

    def _earlier(self, request: Request) -> Waiting | None:
        """The last answered request of the conversation that this one continues."""
        matches = [earlier for earlier in self._conversations if repeated(request, earlier.request)]
        return max(matches, key=lambda earlier: len(earlier.request.messages), default=None)

    async def _next(self, http: web.Request) -> web.Response:
        while not (waiting := self._oldest()):
            self._arrival.clear()
            await self._arrival.wait()
        waiting.shown = True
        earlier = None if "whole" in http.query else self._earlier(waiting.request)
        return web.Response(text=describe(waiting, earlier))

    async def _answer(self, http: web.Request) -> web.Response:
        body = await http.json()
        waiting = self._oldest()
        if not waiting or not waiting.shown:
            raise web.HTTPConflict(text="No request that you have seen is waiting. Run `next`.")
        if earlier := self._earlier(waiting.request):
            self._conversations.remove(earlier)
        self._conversations.append(waiting)
        waiting.reply.set_result(Reply(body["text"], [Call(*call) for call in body["calls"]]))
        return web.Response()


def repeated(request: Request, earlier: Request) -> int:
    """How many messages it has from the earlier request, or 0 if it does not continue that one.

    That one may have ended with a note that was for it alone, as a message or as the end of one.
    """
    last = len(earlier.messages) - 1
    if not (
        len(request.messages) > last + 1
        and request.messages[:last] == earlier.messages[:last]
        and request.system == earlier.system
        and request.body.get("tools") == earlier.body.get("tools")
    ):
        return 0
    then, now = earlier.messages[last], request.messages[last]
    if now == then or (now.role == then.role == "user" and then.text.startswith(now.text)):
        return last + 1
    return last if (then.role, now.role) == ("user", "assistant") else 0


def describe(waiting: Waiting, earlier: Waiting | None) -> str:
    request = waiting.request
    origin = f"continues request {earlier.number}" if earlier else "from the start"
    facts = f"{request.model}, {request.size} bytes, output limit {request.max_output or 'none'}"
    lines = [f"=== request {waiting.number}, {origin} ({facts})"]
    if not earlier and request.tools:
        lines += ["--- tools", *map(json_text, request.body["tools"])]
    if not earlier and request.system:
        lines += ["--- system", request.system]
    names = {call.id: call.name for message in request.messages for call in message.calls}
    for message in request.messages[repeated(request, earlier.request) if earlier else 0 :]:
        lines += _message_lines(message, names)
    return "\n".join(lines)


def _message_lines(message: Message, call_names: dict[str, str]) -> list[str]:
    title = f"result of {call_names[message.call_id]}" if message.role == "tool" else message.role
    text = [message.text] if message.text else []
    return [f"--- {title}", *text, *(f"{call.name} {json_text(call.arguments)}" for call in message.calls)]
