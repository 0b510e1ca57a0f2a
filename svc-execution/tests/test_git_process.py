import asyncio
import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uvloop

from tallyworks.core.errors import Refusal
from tallyworks.execution.git import process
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


async def test_a_ref_that_a_killed_git_left_locked_moves_at_the_next_try(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_OPTIONS", [])
    await process.make_bare(mirror := tmp_path / "mirror.git")
    tree = (await git(mirror, "mktree")).decode().strip()
    (lock := mirror / "refs" / "work.lock").touch()
    os.utime(lock, (0, 0))
    with pytest.raises(Refusal) as refusal:
        await git(mirror, "update-ref", "refs/work", tree)
    assert refusal.value.passing
    await git(mirror, "update-ref", "refs/work", tree)
    assert (await git(mirror, "rev-parse", "refs/work")).decode().strip() == tree


def test_no_descriptor_of_gits_is_closed_twice(tmp_path, monkeypatch):
    """uvloop closes a pipe's number and then its file, by when another thread may own that number."""
    late, opening = [], io.open

    class Watched(io.FileIO):
        def close(self):
            if not self.closed and not Path(f"/dev/fd/{self.fileno()}").exists():
                late.append(self.fileno())
            super().close()

    def watching(file, mode="r", *rest, **options):
        return (
            Watched(file) if isinstance(file, int) and mode == "rb" else opening(file, mode, *rest, **options)
        )

    monkeypatch.setattr(io, "open", watching)
    with ThreadPoolExecutor() as thread:
        assert thread.submit(uvloop.run, git(tmp_path, "version")).result().startswith(b"git version")
    assert late == []
