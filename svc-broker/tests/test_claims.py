import asyncio

import asyncpg
import pytest

from tallyworks.broker.sandboxes import id_of


@pytest.mark.parametrize(("ending", "files"), [("ROLLBACK", "ran"), ("COMMIT", "")])
async def test_a_command_waits_for_its_claim_and_runs_only_if_it_wins(box, stack, ending, files):
    rival = await asyncpg.connect(stack.settings.database_url.get_secret_value())
    await rival.execute("BEGIN")
    await rival.execute("INSERT INTO broker.execs (sandbox_id, exec_id) VALUES ($1, 'x')", id_of(box.ref))
    running = asyncio.create_task(box.run("touch ran", exec_id="x"))
    await asyncio.sleep(0.3)
    assert await box.say("ls") == ""

    await rival.execute(ending)
    await rival.close()
    await running
    assert await box.say("ls") == files
