"""Reading and writing files. Like all else, it happens inside the sandbox, where links lead nowhere else."""

import asyncio
import base64
import posixpath
from typing import Annotated

from pydantic import AfterValidator, Field

from tallyworks.execution import output
from tallyworks.execution.sandbox import OWN_SCRIPT_TIMEOUT_S, Sandbox, succeeded
from tallyworks.execution.tools.base import Bench, Tool, failed
from tallyworks.execution.tools.editing import EditError, edited
from tallyworks.v1.broker_pb2 import ExecResult
from tallyworks.v1.log_pb2 import ToolReturned

MAX_EDIT_BYTES = 4 * 1024 * 1024

# Opening a pipe or a device could wait for ever.
_IS_FILE = """
if [ -d "$1" ]; then echo "$1 is a folder. It holds:"; ls -Ap -- "$1" | head -n 200; exit 1; fi
if [ ! -f "$1" ]; then
    echo "There is no file $1."
    git ls-files -- ":(icase)*${1##*/}" 2>/dev/null | head -n 5 | sed 's/^/Did you mean /; s/$/?/'
    exit 1
fi
"""
_READ_LINES = _IS_FILE + 'grep -ac "" < "$1"; tail -n "+$2" < "$1" | head -n "$3" | head -c "$4"'
_READ = _IS_FILE + 'cat < "$1"'
# Renamed into place, so that a crash leaves the old content or the new. `.git` is on the same file system.
_WRITE = """
set -e
[ -f "$1" ] || [ ! -e "$1" ] || { echo "$1 is not a file."; exit 1; }
target=./$1
[ ! -L "$1" ] || target=$(realpath -m -- "$1")
[ -d "${target%/*}" ] || mkdir -p "${target%/*}"
incoming=.git/incoming-$$
[ -w .git/ ] || incoming=/tmp/incoming-$$
base64 -d <<< "$2" > $incoming
[ ! -e "$target" ] || chmod --reference="$target" $incoming
mv -f $incoming "$target"
"""


def _inside(path: str) -> str:
    whole = posixpath.normpath(posixpath.join("/project", path))
    if not f"{whole}/".startswith("/project/") or "\0" in path:
        raise ValueError("give a path inside the repository, relative to its root")
    return posixpath.relpath(whole, "/project")


Path = Annotated[str, Field(max_length=4096), AfterValidator(_inside)]


def _failure(result: ExecResult) -> ToolReturned:
    return failed(output.of_result(result).strip() or output.ending_of(result, OWN_SCRIPT_TIMEOUT_S))


async def put(sandbox: Sandbox, path: str, content: bytes, exec_id: str = "") -> ExecResult:
    """In one frame. A worker that died halfway through a stream would use up the id and write nothing."""
    return await sandbox.run(_WRITE, path, base64.b64encode(content).decode(), exec_id=exec_id)


async def _write(bench: Bench, path: str, content: bytes, done: str) -> ToolReturned:
    if len(content) > MAX_EDIT_BYTES:
        return failed(f"The file would be over {MAX_EDIT_BYTES >> 20} MiB. Use the terminal.")
    result = await put(bench.sandbox, path, content, bench.exec_id)
    return ToolReturned(text=done) if succeeded(result) else _failure(result)


class ReadFile(Tool):
    """Read the text file at `path`."""

    name = "read_file"

    path: Path
    start_line: Annotated[int, Field(ge=0, le=10**9)] = 1
    line_count: Annotated[int, Field(ge=1, le=10**9)] = 400

    async def run(self, bench: Bench) -> ToolReturned:
        first = max(self.start_line, 1)
        numbers = map(str, (first, self.line_count, output.LIMIT_BYTES + 1))
        result = await bench.sandbox.run(_READ_LINES, self.path, *numbers, keep_bytes=2 * output.LIMIT_BYTES)
        count, _, content = result.head.partition(b"\n")
        if not succeeded(result) or not count.isdigit():
            return _failure(result)
        if b"\0" in content:
            return failed(f"{self.path} is not a UTF-8 text file. Look at it with the terminal.")
        if not content:
            return ToolReturned(text=f"[{self.path} has {int(count)} lines.]")
        if len(content) > output.LIMIT_BYTES:
            content = content[: content.rfind(b"\n") + 1]
        if not content:
            return failed(
                f"Line {first} alone is too long to show. Use the terminal, with `cut -c` or `grep -o`."
            )
        text = content.decode(errors="replace")
        last = first + text.removesuffix("\n").count("\n")
        if first > 1 or last < int(count):
            text = f"[Lines {first} to {last} of {int(count)}]\n{text}"
        return ToolReturned(text=text)


class WriteFile(Tool):
    """Create the file at `path` with `content`, or replace all of it."""

    name = "write_file"
    changes = True

    path: Path
    content: str

    async def run(self, bench: Bench) -> ToolReturned:
        return await _write(bench, self.path, self.content.encode(), f"Wrote {self.path}.")


class EditFile(Tool):
    """In the file at `path`, replace `old` with `new`. `old` must match exactly one place."""

    name = "edit_file"
    changes = True

    path: Path
    old: Annotated[str, Field(min_length=1)]
    new: str

    async def run(self, bench: Bench) -> ToolReturned:
        # The read has an id too: after a crash it must give the file as it was before the write.
        exec_id = f"{bench.exec_id}/read"
        before = await bench.sandbox.run(_READ, self.path, exec_id=exec_id, keep_bytes=MAX_EDIT_BYTES)
        if before.tail:
            return failed(f"{self.path} is over {MAX_EDIT_BYTES >> 20} MiB. Edit it with the terminal.")
        if not succeeded(before):
            return _failure(before)
        try:
            content, line = await asyncio.to_thread(edited, before.head, self.old, self.new)
        except EditError as error:
            return failed(f"Nothing changed. {error}")
        return await _write(bench, self.path, content, f"Edited {self.path} at line {line}.")
