import asyncio
import time

import pytest
import sqlalchemy as sa

from tallyworks.core.database import TRANSACTION_LIMITS, Database, is_outage

PID = sa.text("SELECT pg_backend_pid()")


@pytest.fixture
async def db(postgres_url):
    db = Database(postgres_url, "public")
    yield db
    await db.close()


async def test_a_pooled_connection_that_the_server_ended_fails_no_request(db):
    before = (await db.execute(PID)).scalar()
    other = await db.connect()
    await other.execute("SELECT pg_terminate_backend($1, 5000)", before)
    await other.close()
    assert (await db.execute(PID)).scalar() != before


async def test_a_transaction_that_a_frozen_process_lost_is_an_outage(db):
    async def freeze():
        async with db.transaction() as tx:
            await tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 10"))
            # Blocks the loop, so that the server's farewell is still unread.
            time.sleep(0.2)
            await tx.execute(PID)

    (error,) = await asyncio.gather(freeze(), return_exceptions=True)
    assert is_outage(error)


async def test_a_process_that_froze_halfway_through_a_statement_loses_its_locks(postgres_url, monkeypatch):
    monkeypatch.setitem(TRANSACTION_LIMITS, "transaction_timeout", "1s")
    db, lock = Database(postgres_url, "public"), sa.select(sa.func.pg_advisory_xact_lock(1))

    async def freeze():
        async with db.transaction() as tx:
            await tx.execute(lock)
            await (await tx.connection.get_raw_connection()).driver_connection.prepare("SELECT 2")
            await asyncio.wait_for(db.execute(lock), 10)
            await tx.execute(PID)

    (error,) = await asyncio.gather(freeze(), return_exceptions=True)
    await db.close()
    assert is_outage(error)
