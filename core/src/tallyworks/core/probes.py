"""What an orchestrator asks of a process, over HTTP on a port of its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import sqlalchemy as sa
from aiohttp import web

if TYPE_CHECKING:
    from tallyworks.core.runtime import Runtime

DATABASE_TIMEOUT_S = 2

Findings = dict[str, bool]


class Probes:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime

    async def live(self) -> Findings:
        """A restart mends no dependency, so it asks none. An answer shows that the event loop turns."""
        return {"live": True}

    async def health(self) -> Findings:
        return {"postgres": await self._database_answers(), "nats": self._runtime.bus.nats.is_connected}

    async def ready(self) -> Findings:
        """Work goes on without NATS, since events wait in the outbox."""
        return {"serving": self._runtime.serving, "postgres": await self._database_answers()}

    async def _database_answers(self) -> bool:
        try:
            async with asyncio.timeout(DATABASE_TIMEOUT_S):
                await self._runtime.db.execute(sa.select(1))
        except Exception:
            return False
        return True


def _route(path: str, probe: Callable[[], Awaitable[Findings]]) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        findings = await probe()
        return web.json_response(findings, status=200 if all(findings.values()) else 503)

    return web.get(path, answer)


@asynccontextmanager
async def answering(runtime: "Runtime", address: str) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=await runtime.metrics.scrape(), content_type="text/plain")

    probes, app = Probes(runtime), web.Application()
    app.add_routes(
        [
            _route("/livez", probes.live),
            _route("/healthz", probes.health),
            _route("/readyz", probes.ready),
            web.get("/metrics", metrics),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        host, _, port = address.rpartition(":")
        await web.TCPSite(runner, host, int(port)).start()
        yield
    finally:
        await runner.cleanup()
