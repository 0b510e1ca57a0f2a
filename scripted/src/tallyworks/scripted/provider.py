"""The server: it admits a request, asks the script, and delivers the outcome."""

import asyncio
import inspect
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Self

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from tallyworks.scripted import delivery
from tallyworks.scripted.answer import Answer
from tallyworks.scripted.bill import Charge, charge
from tallyworks.scripted.cache import CacheUse
from tallyworks.scripted.dialects import DIALECTS, ollama, openai
from tallyworks.scripted.dialects.base import Dialect
from tallyworks.scripted.embeddings import embed
from tallyworks.scripted.prompt import Prompt
from tallyworks.scripted.rules import Refusal, Rule, Signatures, check_limits, check_pairing
from tallyworks.scripted.script import Fault, Json, Model, Outcome, Raw, Request, Script

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 32 * 2**20

Endpoint = Callable[[Dialect, web.Request], Awaitable[web.StreamResponse]]
log = logging.getLogger(__name__)


class ScriptedProvider:
    """Serves on the running loop under `async with`, and on a thread of its own under `with`."""

    def __init__(
        self,
        script: Script,
        models: Mapping[str, Model] | None = None,
        key: str = "scripted-key",
        port: int = 0,
        *,
        keep_requests: bool = True,
    ) -> None:
        self.script = script
        self.models = {"scripted": Model()} if models is None else dict(models)
        self.key = key
        self.port = port
        self.requests: list[Request] = []
        self.refusals: list[Fault] = []
        self.bill: list[Charge] = []
        self.routes = self._routes()
        self._keep_requests = keep_requests
        self._caches: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._signatures: dict[tuple[str, str], Signatures] = defaultdict(Signatures)

    @property
    def total_micros(self) -> int:
        return sum(entry.cost_micros for entry in self.bill)

    def url(self, dialect: str) -> str:
        """The base URL that this dialect's official SDK takes."""
        return f"http://{HOST}:{self.port}{DIALECTS[dialect].base_path}"

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.add_routes(self.routes)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, HOST, self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        self._stop: Future[None] = Future()

        async def serve() -> None:
            try:
                async with self:
                    started.set_result(None)
                    await asyncio.wrap_future(self._stop)
            except Exception as error:
                started.set_exception(error)

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    def _routes(self) -> list[web.RouteDef]:
        table: list[tuple[str, str, str, Endpoint]] = [
            ("openai", "POST", "/embeddings", partial(self._embed, openai.embeddings)),
            ("ollama", "POST", "/api/embed", partial(self._embed, ollama.embeddings)),
            ("ollama", "POST", "/api/show", self._show),
        ]
        for name, dialect in DIALECTS.items():
            table.append((name, "POST", dialect.chat_path, self._chat))
            if name != "responses":  # It shares OpenAI's base URL, and so its model list.
                table.append((name, "GET", dialect.models_path, self._list))
        return [
            web.route(method, DIALECTS[name].base_path + path, self._guarded(DIALECTS[name], endpoint))
            for name, method, path, endpoint in table
        ]

    def _guarded(self, dialect: Dialect, endpoint: Endpoint) -> Handler:
        async def handle(http: web.Request) -> web.StreamResponse:
            try:
                if self.key and not dialect.accepts(http.headers, self.key):
                    raise Refusal(Rule.WRONG_KEY)
                return await endpoint(dialect, http)
            except Refusal as refusal:
                wording = dialect.refusals[refusal.rule]
                fault = replace(wording, message=wording.message.format(**refusal.facts))
            except web.HTTPRequestEntityTooLarge:
                fault = Fault(413, f"The request is larger than {MAX_REQUEST_BYTES} bytes.")
            if self._keep_requests:
                self.refusals.append(fault)
            return delivery.fault_response(dialect, fault)

        return handle

    def _model(self, body: Json) -> Model:
        if body["model"] not in self.models:
            raise Refusal(Rule.UNKNOWN_MODEL, model=body["model"])
        return self.models[body["model"]]

    async def _chat(self, dialect: Dialect, http: web.Request) -> web.StreamResponse:
        request, prompt, model = self._admit(dialect, http.headers, await http.read())
        outcome = await self._ask_script(request)
        if isinstance(outcome, Fault):
            return delivery.fault_response(dialect, outcome)
        if isinstance(outcome, Raw):
            content_type = dialect.stream_type if request.stream else "application/json"
            return await delivery.send_raw(http, outcome, content_type)
        if outcome.error and not request.stream:
            return delivery.fault_response(dialect, outcome.error)
        cached = dialect.use_cache(self._caches[dialect.name, request.model], prompt.blocks, model)
        answer = Answer(request, outcome, model, prompt.tokens, cached)
        if answer.thinking is not None and dialect.signs_thinking:
            call_ids = [call.id for call in answer.calls]
            self._signatures[dialect.name, request.model].remember(answer.thinking, call_ids)
        send = delivery.send_stream if request.stream else delivery.send_whole
        return await send(http, dialect, answer, self.bill)

    def _admit(
        self, dialect: Dialect, headers: Mapping[str, str], data: bytes
    ) -> tuple[Request, Prompt, Model]:
        received_at = time.monotonic()
        with _reading():
            body = orjson.loads(data)
            model = self._model(body)
            prompt = dialect.read(body, headers)
            check_pairing(prompt.messages)
            check_limits(prompt, model)
        self._signatures[dialect.name, body["model"]].check(prompt)
        request = Request(
            dialect=dialect.name,
            model=body["model"],
            system="\n\n".join(prompt.system),
            messages=prompt.messages,
            tools=prompt.tools,
            max_output=prompt.max_output,
            stream=bool(body.get("stream", dialect.streams_by_default)),
            body=body,
            size=len(data),
            headers=headers,
            received_at=received_at,
        )
        if self._keep_requests:
            self.requests.append(request)
        return request, prompt, model

    async def _ask_script(self, request: Request) -> Outcome:
        try:
            outcome = self.script(request)
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
            if not isinstance(outcome, Outcome):
                raise TypeError(f"expected a Reply, Fault or Raw, got {outcome!r}")
        except Exception as error:
            log.exception("The script failed")
            # Not a 500, which callers would retry.
            return Fault(400, f"The script failed: {error!r}")
        return outcome

    async def _embed(
        self, render: Callable[[Json, list[list[float]], int], Json], dialect: Dialect, http: web.Request
    ) -> web.Response:
        with _reading():
            body = orjson.loads(await http.read())
            model = self._model(body)
            vectors, tokens = embed(body, model)
        self.bill.append(charge(body["model"], model, tokens, 0, CacheUse()))
        return delivery.json_response(render(body, vectors, tokens))

    async def _list(self, dialect: Dialect, http: web.Request) -> web.Response:
        with _reading():
            return delivery.json_response(dialect.model_list(self.models, http.query))

    async def _show(self, dialect: Dialect, http: web.Request) -> web.Response:
        with _reading():
            model = self._model(orjson.loads(await http.read()))
        return delivery.json_response(ollama.model_details(model))


@contextmanager
def _reading() -> Iterator[None]:
    """The dialects read a request as if it were well formed; where it is not, the caller gets a 400."""
    try:
        yield
    except KeyError as error:
        raise Refusal(Rule.MALFORMED, reason=f"Missing required parameter: {error}.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise Refusal(Rule.MALFORMED, reason=f"Invalid request: {error}.") from error
