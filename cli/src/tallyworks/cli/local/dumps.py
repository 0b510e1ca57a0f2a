"""The services' schemas, out of a PostgreSQL and into one."""

import asyncio
import subprocess
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import asyncpg

from tallyworks.cli.local import postgres
from tallyworks.cli.local.environment import GRPC_SERVICES
from tallyworks.cli.output import Problem

T = TypeVar("T")
SCHEMAS = ("gateway", *GRPC_SERVICES)


@dataclass(frozen=True)
class Server:
    url: str = field(repr=False)
    binaries: Path

    def dump(self, file: Path, meanwhile: Callable[[], T]) -> T:
        """Takes the database at the moment of `meanwhile`, which to a restored run is just a crash.

        For that moment no job can append to its log, so none gets further ahead of it than one step.
        """

        async def take() -> T:
            async with AsyncExitStack() as cleanup:
                reader, holder = await self._connect(cleanup), await self._connect(cleanup)
                await reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
                async with holder.transaction():
                    await holder.execute("LOCK execution.events IN SHARE MODE")
                    snapshot = await reader.fetchval("SELECT pg_export_snapshot()")
                    seen = meanwhile()
                # The default, gzip, is many times slower on the hexadecimal in which logs are dumped.
                form = ("--format=custom", "--compress=zstd", "--file", file)
                parts = (*(f"--schema={name}" for name in SCHEMAS), "--extension=vector")
                self._client("pg_dump", f"--snapshot={snapshot}", *form, *parts)
                return seen

        try:
            return asyncio.run(take())
        except (asyncpg.PostgresError, OSError) as error:
            raise Problem(f"The database cannot be read: {error}") from error

    def load(self, file: Path) -> None:
        """All or nothing. It fails where one of the schemas exists, and needs no superuser."""
        as_own = ("--no-owner", "--no-privileges", "--no-comments")
        self._client("pg_restore", "--single-transaction", *as_own, file)

    async def _connect(self, cleanup: AsyncExitStack) -> "asyncpg.Connection[asyncpg.Record]":
        connection = await asyncpg.connect(self.url)
        cleanup.push_async_callback(connection.close)
        return connection

    def _client(self, name: str, *arguments: str | Path) -> None:
        # Anyone on the machine can read a command line.
        password = urlsplit(self.url).password or ""
        command = [self.binaries / name, "--dbname", self.url.replace(f":{password}@", "@", 1), *arguments]
        variables = postgres.environment() | {"PGPASSWORD": unquote(password)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise Problem(f"{name} failed: {done.stderr.strip()}")
