"""Mirrors of repositories that are reached in a way of their own: in a mounted folder, or on a runner."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tallyworks.core.errors import Refusal
from tallyworks.core.folders import is_below
from tallyworks.core.names import RUNNER
from tallyworks.core.runtime import Runtime
from tallyworks.core.settings import Settings
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import GitError
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY
from tallyworks.v1.runner_pb2 import GitRequest, GitStart
from tallyworks.v1.runner_pb2_grpc import LocationServiceStub

CHUNK_BYTES = 256 * 1024
LAST_WORDS_S = 30


class Locations:
    def __init__(self, runtime: Runtime) -> None:
        self._settings = runtime.settings
        self._broker = runtime.client(LocationServiceStub, "broker")

    def kind_of(self, location: str, project_id: str) -> Callable[..., Mirror]:
        if location == RUNNER:
            return partial(OnRunner, broker=self._broker, start=GitStart(project_id=project_id))
        return partial(Mounted, settings=self._settings) if location.startswith("/") else Mirror


@dataclass(frozen=True, kw_only=True)
class Mounted(Mirror):
    settings: Settings

    async def _with_origin(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        """The folder is checked each time, since it may have become a link, or the base may have changed."""
        if not self.settings.local and not is_below(self.origin, self.settings.mount_base):
            message = f"{self.origin} is not below TALLYWORKS_MOUNT_BASE. Give the project a folder that is."
            raise Refusal(ERROR_CODE_REPOSITORY, message)
        if not Path(self.origin).exists():
            message = f"The folder {self.origin} does not exist. Put the repository there, or name another."
            raise Refusal(ERROR_CODE_REPOSITORY, message)
        try:
            return await _unguarded(self)._with_origin(*arguments)
        except GitError as error:
            if re.search(r"does not appear to be a git repository|invalid gitfile", error.complaint):
                message = f"{self.origin} is not a git repository's top folder. Name one that is."
                raise Refusal(ERROR_CODE_REPOSITORY, message) from None
            raise


@dataclass(frozen=True, kw_only=True)
class OnRunner(Mirror):
    """git speaks its own protocol to a port that is open for one command, and the broker passes it on."""

    broker: LocationServiceStub
    start: GitStart

    async def push(self, commit: str, branch: str, *, into_checkout: bool = False, new: bool = False) -> None:
        start = GitStart(project_id=self.start.project_id, push=branch, into_checkout=into_checkout)
        await Mirror.push(replace(self, start=start), commit, branch, into_checkout=into_checkout, new=new)

    async def _with_origin(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        secret = secrets.token_hex(16)
        relays: list[asyncio.Task[Refusal | None]] = []

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relays.append(asyncio.create_task(self._relay(secret, reader, writer)))

        server = await asyncio.start_server(accept, "127.0.0.1", 0)
        address = f"git://127.0.0.1:{server.sockets[0].getsockname()[1]}/{secret}"
        # In a variable, since other users of the machine can read a command's arguments.
        way = {
            "GIT_ALLOW_PROTOCOL": "git",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{address}.insteadOf",
            "GIT_CONFIG_VALUE_0": RUNNER,
        }
        try:
            answer = await _unguarded(self)._with_origin(*arguments, variables=way)
            await _ended(relays)
            return answer
        except Refusal as failure:
            if isinstance(failure, GitError):
                failure = GitError(
                    arguments[0], failure.complaint.replace(address, RUNNER).replace(secret, "")
                )
            # Where the relay was refused, git only saw a connection that closed.
            raise await _ended(relays) or failure from None
        finally:
            server.close()
            for relay in relays:
                relay.cancel()

    async def _relay(
        self, secret: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Refusal | None:
        async def frames() -> AsyncIterator[GitRequest]:
            yield GitRequest(start=self.start)
            with suppress(ConnectionError):
                while data := await reader.read(CHUNK_BYTES):
                    yield GitRequest(data=data)

        try:
            request = await reader.readexactly(int(await reader.readexactly(4), 16) - 4)
            if secrets.compare_digest(request.partition(b" /")[2].partition(b"\0")[0], secret.encode()):
                call = self.broker.Git(frames())
                try:
                    async for frame in call:
                        writer.write(frame.data)
                        await writer.drain()
                finally:
                    call.cancel()
        except Refusal as refusal:
            return refusal
        except (ValueError, EOFError, ConnectionError):
            pass
        finally:
            writer.close()
        return None


def _unguarded(mirror: Mirror) -> Mirror:
    """Without the token and the guard that are for hosts on the network."""
    return Mirror(mirror.path, mirror.origin)


async def _ended(relays: list[asyncio.Task[Refusal | None]]) -> Refusal | None:
    done = (await asyncio.wait(relays, timeout=LAST_WORDS_S))[0] if relays else set()
    return next(filter(None, (relay.result() for relay in done)), None)
