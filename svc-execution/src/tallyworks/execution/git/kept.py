"""A bare repository on the data volume. Only the platform writes to it."""

from dataclasses import dataclass
from pathlib import Path

from tallyworks.execution.git.process import git, make_bare

_PROTECTION = ("receive.denyNonFastForwards", "receive.denyDeletes")


@dataclass(frozen=True)
class Kept:
    path: Path

    async def exists(self) -> bool:
        return self.path.exists()

    async def create(self, trunk: str) -> None:
        await make_bare(self.path, trunk)

    async def is_protected(self, branch: str) -> bool:
        return bool(await git(self.path, "config", "--get", _PROTECTION[-1], accept=(0, 1)))

    async def protect(self, branch: str) -> None:
        """git has these settings only for all branches at once."""
        for setting in _PROTECTION:
            await git(self.path, "config", setting, "true")
