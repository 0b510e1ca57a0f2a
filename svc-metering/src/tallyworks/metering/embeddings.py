"""Embeddings: N texts give N vectors of one size, in order, or an error."""

import base64
import math
from array import array
from collections.abc import Sequence
from typing import Any

import orjson

from tallyworks.core.errors import Refusal
from tallyworks.core.rpc.server import as_refusal
from tallyworks.metering import failures, ledger, sizing, upstream
from tallyworks.metering.dialects.openai import Chunks, hub_terms
from tallyworks.metering.dialects.prompt import present
from tallyworks.metering.dialects.reading import Bill, Json
from tallyworks.metering.live import LiveCall
from tallyworks.metering.local import LocalModels
from tallyworks.metering.meter import Attempt, Meter
from tallyworks.metering.upstream import Exchange
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

# At four bytes each, this many fit in one gRPC message.
MAX_VALUES = 8_000_000
# Room for a vector of 8,192 numbers, written out in full.
MAX_BYTES_PER_TEXT = 256 * 1024
MAX_RESPONSE_BYTES = 192 * 2**20


def read_bill(body: Json) -> Bill:
    reading = Chunks()
    reading.take(body)
    reading.bill.count(input_tokens=body.get("prompt_eval_count"), output_tokens=0)
    return reading.bill


def read_vectors(body: Json) -> list[Sequence[float]]:
    if "embeddings" in body:
        return list(body["embeddings"])
    items = {item.get("index", place): item["embedding"] for place, item in enumerate(body["data"])}
    return [_floats(items[index]) for index in range(len(body["data"]))]


def _floats(embedding: Any) -> Sequence[float]:
    return array("f", base64.b64decode(embedding)) if isinstance(embedding, str) else embedding


def fault_in(vectors: Sequence[Sequence[float]], texts: int) -> str:
    if len(vectors) != texts:
        return f"{len(vectors)} vectors for {texts} texts"
    if not all(map(len, vectors)):
        return "an empty vector"
    if len(set(map(len, vectors))) > 1:
        return "vectors of different sizes"
    return "" if math.isfinite(sum(map(sum, vectors))) else "a vector that is not finite"


class Embedding:
    def __init__(self, meter: Meter, local: LocalModels, request: pb.EmbedRequest, call_id: str) -> None:
        self.meter = meter
        self.local = local
        self.request = request
        self.call_id = call_id
        self.response = pb.EmbedResponse()
        self.refusal: Refusal | None = None

    async def run(self, call: LiveCall) -> None:
        try:
            await self._embed(call)
        except Exception as error:
            self.refusal = as_refusal(error)

    async def _embed(self, call: LiveCall) -> None:
        request = self.request
        for place, text in enumerate(request.texts, 1):
            if not text.strip():
                raise Refusal(common.ERROR_CODE_INVALID, f"Text {place} is empty, so it has no embedding.")
        wanted = rpc.ResolveRequest(scope=request.scope, choice=request.choice, embedding=True)
        self.route = route = await self.meter.resolve(wanted)
        self.response.model = route.model
        size = sizing.of_bytes(sum(len(text.encode()) for text in request.texts))
        self.size = size.plus(len(request.texts), sizing.MESSAGE)
        self.ceiling = self.meter.ceiling(route, self.size.bound)
        heading = ledger.heading(request.scope, self.call_id, route.resolution)
        await self.meter.run(call, route, heading, self.ceiling, 0, self._attempt)

    async def _attempt(self, attempt: Attempt) -> None:
        request, resolution = self.request, self.route.resolution
        attempt.operation = "embeddings"
        try:
            if resolution.provider.dialect == catalog.DIALECT_LOCAL:
                vectors, tokens = await self.local.embed(resolution.model.name, request)
                attempt.bill = Bill({"input_tokens": tokens})
                self._write_answer(vectors)
            else:
                await self._ask(attempt)
        finally:
            if attempt.bill:
                attempt.bill.estimate("input_tokens", self.size.estimate)
                self.response.input_tokens = attempt.bill.counts["input_tokens"]

    async def _ask(self, attempt: Attempt) -> None:
        request, resolution = self.request, self.route.resolution
        provider = resolution.provider
        asked = present(model=resolution.model.name, input=list(request.texts), dimensions=request.dimensions)
        if provider.dialect == catalog.DIALECT_OLLAMA:
            exchange = Exchange("/api/embed", orjson.dumps(asked | {"truncate": False}))
        else:
            terms = present(provider=provider.routes and hub_terms(resolution, self.ceiling))
            exchange = Exchange("/embeddings", orjson.dumps(asked | terms))
        most_bytes = min(MAX_RESPONSE_BYTES, MAX_BYTES_PER_TEXT * len(request.texts))
        try:
            async with self.meter.upstream.post(self.route, exchange) as content:
                data = await upstream.read_until(content, most_bytes)
                if len(data) > most_bytes:
                    raise upstream.endless(provider.name)
                body = orjson.loads(data)
                if body.get("error"):
                    exchange.billable = False
                    raise failures.classify(failures.read_complaint(body), provider.name, self.route.key)
                attempt.bill = read_bill(body)
                self._write_answer(read_vectors(body))
        finally:
            if exchange.billable:
                attempt.bill = attempt.bill or Bill()

    def _write_answer(self, vectors: Sequence[Sequence[float]]) -> None:
        if fault := fault_in(vectors, len(self.request.texts)):
            message = f"{self.route.model} answered with {fault}. Check that it is an embedding model."
            raise Refusal(common.ERROR_CODE_UNAVAILABLE, message)
        if len(vectors) * len(vectors[0]) > MAX_VALUES:
            message = f"The vectors have more than {MAX_VALUES:,} numbers in all. Send fewer texts at once."
            raise Refusal(common.ERROR_CODE_TOO_LARGE, message)
        self.response.vectors.extend([pb.Vector(values=vector) for vector in vectors])
