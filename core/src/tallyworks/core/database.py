"""A service's own schema in PostgreSQL."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Protocol

import asyncpg
import sqlalchemy as sa
from google.protobuf.message import Message
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from tallyworks.core import telemetry
from tallyworks.core.bus import subject_of
from tallyworks.core.hot_path import HotPath

Result = sa.CursorResult[Any]
Values = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

OUTBOX = sa.table("outbox", *map(sa.column, ("position", "id", "subject", "payload", "traceparent")))
# A frozen process must not keep its row locks from the one that takes over. The first limit alone would miss
# one that froze between preparing a statement and running it, which PostgreSQL does not count as idle.
TRANSACTION_LIMITS = {"idle_in_transaction_session_timeout": "15s", "transaction_timeout": "30s"}
# How many long turns a process has at once, and when one that is frozen loses them.
LONG_TURNS = 8
LONG_TURN_LIMIT = "120s"
_LOST = (
    ConnectionError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TooManyConnectionsError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.TransactionTimeoutError,
    # What the driver raises between the server's farewell on an idle connection and that connection's end.
    asyncpg.InternalClientError,
)


class Queries(Protocol):
    """The database, where each statement commits alone, or a transaction."""

    async def execute(self, statement: sa.Executable, values: Values = None) -> Result: ...


class Transaction:
    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection
        self.published = False

    async def execute(self, statement: sa.Executable, values: Values = None) -> Result:
        return await self.connection.execute(statement, values)

    async def scalar(self, statement: sa.TextClause, values: Mapping[str, Any]) -> Any:
        return await self.connection.scalar(statement, values)

    async def take_turn(self, name: str) -> None:
        """Waits for any other transaction that has taken this name, and keeps it until its own end."""
        await self.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name))))

    async def publish(self, event: Message, project_id: str = "") -> None:
        """The event goes out if, and only if, this transaction commits."""
        row = {
            "subject": subject_of(type(event), project_id),
            "payload": event.SerializeToString(),
            "traceparent": telemetry.traceparent(),
        }
        await self.execute(OUTBOX.insert(), row)
        self.published = True


def _replace_if_closed(connection: Any, *_: object) -> None:
    """The driver sees an idle connection end when the server restarts, so no ping is needed."""
    if connection.driver_connection.is_closed():
        raise sa.exc.DisconnectionError


class Database:
    def __init__(self, url: str, schema: str) -> None:
        self.url = url
        self.schema = schema
        # Set after a commit that wrote to the outbox, to wake the relay.
        self.outbox_written = asyncio.Event()
        # Two pools, so that transactions which wait for a lock cannot hold up the renewal of a lease.
        self.engine = self._pool("READ COMMITTED", **TRANSACTION_LIMITS)
        self._autocommit = self._pool("AUTOCOMMIT")
        self._long_turns = asyncio.Semaphore(LONG_TURNS)
        self.hot_path = HotPath(self.connect)

    def _pool(self, isolation_level: str, **settings: str) -> AsyncEngine:
        engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=partial(self.connect, **settings),
            isolation_level=isolation_level,
            # A connection beyond the pool's size would be made, and its statements prepared, for each use.
            pool_size=12,
            max_overflow=0,
            pool_use_lifo=True,
        )
        sa.event.listen(engine.sync_engine, "checkout", _replace_if_closed)
        return engine

    async def close(self) -> None:
        await self.engine.dispose()
        await self._autocommit.dispose()
        await self.hot_path.close()

    @property
    def server_settings(self) -> dict[str, str]:
        return {
            "search_path": f"{self.schema},public",
            "application_name": f"tallyworks-{self.schema}",
            "timezone": "UTC",
        }

    async def connect(self, **settings: str) -> "asyncpg.Connection[asyncpg.Record]":
        try:
            return await asyncpg.connect(
                self.url, server_settings=self.server_settings | settings, timeout=10
            )
        except (OSError, asyncpg.ObjectNotInPrerequisiteStateError) as error:
            raise ConnectionError("PostgreSQL does not answer") from error

    async def execute(self, statement: sa.Executable, values: Values = None) -> Result:
        async with self._autocommit.connect() as connection:
            return await connection.execute(statement, values)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self.engine.begin() as connection:
            transaction = Transaction(connection)
            yield transaction
        if transaction.published:
            self.outbox_written.set()

    @asynccontextmanager
    async def long_turn(self, name: str) -> AsyncIterator[None]:
        """Like `take_turn`, for work that waits on another server for longer than a transaction may last."""
        async with self._long_turns:
            connection = await self.connect(idle_session_timeout=LONG_TURN_LIMIT)
            try:
                await connection.execute("SELECT pg_advisory_lock(hashtext($1))", name)
                yield
            finally:
                connection.terminate()


def caused_by(error: BaseException | None, kinds: type[Exception] | tuple[type[Exception], ...]) -> bool:
    """SQLAlchemy wraps the driver's exceptions, which are the precise ones."""
    return error is not None and (isinstance(error, kinds) or caused_by(error.__cause__, kinds))


def is_outage(error: BaseException) -> bool:
    """Whether a statement failed because the database was out of reach. It may have committed."""
    if isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated:
        return True
    return caused_by(error, (*_LOST, sa.exc.TimeoutError))
