"""A working copy in a sandbox. Commits go in and come out as packs, and nothing in it is trusted."""

import tempfile
from functools import partial
from pathlib import Path

from tallyworks.core.errors import Refusal
from tallyworks.execution import output
from tallyworks.execution.git.changes import MAX_CHANGE_BYTES, TOO_LARGE
from tallyworks.execution.git.mirror import Mirror
from tallyworks.execution.git.process import EMAIL, NAME
from tallyworks.execution.sandbox import CHUNK_BYTES, IN_PROJECT, Sandbox, seen_to_end, succeeded
from tallyworks.v1.broker_pb2 import ExecResult
from tallyworks.v1.common_pb2 import ERROR_CODE_REPOSITORY, ERROR_CODE_TOO_LARGE

_LITTER = "/.venv/ node_modules/ __pycache__/ *.pyc *.egg-info/ .*_cache/ .hypothesis/ .coverage"
_CHECK_OUT = f"""
set -ef -o pipefail
cat > /tmp/in.bundle
git init --quiet --initial-branch="$1"
git config user.name {NAME}
git config user.email {EMAIL}
mkdir -p .git/info
printf '%s\\n' {_LITTER} > .git/info/exclude
[ -z "$4" ] || printf '%s\\n' $4 > .git/shallow
git bundle unbundle /tmp/in.bundle | awk '$2 ~ /^refs.tags/ {{ print "create", $2, $1 }}' |
    git update-ref --stdin
rm /tmp/in.bundle
git update-ref HEAD "$2"
git read-tree -u --reset "$3"
"""
_UNTRACKED = (
    "git -c core.quotePath=false ls-files --others --exclude-standard --directory --no-empty-directory | sort"
)
# Each takes effect once, and can be cut off and repeated. A wrong list would keep work out of the commit.
_BEFORE_SETUP = f'[ -e "$1" ] || {{ {_UNTRACKED} > "$1.$$" && mv "$1.$$" "$1"; }}'
_AFTER_SETUP = f"""
[ ! -e "$1.done" ] || exit 0
{_UNTRACKED} | comm -13 "$1" - | sed 's/[][*?]/\\\\&/g; s|^|/|' >> .git/info/exclude
: > "$1.done"
"""
# An index of its own, so that what the agent has staged stays as it is. These scripts share no file and take
# no lock: one may be killed, or run beside that of a worker which has lost its lease.
_STAGE = """
set -e
[ -d .git ] || git init --quiet
export GIT_INDEX_FILE=/tmp/index-$$-$EPOCHREALTIME
trap 'rm -f "$GIT_INDEX_FILE"' EXIT
cp -p .git/index "$GIT_INDEX_FILE" 2>/dev/null || true
git add --all >&2
"""
_PRE_COMMIT = f"""{_STAGE}
hook=$(git rev-parse --git-path hooks/pre-commit)
[ ! -x "$hook" ] || "$hook"
"""
_SNAPSHOT = f"""{_STAGE}
parent=$(git rev-parse --quiet --verify "$1^{{commit}}" || true)
identity="-c user.name={NAME} -c user.email={EMAIL}"
commit=$(git $identity commit-tree --no-gpg-sign ${{parent:+-p $parent}} -m Snapshot "$(git write-tree)")
echo "$commit"
printf '%s\\n' "$commit" ${{parent:+^$parent}} | git pack-objects --quiet --revs --thin --stdout
"""


def check(result: ExecResult, what: str) -> None:
    """Raises unless one of the platform's own scripts succeeded. One that a crash cut off is run again."""
    if not succeeded(seen_to_end(result)):
        raise Refusal(ERROR_CODE_REPOSITORY, f"{what}: {output.cut(output.of_result(result), 1000).strip()}")


async def check_out(sandbox: Sandbox, mirror: Mirror, branch: str, commit: str, tree: str = "") -> None:
    """Puts `commit` at HEAD. The files are those of `tree`, if it is given, as uncommitted changes."""
    files = await mirror.commit(tree, [commit], "Work so far") if tree else commit
    with tempfile.TemporaryDirectory(dir=mirror.path) as folder:
        bundle = Path(folder, "bundle")
        shallow = await mirror.write_bundle(files, bundle)
        with bundle.open("rb") as file:
            chunks = iter(partial(file.read, CHUNK_BYTES), b"")
            result = await sandbox.run(_CHECK_OUT, branch, commit, files, " ".join(shallow), feed=chunks)
    check(result, "The repository could not be checked out in a sandbox")


async def set_up(sandbox: Sandbox, timeout_s: int, exec_id: str = "") -> ExecResult:
    """Runs the setup command. The new files that it makes are kept out of commits."""
    listing = f"/tmp/before-setup-{exec_id.replace('/', '-')}"
    seen_to_end(await sandbox.run(_BEFORE_SETUP, listing))
    result = await sandbox.setup(timeout_s, exec_id)
    seen_to_end(await sandbox.run(_AFTER_SETUP, listing))
    return result


async def undo_setup_edits(sandbox: Sandbox) -> None:
    """A lock file that the setup rewrote is no part of the agent's change."""
    check(await sandbox.run("git checkout-index --all --force"), "The working copy could not be restored")


async def pre_commit(sandbox: Sandbox) -> ExecResult:
    """Runs the hook that the setup or the agent installed, if there is one."""
    return seen_to_end(await sandbox.run(IN_PROJECT, _PRE_COMMIT))


async def snapshot(sandbox: Sandbox, mirror: Mirror, base: str) -> str:
    """Brings the files, as they are now, into the mirror. Returns their tree."""
    with tempfile.TemporaryFile(dir=mirror.path, buffering=0) as file:

        def sink(chunk: bytes) -> None:
            if file.tell() > MAX_CHANGE_BYTES:
                raise Refusal(ERROR_CODE_TOO_LARGE, TOO_LARGE)
            file.write(chunk)

        check(await sandbox.run(_SNAPSHOT, base, sink=sink), "git could not read the working copy")
        file.seek(0)
        return await mirror.read_pack(file)
