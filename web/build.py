"""Builds the web client into the gateway's package, with the machine's Node.js or else conda-forge's.

build.py            builds the bundle, unless it is up to date
build.py SCRIPT     runs a script of package.json, such as lint
"""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUNDLE = HERE.parent / "gateway/src/tallyworks/gateway/static"
CONDA = HERE.parent / "cli/src/tallyworks/cli/local/conda.py"
FETCHED = HERE / ".node"
LOCK = HERE / "package-lock.json"


def suits_vite(node: str) -> bool:
    answer = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
    version = tuple(int(part) for part in answer.lstrip("v").split(".")[:2] if part.isdecimal())
    return (20, 19) <= version < (21,) or version >= (22, 12)


def path_with_node() -> str:
    node = shutil.which("node")
    if node and shutil.which("npm") and suits_vite(node):
        return os.environ["PATH"]
    if not (FETCHED / "complete").exists():
        print("Fetching Node.js from conda-forge, to build the web client...", file=sys.stderr)
        fetch = [sys.executable, "-P", CONDA, FETCHED / "prefix", FETCHED / "downloads", "nodejs >=22.12"]
        subprocess.run(fetch, check=True)
        (FETCHED / "complete").touch()
    return f"{FETCHED / 'prefix' / 'bin'}{os.pathsep}{os.environ['PATH']}"


def npm(*arguments: str) -> None:
    environment = os.environ | {"PATH": path_with_node()}
    if subprocess.run(["npm", "--loglevel=error", *arguments], cwd=HERE, env=environment).returncode:
        sys.exit(f"`npm {' '.join(arguments)}` failed in {HERE}.")


def unless_current(stamp: Path, inputs: Iterable[Path], make: Callable[[], None]) -> None:
    """Goes by content, because a rebase or an unpacked archive changes files' times."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, inputs)):
        digest.update(f"{file.relative_to(HERE)}\0".encode() + file.read_bytes())
    if not stamp.exists() or stamp.read_text() != digest.hexdigest():
        make()
        stamp.write_text(digest.hexdigest())


def run(script: str) -> None:
    unless_current(HERE / "node_modules" / ".installed", [LOCK], lambda: npm("ci", "--include=dev"))
    npm("run", "--silent", script)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            sources = [LOCK, HERE / "vite.config.ts", HERE / "index.html", *HERE.glob("src/**/*")]
            unless_current(BUNDLE / ".built", sources, lambda: run("build"))
        case [script]:
            run(script)
        case _:
            sys.exit(__doc__)
