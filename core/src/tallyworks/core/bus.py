"""Events on NATS. An event is a protobuf message, and its subject is `events.PROJECT.TYPE`.

The stream `events` has the latest ones, for followers. The few that a service must act on are also in
the stream `inbox`, where no amount of progress can push them out.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeVar

import nats.errors
from google.protobuf.message import Message
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, StreamConfig
from nats.js.errors import APIError

from tallyworks.core import telemetry
from tallyworks.core.errors import conflict

M = TypeVar("M", bound=Message)
log = logging.getLogger(__name__)

STREAM = "events"
INBOX = "inbox"
RETENTION_S = 7 * 24 * 3600
RETENTION_BYTES = 16 * 2**20
INBOX_EVENTS = 1_000_000
# The types that go to the inbox.
CONSUMED = {
    "BudgetThresholdReached",
    "FormAnswered",
    "MilestoneReached",
    "QuestionAnswered",
    "RolesChanged",
    "StoryReturned",
}
STREAM_DIFFERS = 10058
RETRY_S = 2
# How long a request for the next event stands. nats-py ends it at once if the connection is lost.
PULL_S = 30
FOLLOWER_CHECK_S = 1
# How far a listener to broadcasts may fall behind before it misses some.
BROADCAST_BACKLOG = 256


def subject_of(kind: type[Message], project_id: str) -> str:
    return f"{STREAM}.{project_id or '_'}.{kind.DESCRIPTOR.name}"


def broadcast_subject(kind: type[Message], project_id: str) -> str:
    return f"live.{project_id}.{kind.DESCRIPTOR.name}"


class Envelope(NamedTuple):
    """An event's id, which is the same each time that it comes, and when the bus took it."""

    id: str
    at: datetime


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
        for stream in (
            StreamConfig(name=STREAM, max_bytes=RETENTION_BYTES),
            StreamConfig(name=INBOX, max_msgs=INBOX_EVENTS),
        ):
            try:
                await self.jetstream.add_stream(stream, subjects=[f"{stream.name}.>"], max_age=RETENTION_S)
            except APIError as error:
                # An operator may have given it replicas, or other limits.
                if error.err_code != STREAM_DIFFERS:
                    raise

    async def publish(self, subject: str, payload: bytes, headers: dict[str, str]) -> None:
        """Returns once it is stored. For the outbox's relay."""
        name = subject.rpartition(".")[2]
        subjects = (subject, f"{INBOX}.{name}") if name in CONSUMED else (subject,)
        await asyncio.gather(*(self.jetstream.publish(each, payload, headers=headers) for each in subjects))

    async def listen(self, kind: type[M], handler: Callable[[M], object]) -> None:
        """Tells every replica, at most once. For dropping caches and waking what also wakes by itself."""

        async def deliver(message: Msg) -> None:
            with telemetry.detail(f"process {kind.DESCRIPTOR.name}", message.headers):
                handler(kind.FromString(message.data))

        await self.nats.subscribe(subject_of(kind, "*"), cb=deliver)

    async def consume(
        self, consumer: str, kind: type[M], handler: Callable[[M, Envelope], Awaitable[object]]
    ) -> None:
        """Tells one replica, at least once, until cancelled. The handler must be idempotent."""
        assert kind.DESCRIPTOR.name in CONSUMED
        name = f"{consumer}-{kind.DESCRIPTOR.name}"
        config = ConsumerConfig(
            durable_name=name,
            filter_subject=f"{INBOX}.{kind.DESCRIPTOR.name}",
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=10,
        )
        await self.jetstream.add_consumer(INBOX, config)
        subscription = await self.jetstream.pull_subscribe_bind(name, INBOX)
        try:
            while True:
                try:
                    (message,) = await subscription.fetch(timeout=PULL_S)
                except TimeoutError:
                    continue
                with telemetry.span(name, message.headers):
                    try:
                        envelope = Envelope(
                            (message.headers or {})["Nats-Msg-Id"], message.metadata.timestamp
                        )
                        await handler(kind.FromString(message.data), envelope)
                    except Exception:
                        log.exception("An event will be handled again", extra={"consumer": name})
                        await message.nak(delay=RETRY_S)
                    else:
                        await message.ack()
        finally:
            await subscription.unsubscribe()

    async def broadcast(self, message: Message, project_id: str) -> None:
        """Tells whoever listens now. It is not stored, and is dropped while NATS is out of reach."""
        if self.nats.is_connected:
            with suppress(nats.errors.Error):
                await self.nats.publish(
                    broadcast_subject(type(message), project_id), message.SerializeToString()
                )

    async def broadcasts(self, kind: type[M], project_id: str) -> AsyncGenerator[M, None]:
        """A project's broadcasts from now on."""
        waiting: asyncio.Queue[bytes] = asyncio.Queue(BROADCAST_BACKLOG)

        async def keep(message: Msg) -> None:
            with suppress(asyncio.QueueFull):
                waiting.put_nowait(message.data)

        subscription = await self.nats.subscribe(broadcast_subject(kind, project_id), cb=keep)
        try:
            while True:
                yield kind.FromString(await waiting.get())
        finally:
            await subscription.unsubscribe()

    async def retained(self) -> tuple[int, int]:
        """The first and last sequence numbers that JetStream has."""
        state = (await self.jetstream.stream_info(STREAM)).state
        return state.first_seq, state.last_seq

    async def follow(self, project_id: str, after: int) -> AsyncGenerator[tuple[int, str, bytes], None]:
        """A project's events after a sequence number, then live ones, as (sequence, type name, payload).

        NATS passes over what it has dropped, so a follower that may have missed any is refused here.
        """
        config = ConsumerConfig(deliver_policy=DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1)
        subscription = await self.jetstream.subscribe(
            f"{STREAM}.{project_id}.*", stream=STREAM, config=config, ordered_consumer=True
        )
        try:
            consumer, checked_at = (await subscription.consumer_info()).name, time.monotonic()
            async for message in subscription.messages:
                # An outage ends the consumer, and nats-py makes another.
                if consumer != (consumer := message.metadata.consumer):
                    await self.require_all_after(after)
                # That starts at sequence 1 if the first had had nothing yet.
                if message.metadata.sequence.stream > after:
                    after = message.metadata.sequence.stream
                    yield after, message.subject.rpartition(".")[2], message.data
                if time.monotonic() - checked_at > FOLLOWER_CHECK_S:
                    await self.require_all_after(after)
                    checked_at = time.monotonic()
        finally:
            await subscription.unsubscribe()

    async def require_all_after(self, sequence: int) -> None:
        first, last = await self.retained()
        if not max(first - 1, 0) <= sequence <= last:
            raise conflict("The events after that cursor are no longer kept. Reload.")

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self.nats.close(), 2)
        except (OSError, nats.errors.Error):
            log.warning("NATS was out of reach at shutdown")
