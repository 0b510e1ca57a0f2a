"""Copies a branch's files to a folder: one way, deleting nothing, and following no link."""

import os
import secrets
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from tallyworks.broker.runner.repository import environment
from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_INVALID, ERROR_CODE_REPOSITORY

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MODES = {b"100644": 0o644, b"100755": 0o755}
# macOS ignores these in names, so that ".g\u200cit" is ".git" there.
IGNORED_BY_HFS = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)


def require_apart(source: Path, target: Path) -> None:
    if target.is_relative_to(source) or source.is_relative_to(target):
        message = f"The mirror {target} is in or around the repository {source}. Name a folder beside it."
        raise Refusal(ERROR_CODE_INVALID, message)


def copy(source: Path, branch: str, target: Path) -> int:
    """Returns how many files were written. Links and submodules are left out."""
    require_apart(source, target)
    git = ["git", "-C", str(source)]
    listed = subprocess.run(
        [*git, "ls-tree", "-r", "-z", "--full-tree", f"refs/heads/{branch}"],
        capture_output=True,
        env=environment(),
    )
    if listed.returncode:
        raise Refusal(ERROR_CODE_REPOSITORY, f"The branch {branch} cannot be read on the runner.")
    written, path = 0, b""
    pipe = subprocess.PIPE
    with subprocess.Popen([*git, "cat-file", "--batch"], stdin=pipe, stdout=pipe, env=environment()) as blobs:
        assert blobs.stdin
        assert blobs.stdout
        try:
            target.mkdir(parents=True, exist_ok=True)
            for entry in listed.stdout.split(b"\0")[:-1]:
                facts, _, path = entry.partition(b"\t")
                mode, _, blob = facts.split()
                *folders, name = parts = os.fsdecode(path).split("/")
                if mode in MODES and not any(map(_is_special, parts)):
                    blobs.stdin.write(blob + b"\n")
                    blobs.stdin.flush()
                    with _opened(target, folders) as folder:
                        written += _write(folder, name, _next_blob(blobs.stdout), MODES[mode])
        except OSError as error:
            place = target / path.decode(errors="replace")
            message = f"{place} cannot be written ({error.strerror}). A link or a file may be in its way."
            raise Refusal(ERROR_CODE_INVALID, message) from error
    return written


def _is_special(name: str) -> bool:
    return name.translate(IGNORED_BY_HFS).lower() in ("", ".", "..", ".git")


def _next_blob(stream: IO[bytes]) -> bytes:
    content = stream.read(int(stream.readline().split()[2]))
    stream.read(1)
    return content


@contextmanager
def _opened(target: Path, names: list[str]) -> Iterator[int]:
    with ExitStack() as opened:
        folder = os.open(target, FOLDER)
        opened.callback(os.close, folder)
        for name in names:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            folder = os.open(name, FOLDER, dir_fd=folder)
            opened.callback(os.close, folder)
        yield folder


def _write(folder: int, name: str, content: bytes, mode: int) -> bool:
    """False if the file is already right. It is replaced whole, so that a hard link's twin stays as it is."""

    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=folder)

    with suppress(FileNotFoundError), open(name, "rb", opener=opener) as old:
        found = os.fstat(old.fileno())
        same_kind = stat.S_ISREG(found.st_mode) and found.st_mode & stat.S_IXUSR == mode & stat.S_IXUSR
        if same_kind and found.st_size == len(content) and old.read() == content:
            return False
    temporary = f".tallyworks-{secrets.token_hex(8)}"
    try:
        with open(temporary, "xb", opener=opener) as new:
            new.write(content)
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)
    return True
