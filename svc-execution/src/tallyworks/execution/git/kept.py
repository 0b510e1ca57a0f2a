"""A bare repository on the data volume. Only the platform writes to it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from pathlib import Path

from tallyworks.execution.git.process import git, make_bare, running

CHUNK_BYTES = 256 * 1024
_PROTECTION = ("receive.denyNonFastForwards", "receive.denyDeletes")


@dataclass(frozen=True)
class Kept:
    path: Path

    async def exists(self) -> bool:
        return self.path.exists()

    async def create(self, *, public: bool) -> None:
        await make_bare(self.path)

    async def is_protected(self, branch: str) -> bool:
        return bool(await git(self.path, "config", "--get", _PROTECTION[-1], accept=(0, 1)))

    async def protect(self, branch: str) -> None:
        """git has these settings only for all branches at once."""
        for setting in _PROTECTION:
            await git(self.path, "config", setting, "true")

    async def upload(self, wants: bytes | None, *, version_2: bool) -> AsyncGenerator[bytes, None]:
        """One exchange of git's smart HTTP protocol for reading. With no `wants`, the first."""
        arguments = ["upload-pack", "--strict", "--stateless-rpc", *["--advertise-refs"] * (wants is None)]
        variables = {"GIT_PROTOCOL": "version=2" if version_2 else ""}
        async with running(
            self.path, *arguments, str(self.path), feed=wants or b"", variables=variables
        ) as output:
            if wants is None and not version_2:
                yield b"001e# service=git-upload-pack\n0000"
            while chunk := await output.read(CHUNK_BYTES):
                yield chunk
