import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop

from tallyworks.execution.git.process import git


@pytest.mark.parametrize("feed", [b"", b"never read"])
def test_git_may_end_before_a_busy_service_looks_again(tmp_path, feed):
    async def hog():
        while True:
            time.sleep(0.03)
            await asyncio.sleep(0)

    async def main():
        hogging = asyncio.create_task(hog())
        try:
            return await git(tmp_path, "version", feed=feed)
        finally:
            hogging.cancel()

    with ThreadPoolExecutor() as thread:
        assert thread.submit(uvloop.run, main()).result().startswith(b"git version")
