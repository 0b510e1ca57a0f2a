"""Containers outlive a runner that is killed, so the next one finds them running."""

import asyncio
import socket
from types import SimpleNamespace

from tallyworks.broker.runner.__main__ import stay_connected
from tallyworks.broker.runner.options import Options
from tallyworks.broker.runner.service import Machine


async def test_a_runner_that_never_gets_through_stops_what_the_last_one_left(tmp_path):
    async def existing():
        return {"left"}

    stopped, told = asyncio.Queue(), []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        options = Options(url=url, project_id="p", machine="m", home=tmp_path, folder=tmp_path, linger_s=0)
        machine = Machine(options, SimpleNamespace(existing=existing, stop=stopped.put), told.append)
        dialling = asyncio.create_task(stay_connected(options, machine, "", told.append))
        try:
            assert await asyncio.wait_for(stopped.get(), 30) == "left"
        finally:
            dialling.cancel()
            await asyncio.wait([dialling])
