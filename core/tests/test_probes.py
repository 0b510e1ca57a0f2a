import asyncio

import aiohttp
import pytest
import sqlalchemy as sa

from tallyworks.cli.local.system import free_port
from tallyworks.core import runtime
from tallyworks.core.migrations import NewerDatabase, migrate


async def test_a_process_is_ready_only_between_its_start_and_its_stop(stack):
    address = f"127.0.0.1:{free_port()}"
    settings = stack.settings.model_copy(update={"probe_address": address, "drain_delay_s": 600})
    started, seen = asyncio.Event(), []

    async def probe(_=None):
        async with aiohttp.ClientSession(f"http://{address}") as client:
            seen.append([(await client.get(path)).status for path in ("/livez", "/healthz", "/readyz")])

    async def live():
        async with runtime.running("catalog", settings, probe):
            started.set()
            await asyncio.Future()

    service = asyncio.create_task(live())
    await started.wait()
    await probe()
    service.cancel()
    await probe()
    assert not service.done()
    service.cancel()
    await asyncio.wait([service])
    assert seen == [[200, 200, 503], [200, 200, 200], [200, 200, 503]]


async def test_the_outboxs_lag_grows_while_its_oldest_event_stays(stack):
    service = runtime.Runtime("backlog", stack.settings)
    await migrate(service.db)
    await service.db.execute(sa.text("INSERT INTO outbox (subject, payload) VALUES ('stuck', '')"))
    assert b"tallyworks_outbox_lag_seconds 0.0\n" in await service.metrics.scrape()
    later = await service.metrics.scrape()
    assert b"tallyworks_outbox_lag_seconds 0.0\n" not in later
    assert b"tallyworks_outbox_events 1.0\n" in later
    await service.db.close()


async def test_data_that_a_later_release_has_migrated_is_left_alone(stack):
    db = runtime.Runtime("broker", stack.settings).db
    await migrate(db)
    await db.execute(sa.text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(NewerDatabase, match="later release"):
        await migrate(db)
    await db.close()
