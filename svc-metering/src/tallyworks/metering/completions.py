"""One chat call, from its request to its last frame."""

import asyncio
import hashlib
import math
import time
from contextlib import ExitStack, suppress

import aiohttp
import orjson

from tallyworks.core.errors import Refusal
from tallyworks.core.rpc import MAX_MESSAGE_BYTES
from tallyworks.core.rpc.server import as_refusal
from tallyworks.metering import failures, history, ledger, sizing, upstream
from tallyworks.metering.admission import Answered, BudgetStop
from tallyworks.metering.dialects import DIALECTS, responses
from tallyworks.metering.dialects.prompt import Prompt
from tallyworks.metering.dialects.reading import Reading
from tallyworks.metering.failures import Failure
from tallyworks.metering.forwarding import Forwarder
from tallyworks.metering.live import LiveCall
from tallyworks.metering.meter import Attempt, Meter
from tallyworks.metering.transcripts import Transcript
from tallyworks.metering.upstream import Exchange, Route
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

DEFAULT_OUTPUT_TOKENS = 8192
MAX_ANSWER_CHARACTERS = 2 * 2**20
# Reasoning is billed though it is not sent, so only the time taken tells of it when a stream breaks.
HIDDEN_TOKENS_PER_S = 100
# How long a finished stream may take to close, which keeps its connection for the next call.
CLOSING_S = 0.2


def wanted_tokens(asked: int, resolution: catalog.Resolution) -> int:
    wanted = asked or DEFAULT_OUTPUT_TOKENS
    if resolution.provider.dialect == catalog.DIALECT_RESPONSES:
        wanted = max(wanted, responses.MIN_OUTPUT_TOKENS)
    return min(wanted, resolution.model.max_output_tokens or wanted)


def goes_on(provider: catalog.Provider, host: object) -> bool:
    """Whether an answer may be finished and billed after we have hung up."""
    return provider.bills_cancelled and str(host).lower() not in map(str.lower, provider.stopping_hosts)


def reasoning_key(scope: common.Scope, model: str, call: chat.ToolCall) -> str:
    """Names the answer that made this call. Clients may write its arguments anew, and ids may repeat."""
    arguments = b"{}"
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        arguments = orjson.dumps(orjson.loads(call.arguments), option=orjson.OPT_SORT_KEYS)
    facts = orjson.dumps([scope.actor.id, model, call.id]) + arguments
    return f"reasoning:{hashlib.sha256(facts).hexdigest()[:32]}"


