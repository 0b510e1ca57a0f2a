import asyncio

import asyncpg
from yarl import URL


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
