"""Starts the gateway."""

import asyncio
import socket
from contextlib import AbstractContextManager, nullcontext, suppress

import uvicorn

from tallyworks.core.runtime import Runtime
from tallyworks.gateway import accounts, passwords, runners
from tallyworks.gateway.app import build_app
from tallyworks.gateway.context import Gateway, HttpSettings
from tallyworks.gateway.webhooks.sender import Sender
from tallyworks.v1.accounts_pb2 import AccessChanged

# Longer than clients and proxies usually keep an idle connection. One that is closed just as they use it
# again loses a POST, which they do not repeat.
KEEP_ALIVE_S = 75


class Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stop = asyncio.Event()

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, to ask whether to stop. Tick 0 renews the Date header."""
        while not self.stop.is_set():
            await self.on_tick(0)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stop.wait(), 1)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The runtime handles them."""
        return nullcontext()


async def start(runtime: Runtime, http: HttpSettings | None = None) -> None:
    http = http or HttpSettings()
    listener = socket.create_server((http.http_host, http.http_port), backlog=2048)
    # uvloop sets this, but asyncio's own loop does not for such a socket, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    http.http_port = listener.getsockname()[1]
    gateway = Gateway(runtime, http)
    await runtime.bus.listen(AccessChanged, lambda event: gateway.forget_people())
    runtime.every(3600, lambda: passwords.forget_old_tries(runtime.db))
    runtime.every(3600, lambda: accounts.forget_expired(runtime.db))
    runtime.every(3600, lambda: runners.forget_old(runtime.db))
    Sender(runtime).start()

    config = uvicorn.Config(
        build_app(gateway),
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=round(runtime.settings.drain_s),
    )
    server = Server(config)
    serving = asyncio.create_task(server.serve([listener]))

    async def drain() -> None:
        server.should_exit = True
        server.stop.set()
        # uvicorn closes sockets itself, but would wait for subscriptions over HTTP, which never end.
        await asyncio.wait([serving], timeout=1)
        gateway.stopping = True
        gateway.forget_people()
        await serving

    runtime.cleanup.push_async_callback(drain)
