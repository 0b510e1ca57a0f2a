"""The repository on the runner's machine: which it may be, and git's side of a fetch or a push."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from tallyworks.broker.folders import is_repository
from tallyworks.broker.tunnel import CHUNK_BYTES
from tallyworks.core.errors import Refusal
from tallyworks.core.folders import real
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_REPOSITORY
from tallyworks.v1.runner_pb2 import GitRequest, GitStart

# As Linux and macOS have them, after links. A project may lie below the first, and not below the second.
ROOTS = """
    / /Applications /Users /Volumes /home /media /mnt /opt /private /private/tmp /private/var /root /run /srv
    /tmp /usr /usr/local /var /var/lib /var/tmp
"""
SYSTEM = """
    /Library /System /bin /boot /dev /etc /lib /lib64 /private/etc /proc /sbin /sys /usr/bin /usr/lib
    /usr/sbin /usr/share
"""
# Stashes, notes and other remotes' branches are not the platform's to see.
FETCH = ("uploadpack.hideRefs=refs", "uploadpack.hideRefs=!refs/heads", "uploadpack.hideRefs=!refs/tags")
PUSH = (
    *("receive.hideRefs=refs", "receive.hideRefs=!refs/heads"),
    *("receive.denyNonFastForwards=true", "receive.denyDeletes=true", "receive.fsckObjects=true"),
)


def usable_folder(path: str | Path, own: Path) -> Path:
    """Its real path. `own` is the product's folder."""
    folder, own = real(path), real(own)
    if str(folder) in ROOTS.split() or any(folder.is_relative_to(root) for root in SYSTEM.split()):
        problem = "is one of the system's folders"
    elif real(Path.home()).is_relative_to(folder):
        problem = "is, or holds, the home folder"
    elif folder.is_relative_to(own) or own.is_relative_to(folder):
        problem = "is, holds or lies in Tallyworks's own folder"
    else:
        return folder
    raise Refusal(ERROR_CODE_INVALID, f"{folder} {problem}. Name a folder of the project's own.")


def usable_repository(path: str | Path, own: Path) -> Path:
    folder = usable_folder(path, own)
    if not is_repository(folder):
        message = (
            f"There is no git repository at {folder} on the runner's machine. Clone it, or run `git init`."
        )
        raise Refusal(ERROR_CODE_REPOSITORY, message)
    return folder


def environment() -> dict[str, str]:
    """For git and the repository's hooks."""
    ours = ("TALLYWORKS_", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"LC_ALL": "C"}


async def serve(
    folder: Path, start: GitStart, frames: AsyncIterator[GitRequest]
) -> AsyncGenerator[bytes, None]:
    """A push can only add branches and move them forwards."""
    checked_out = f"receive.denyCurrentBranch={'updateInstead' if start.into_checkout else 'refuse'}"
    settings, program = ((*PUSH, checked_out), "receive-pack") if start.push else (FETCH, "upload-pack")
    with TemporaryFile() as errors:
        git = await asyncio.create_subprocess_exec(
            *("git", *(word for setting in settings for word in ("-c", setting)), program, str(folder)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=errors,
            env=environment(),
            start_new_session=True,
        )
        assert git.stdin
        assert git.stdout
        feeding = asyncio.create_task(_feed(frames, git.stdin))
        try:
            while data := await git.stdout.read(CHUNK_BYTES):
                yield data
            if await git.wait():
                errors.seek(0)
                said = errors.read(1000).decode(errors="replace").strip()
                # The git that hung up knows why, as when it asked for a branch that is not here.
                if "hung up unexpectedly" not in said:
                    raise Refusal(ERROR_CODE_REPOSITORY, f"git failed on the runner: {said}")
        finally:
            feeding.cancel()
            # Not a signal: a checkout that is being updated should be finished.
            git.stdin.close()
            if git.returncode is None and not start.push:
                with suppress(ProcessLookupError):
                    git.terminate()


async def _feed(frames: AsyncIterator[GitRequest], writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        async for frame in frames:
            writer.write(frame.data)
            await writer.drain()
    writer.close()
