"""Deletes folders. One with many files can take a minute, which no ticket should wait for."""

import asyncio
import logging
import subprocess
from pathlib import Path

from tallyworks.core.names import new_id

log = logging.getLogger(__name__)

PATIENCE_S = 0.5
# With more under way, callers wait, so that the disk is not filled faster than it is freed.
MAX_UNAWAITED = 4
POLL_S = 0.005


class Trash:
    """It moves a folder among the sandboxes, under a name of none, so a sweep finds what a stop leaves."""

    def __init__(self, sandboxes: Path) -> None:
        self._sandboxes = sandboxes
        self.deleting: dict[str, asyncio.Task[None]] = {}

    async def take(self, folder: Path) -> None:
        name = f"spare-{new_id()}"
        self._sandboxes.mkdir(exist_ok=True)
        task = self.deleting[name] = asyncio.create_task(_delete(folder.rename(self._sandboxes / name)))
        task.add_done_callback(lambda _: self.deleting.pop(name))
        await asyncio.wait([task], timeout=PATIENCE_S if len(self.deleting) <= MAX_UNAWAITED else None)

    async def close(self) -> None:
        for task in self.deleting.values():
            task.cancel()
        await asyncio.gather(*self.deleting.values(), return_exceptions=True)


async def _delete(folder: Path) -> None:
    """Unlike shutil's, these programs reach any depth. Neither follows a link that it meets."""
    if await _status("rm", "-rf", "--", folder):
        await _status("chmod", "-R", "u+rwX", "--", folder)
        if await _status("rm", "-rf", "--", folder):
            log.warning("Some files in %s cannot be deleted. Remove them by hand.", folder)


async def _status(*line: str | Path) -> int:
    # Neither in a thread, of which there are few, nor by uvloop, which copies this whole process.
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as program:
        try:
            while (status := program.poll()) is None:
                await asyncio.sleep(POLL_S)
        finally:
            program.kill()
    return status
