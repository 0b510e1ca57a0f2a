"""Runs git in a mirror."""

import asyncio
import os
import re
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, ERROR_CODE_UNAVAILABLE

TIMEOUT_S = 1800
LOCK_WAIT_S = 10
TRUNK = "main"
NAME = "Tallyworks"
EMAIL = "tallyworks@localhost"
_CONFIG = (
    "core.hooksPath=/dev/null",
    "core.fsync=committed",
    f"core.filesRefLockTimeout={LOCK_WAIT_S * 1000}",
    "diff.suppressBlankEmpty=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
)
_OPTIONS = [word for setting in _CONFIG for word in ("-c", setting)]
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_ALLOW_PROTOCOL": "file:http:https:ssh",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
    "GIT_AUTHOR_NAME": NAME,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": NAME,
    "GIT_COMMITTER_EMAIL": EMAIL,
}

# Another git moved the ref meanwhile, such as one that a dead worker left running.
_OVERTAKEN = re.compile(r"cannot lock ref .*(but expected|reference already exists)")
_LOCKED = re.compile(r"Unable to create '(.+\.lock)': File exists")


class GitError(Refusal):
    def __init__(self, command: str, complaint: str) -> None:
        code = ERROR_CODE_UNAVAILABLE if _OVERTAKEN.search(complaint) else ERROR_CODE_REPOSITORY
        super().__init__(code, f"git {command} failed: {complaint}")
        self.complaint = complaint


def for_remote(host: str, token: str, config: Mapping[str, str]) -> dict[str, str]:
    """Variables that set `config`. A token goes to its host alone, and no helper of the machine sees it."""
    if token:
        helper = '!f() { printf "username=x-access-token\\npassword=%s\\n" "$HOST_TOKEN"; }; f'
        config = {**config, "credential.helper": "", f"credential.{host}.helper": helper}
    variables = {"GIT_CONFIG_COUNT": str(len(config)), "HOST_TOKEN": token} if config else {}
    for place, (name, value) in enumerate(config.items()):
        variables |= {f"GIT_CONFIG_KEY_{place}": name, f"GIT_CONFIG_VALUE_{place}": value}
    return variables


@asynccontextmanager
async def running(
    mirror: Path,
    *arguments: str,
    feed: bytes | IO[bytes] = b"",
    accept: Collection[int] = (0,),
    variables: Mapping[str, str] | None = None,
    into: IO[bytes] | None = None,
) -> AsyncIterator[asyncio.StreamReader]:
    """git's output. If that is read to its end, a failure is raised; if not, git is stopped.

    With `into`, the output goes to that file, and the stream only ends when git does.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TALLYWORKS_")}
    with ExitStack() as files:
        # Not pipes: a full one would stall git.
        errors = files.enter_context(TemporaryFile())
        if feed and isinstance(feed, bytes):
            given, feed = feed, files.enter_context(TemporaryFile())
            feed.write(given)
            feed.seek(0)
        # Not a pipe: uvloop closes one twice, and the second time may hit a file of another thread's.
        ours, theirs = socket.socketpair()
        files.enter_context(theirs)
        output, connection = await asyncio.open_connection(sock=ours)
        files.callback(connection.close)
        # Not uvloop's own, which copies this whole process and holds up every agent meanwhile.
        process = subprocess.Popen(
            ["git", *_OPTIONS, f"--git-dir={mirror}", *arguments],
            stdin=subprocess.DEVNULL if isinstance(feed, bytes) else feed,
            stdout=into or theirs.fileno(),
            pass_fds=[theirs.fileno()] if into else (),
            stderr=errors,
            env={**inherited, **_VARIABLES, **(variables or {})},
            # With no terminal, ssh fails where it would have asked.
            start_new_session=True,
        )
        theirs.close()
        loop = asyncio.get_running_loop()
        overdue = loop.call_later(TIMEOUT_S, process.terminate)
        try:
            with suppress(asyncio.IncompleteReadError):
                yield output
            if output.at_eof() and await _status(process) not in accept:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 100_000))
                said = errors.read().decode(errors="replace").strip()
                _clear_stale_lock(mirror, said)
                late = overdue.when() <= loop.time()
                raise GitError(arguments[0], f"it timed out after {TIMEOUT_S} s." if late else said[-1000:])
        finally:
            overdue.cancel()
            process.terminate()
            await _status(process)


def _clear_stale_lock(mirror: Path, complaint: str) -> None:
    """A git that was killed leaves its ref locked for good. One that lives holds a lock for a moment."""
    locked = _LOCKED.search(complaint)
    if locked and (lock := Path(locked[1]).resolve()).is_relative_to(mirror.resolve() / "refs"):
        with suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > LOCK_WAIT_S / 2:
                lock.unlink()
        raise Refusal(ERROR_CODE_UNAVAILABLE, "A git that crashed had left a ref locked. Try again.")


async def _status(process: subprocess.Popen[bytes]) -> int:
    """Of one that is about to end."""
    while (status := process.poll()) is None:
        await asyncio.sleep(0.001)
    return status


async def git(
    mirror: Path,
    *arguments: str,
    feed: bytes | IO[bytes] = b"",
    accept: Collection[int] = (0,),
    variables: Mapping[str, str] | None = None,
) -> bytes:
    async with running(mirror, *arguments, feed=feed, accept=accept, variables=variables) as output:
        return await output.read()


async def blobs(mirror: Path, ids: Iterable[str]) -> bytes:
    """Each between two newlines. Through a file, since git writes each alone and would wake us as often."""
    feed = "".join(f"{each}\n" for each in ids).encode()
    with TemporaryFile() as file:
        async with running(mirror, "cat-file", "--batch=", "--buffer", feed=feed, into=file) as ending:
            await ending.read()
        file.seek(0)
        return file.read()


async def beginning(mirror: Path, max_bytes: int, *arguments: str) -> tuple[bytes, bool]:
    """The start of git's output, and whether there was more."""
    async with running(mirror, *arguments) as output:
        try:
            read = await output.readexactly(max_bytes + 1)
        except asyncio.IncompleteReadError as short:
            read = short.partial
    return read[:max_bytes], len(read) > max_bytes


async def make_bare(path: Path) -> None:
    """The repository appears whole or not at all, however many processes make it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft.git")
        await git(draft, "init", "--quiet", "--bare", "--template=", f"--initial-branch={TRUNK}")
        # The receiving end of a push gets none of the sender's settings.
        await git(draft, "config", "core.fsync", "committed")
        try:
            draft.rename(path)
        except OSError:
            if not path.exists():
                raise