class Chat:
    route: Route

    def __init__(self, meter: Meter, request: pb.CompleteRequest) -> None:
        self.meter = meter
        self.request = request
        self.answer_key = f"answer:{request.call_id}"
        self.last = pb.CompleteResponse()

    async def run(self, call: LiveCall) -> None:
        self.call = call
        completion = self.last.completion
        try:
            await self._complete()
        except Exception as error:
            if not (isinstance(error, BudgetStop) and self.request.outside):
                completion.ClearField("message")
            completion.error.CopyFrom(as_refusal(error).error)
            if isinstance(error, BudgetStop):
                completion.stopped_by = error.kind
            if isinstance(error, Failure):
                completion.retry_after_s = math.ceil(error.after_s)
            else:
                completion.platform_outage = completion.error.code == common.ERROR_CODE_UNAVAILABLE
        call.send(self.last)

    async def _complete(self) -> None:
        try:
            with ExitStack() as borrowed:
                await self._prepare(borrowed)
                await self._ask()
        except Refusal as refusal:
            # A stored answer stands, whatever has become of its model or its key since.
            if refusal.passing or isinstance(refusal, BudgetStop) or not await self._recall():
                raise
        except Answered:
            if not await self._recall():
                raise Refusal(
                    common.ERROR_CODE_UNAVAILABLE, "The stored answer expired. Try again."
                ) from None

    async def _recall(self) -> bool:
        stored = await self.meter.holds.recall(self.request.scope.project_id, [self.answer_key])
        if stored:
            self.last.completion.ParseFromString(stored[self.answer_key])
        return bool(stored)

    async def _prepare(self, borrowed: ExitStack) -> None:
        request, holds = self.request, self.meter.holds
        wanted = rpc.ResolveRequest(
            scope=request.scope, choice=request.choice, needs_tools=bool(request.tools)
        )
        self.route = route = await self.meter.resolve(wanted)
        self.last.completion.model = route.model
        self.last.completion.context_tokens = route.resolution.model.context_tokens
        if route.resolution.provider.dialect not in DIALECTS:
            raise Refusal(common.ERROR_CODE_EMBEDDING_MODEL, f"{route.model} only embeds. Name a chat model.")
        if request.outside:
            transcript = Transcript(route.resolution)
            transcript.add(await self._with_reasoning(history.mended(request.messages[:])))
        else:
            transcript = self.meter.transcripts.take(request, route.resolution)
            borrowed.callback(self.meter.transcripts.give_back, request, route.resolution, transcript)
        request.note = history.without_nul(request.note).strip() or (
            "" if transcript.spoken else history.EMPTY
        )
        self.writing = transcript.writing
        self.starts = transcript.outline.starts(request, route.model)
        counts = await holds.counts(request.scope.project_id, list(self.starts))
        self.size = transcript.outline.size(request, self.starts, counts)
        self.ceiling = self.meter.ceiling(route, self.size.bound)

    async def _with_reasoning(self, messages: list[chat.Message]) -> list[chat.Message]:
        scope, model = self.request.scope, self.route.model
        turns = {reasoning_key(scope, model, each.calls[0]): each for each in messages if each.calls}
        for key, kept in (await self.meter.holds.recall(scope.project_id, list(turns))).items():
            turns[key].reasoning.ParseFromString(kept)
        return messages

    async def _ask(self) -> None:
        request, resolution = self.request, self.route.resolution
        heading = ledger.heading(request.scope, request.call_id, resolution)
        heading.for_gates, heading.round_id = request.for_gates, request.round_id
        if resolution.routing and resolution.provider.routes:
            heading.routing = resolution.routing
        wanted = wanted_tokens(request.max_output_tokens, resolution)
        attempt = await self.meter.run(
            self.call, self.route, heading, self.ceiling, wanted, self._attempt, outside=request.outside
        )
        if attempt.grant.shrunk_by and self.last.completion.cut_off:
            what = "ran out, which cut the answer off"
            raise await self.meter.admission.stop(
                heading, attempt.grant.shrunk_by._replace(marked=False), what
            )

    async def _attempt(self, attempt: Attempt) -> None:
        route, limit = self.route, attempt.grant.draft.output_tokens
        dialect = DIALECTS[route.resolution.provider.dialect]
        prompt = Prompt(self.request, route.resolution, self.size, limit, self.ceiling)
        exchange = Exchange(dialect.path, orjson.dumps(self.writing.body(prompt)))
        reading, started, hung_up = dialect.reading(), time.monotonic(), False
        reading.limit_tokens = limit
        gap_s = self.meter.settings.frame_gap_s
        self.forwarder = Forwarder(self.call, reading, gap_s, outside=self.request.outside)
        try:
            async with self.meter.upstream.post(route, exchange) as content:
                await self._read(content, reading, len(exchange.body))
                if reading.complaint:
                    # An error in place of the first chunk is an error status by other means.
                    exchange.billable = bool(reading.generated_characters or reading.bill.counts)
                    raise failures.classify(reading.complaint, route.resolution.provider.name, route.key)
                self._write_answer(reading)
        except (asyncio.CancelledError, Failure) as error:
            hung_up = not isinstance(error, Failure) or error.code == common.ERROR_CODE_TIMEOUT
            raise
        finally:
            self.forwarder.close()
            if exchange.billable:
                attempt.bill = reading.bill
                self._count(reading, attempt, time.monotonic() - started, hung_up=hung_up)
        self._keep(attempt)

    async def _read(self, content: aiohttp.StreamReader, reading: Reading, request_bytes: int) -> None:
        provider, limit = self.route.resolution.provider.name, reading.limit_tokens
        # Far beyond what an answer within the limit takes. Some streams repeat the request's tools.
        most_characters = min(MAX_ANSWER_CHARACTERS, 2**14 + 32 * limit)
        bytes_left = 2**21 + 4 * request_bytes + 2048 * min(limit, 2**17)
        try:
            while data := await content.readany():
                reading.feed(data)
                bytes_left -= len(data)
                if bytes_left < 0 or reading.generated_characters > most_characters:
                    raise upstream.endless(provider)
                if reading.done or reading.complaint:
                    async with asyncio.timeout(CLOSING_S):
                        while bytes_left > 0 and (data := await content.readany()):
                            bytes_left -= len(data)
                            reading.feed(data)
                    break
                if self.request.stream:
                    self.forwarder.offer()
            reading.close()
        except (aiohttp.ClientError, TimeoutError):
            # The answer is whole, and only its counts may be lost.
            if not (reading.ended or reading.complaint):
                raise
        if not (reading.ended or reading.complaint):
            began = reading.generated_characters or reading.bill.generation_id
            raise upstream.broke_off(provider) if began else upstream.malformed(provider)

    def _write_answer(self, reading: Reading) -> None:
        request, completion, model = self.request, self.last.completion, self.route.resolution.model
        completion.refusal = "".join(reading.refusal)
        completion.cut_off = reading.cut_off
        completion.filtered = reading.finish in reading.FILTERED
        text = "".join(reading.text) or completion.refusal
        message = chat.Message(role=chat.ROLE_ASSISTANT, text=text, calls=reading.tool_calls())
        if material := reading.material():
            message.reasoning.provider, message.reasoning.model = model.provider, model.name
            message.reasoning.material = orjson.dumps(material)
        if message.ByteSize() > MAX_MESSAGE_BYTES // 4:
            raise upstream.endless(model.provider)
        completion.message.CopyFrom(message)
        if request.stream:
            self.forwarder.fill(self.last)
        elif request.outside:
            completion.thinking = "".join(reading.thinking)

    def _count(self, reading: Reading, attempt: Attempt, elapsed_s: float, *, hung_up: bool) -> None:
        bill, limit = reading.bill, reading.limit_tokens
        if self.starts and bill.counts.get("input_tokens"):
            attempt.memos[next(reversed(self.starts))] = b"%d" % bill.counts["input_tokens"]
        pieces = [*reading.text, *reading.thinking, *reading.refusal]
        for call in reading.calls:
            pieces += (str(call.name), *call.arguments)
        output = sizing.of_bytes(len("".join(pieces).encode())).plus(len(reading.calls), sizing.CALL).estimate
        if self.route.resolution.model.abilities.reasoning and not reading.ended:
            output = max(output, math.ceil(elapsed_s * HIDDEN_TOKENS_PER_S))
        if hung_up and not reading.ended and goes_on(self.route.resolution.provider, bill.host):
            output = limit
        bill.estimate("input_tokens", self.size.estimate)
        final = reading.ended or bill.charged_usd is not None
        bill.estimate("output_tokens", limit if reading.cut_off else min(output, limit), final=final)
        self.last.completion.usage.CopyFrom(pb.Usage(**bill.counts))

    def _keep(self, attempt: Attempt) -> None:
        completion = self.last.completion
        message = completion.message
        if not self.request.outside:
            if not (completion.cut_off and attempt.grant.shrunk_by):
                attempt.memos[self.answer_key] = completion.SerializeToString()
        elif message.calls and message.HasField("reasoning"):
            key = reasoning_key(self.request.scope, self.route.model, message.calls[0])
            attempt.memos[key] = message.reasoning.SerializeToString()
