import asyncio

import asyncpg
import pytest
from yarl import URL

from tallyworks.broker import journal
from tallyworks.core.database import Database
from tallyworks.v1 import broker_pb2 as pb


@pytest.fixture(scope="module")
def backend():
    return "bubblewrap"


async def test_a_command_that_ends_while_the_database_is_away_keeps_its_result(box, stack, postgres_url):
    script = "touch begun; until [ -e go ]; do sleep 0.02; done; echo built"
    first = asyncio.create_task(box.say(script, exec_id="build"))
    await box.until("[ -e begun ]")
    (project,) = stack.settings.data_dir.glob(f"broker/*/sandboxes/{box.ref.project_id}-*/project")

    name = URL(stack.settings.database_url.get_secret_value()).name
    admin = await asyncpg.connect(postgres_url)
    await admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    await admin.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", name
    )
    (project / "go").touch()
    await asyncio.sleep(0.5)
    await admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await admin.close()

    assert await first == await box.say(script, exec_id="build") == "built"


async def test_the_journal_drops_results_first_and_ids_much_later(box, stack):
    db = Database(stack.settings.database_url.get_secret_value(), "broker")
    stack.cleanup.push_async_callback(db.close)
    execs = journal.execs
    for exec_id, age in {"aged": journal.RESULTS_KEPT, "ancient": journal.IDS_KEPT}.items():
        await box.say("echo first", exec_id=exec_id)
        await db.execute(
            execs.update().where(execs.c.exec_id == exec_id).values(started_at=execs.c.started_at - age)
        )
    await box.say("echo first", exec_id="recent")
    await journal.prune(db)
    assert await box.say("echo second", exec_id="recent") == "first"
    assert (await box.run("echo second", exec_id="aged")).ending == pb.ENDING_UNKNOWN
    assert await box.say("echo second", exec_id="ancient") == "second"
