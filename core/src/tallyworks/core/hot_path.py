"""Connections for the few statements that every call or step waits for.

They are the driver's own, since SQLAlchemy's pool and results take longer than such a statement does.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.asyncpg import dialect

CONNECTIONS = 6
STATEMENT_TIMEOUT_S = 15
# Every statement here goes by key. A plan made while a table was empty would scan it for good.
_PLAN_ONCE = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"


class HotPath:
    """Each statement commits alone."""

    def __init__(self, connect: Callable[[], Awaitable["asyncpg.Connection[asyncpg.Record]"]]) -> None:
        async def prepared(*_: Any, **__: Any) -> "asyncpg.Connection[asyncpg.Record]":
            connection = await connect()
            await connection.execute(_PLAN_ONCE)
            return connection

        async def keep(_: object) -> None:
            """Statements here leave nothing on a connection, so a reset would be a wasted round trip."""

        self._pool = asyncpg.create_pool(min_size=0, max_size=CONNECTIONS, connect=prepared, reset=keep)

    async def close(self) -> None:
        (await self._pool).terminate()

    async def fetch(self, statement: str, *values: Any) -> list[asyncpg.Record]:
        try:
            return await (await self._pool).fetch(statement, *values, timeout=STATEMENT_TIMEOUT_S)
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if isinstance(error, ValueError):
                raise
            raise ConnectionError("PostgreSQL does not answer") from error

    async def scalar(self, statement: sa.TextClause, values: Mapping[str, Any]) -> Any:
        text, names = _positional(statement)
        rows = await self.fetch(text, *(values[name] for name in names))
        return rows[0][0] if rows else None


@cache
def _positional(statement: sa.TextClause) -> tuple[str, list[str]]:
    compiled = statement.compile(dialect=dialect())  # type: ignore[no-untyped-call]
    return compiled.string, compiled.positiontup or []
