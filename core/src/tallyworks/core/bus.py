"""Events on NATS. An event is a protobuf message, and its subject is `events.PROJECT.TYPE`."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

import nats.errors
from google.protobuf.message import Message
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, StreamConfig

from tallyworks.core import telemetry

M = TypeVar("M", bound=Message)
log = logging.getLogger(__name__)

STREAM = "events"
RETENTION_S = 7 * 24 * 3600
RETENTION_EVENTS = 1_000_000
RETRY_S = 2


def subject_of(kind: type[Message], project_id: str) -> str:
    return f"{STREAM}.{project_id or '_'}.{kind.DESCRIPTOR.name}"


class Bus:
    def __init__(self) -> None:
        self.nats = Client()
        self.jetstream = self.nats.jetstream()

    async def connect(self, url: str) -> None:
        async def report(error: Exception) -> None:
            log.warning("NATS: %r", error)

        await self.nats.connect(
            url,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.2,  # type: ignore[arg-type]
            error_cb=report,
        )
        stream = StreamConfig(
            name=STREAM, subjects=[f"{STREAM}.>"], max_age=RETENTION_S, max_msgs=RETENTION_EVENTS
        )
        await self.jetstream.add_stream(stream)

    async def listen(self, kind: type[M], handler: Callable[[M], object]) -> None:
        """Tells every replica, at most once. For dropping caches and waking what also wakes by itself."""

        async def deliver(message: Msg) -> None:
            handler(kind.FromString(message.data))

        await self.nats.subscribe(subject_of(kind, "*"), cb=deliver)

    async def consume(self, consumer: str, kind: type[M], handler: Callable[[M], Awaitable[object]]) -> None:
        """Tells one replica, at least once, until cancelled. The handler must be idempotent."""
        name = f"{consumer}-{kind.DESCRIPTOR.name}"
        config = ConsumerConfig(
            durable_name=name,
            filter_subject=subject_of(kind, "*"),
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=10,
        )
        await self.jetstream.add_consumer(STREAM, config)
        subscription = await self.jetstream.pull_subscribe_bind(name, STREAM)
        try:
            while True:
                try:
                    (message,) = await subscription.fetch(timeout=5)
                except TimeoutError:
                    continue
                with telemetry.span(name, message.headers):
                    try:
                        await handler(kind.FromString(message.data))
                    except Exception:
                        log.exception("An event will be handled again", extra={"consumer": name})
                        await message.nak(delay=RETRY_S)
                    else:
                        await message.ack()
        finally:
            await subscription.unsubscribe()

    async def retained(self) -> tuple[int, int]:
        """The first and last sequence numbers that JetStream has."""
        state = (await self.jetstream.stream_info(STREAM)).state
        return state.first_seq, state.last_seq

    async def follow(self, project_id: str, after: int) -> AsyncGenerator[tuple[int, str, bytes], None]:
        """A project's events after a sequence number, then live ones, as (sequence, type name, payload)."""
        config = ConsumerConfig(deliver_policy=DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1)
        subscription = await self.jetstream.subscribe(
            f"{STREAM}.{project_id}.*", stream=STREAM, config=config, ordered_consumer=True
        )
        try:
            async for message in subscription.messages:
                yield message.metadata.sequence.stream, message.subject.rpartition(".")[2], message.data
        finally:
            await subscription.unsubscribe()

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self.nats.close(), 2)
        except (OSError, nats.errors.Error):
            log.warning("NATS was out of reach at shutdown")
