"""Works out a repository's usual setup and test commands from its files."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tallyworks.v1.backlog_pb2 import Commands

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "Makefile")
_PYTHON_TEST = re.compile(r"(^|/)(tests?|test_[^/]*|[^/]*_test)\.py$")
_REQUIREMENTS = re.compile(
    r"(requirements([-_/](dev|tests?|testing|base))?|(dev|tests?)[-_/]requirements)\.txt"
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_NODE_INSTALLS = {
    "package-lock.json": "npm ci --no-audit --no-fund",
    "pnpm-lock.yaml": "npx --yes pnpm install --frozen-lockfile",
    ".yarnrc.yml": "npx --yes corepack yarn install --immutable",
    "yarn.lock": "npx --yes yarn install --frozen-lockfile",
}


def files_to_read(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if path in MANIFESTS] + _python_tests(paths)[:10]


def detect(paths: Sequence[str], texts: Mapping[str, str]) -> Commands:
    """The first ecosystem that has tests, else the first that is there. `texts` holds `files_to_read`."""
    found = [commands for finder in (_python, _node, _go, _rust, _make) if (commands := finder(paths, texts))]
    return next((commands for commands in found if commands.test), found[0] if found else Commands())


def _python_tests(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if _PYTHON_TEST.search(path) and "node_modules/" not in path]


def _python(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    tests = _python_tests(paths)
    packages = [word for path in paths if _REQUIREMENTS.fullmatch(path) for word in ("-r", path)]
    packages += _python_project(texts)
    if not packages and (not tests or {"package.json", "go.mod", "Cargo.toml"} & set(paths)):
        return None
    folders = {path.rpartition("/")[0] for path in tests}
    plain = all(_is_unittest(path, texts.get(path)) for path in tests) and len(folders) == 1
    if not packages and plain:
        return Commands(setup="", test=f"python3 -m unittest discover -s {shlex.quote(folders.pop() or '.')}")
    setup = f"python3 -m venv .venv && .venv/bin/pip install --quiet {shlex.join(['pytest', *packages])}"
    # pytest does not collect a file named test.py or tests.py by itself.
    named = [path for path in tests if path.rpartition("/")[2] in ("test.py", "tests.py")]
    test = shlex.join(["python", "-m", "pytest", "-q", "-rfE", *(named if named == tests else ())])
    return Commands(setup=setup, test=test if tests else "")


def _is_unittest(path: str, text: str | None) -> bool:
    needs_pytest = (
        text is None or "TestCase" not in text or re.search(r"pytest|^def test", text, re.MULTILINE)
    )
    return path.rpartition("/")[2].startswith("test") and not needs_pytest


def _python_project(texts: Mapping[str, str]) -> list[str]:
    """pip's arguments for the project itself, and for what its tests need."""
    try:
        manifest = tomllib.loads(texts.get("pyproject.toml", ""))
    except tomllib.TOMLDecodeError:
        manifest = {}
    project = manifest.get("project", {})
    poetry = manifest.get("tool", {}).get("poetry", {})
    legacy = texts.get("setup.py", "") + texts.get("setup.cfg", "")
    extras = project.get("optional-dependencies", {})
    groups = manifest.get("dependency-groups", {})

    needed: list[str] = []
    if group := _first(groups):
        needed += _requirements(groups, group, set())
    for name in _TEST_GROUPS:
        needed += poetry.get("group", {}).get(name, {}).get("dependencies", {})
    needed += poetry.get("dev-dependencies", {})
    extra = _first(extras) or _first(
        [name for name in _TEST_GROUPS if re.search(rf"\b{name}['\"]? *[:=]", legacy)]
    )
    if "setup.py" in texts or "build-system" in manifest:
        return ["-e", f".[{extra}]" if extra else ".", *needed]
    return [*project.get("dependencies", ()), *extras.get(extra, ()), *needed]


def _first(names: Any) -> str:
    return next((name for name in _TEST_GROUPS if name in names), "")


def _requirements(groups: Mapping[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    if name not in seen:
        seen.add(name)
        for entry in groups.get(name, ()):
            if isinstance(entry, str):
                yield entry
            else:
                yield from _requirements(groups, entry.get("include-group", ""), seen)


def _node(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    try:
        package = json.loads(texts["package.json"].removeprefix("\ufeff"))
    except (KeyError, ValueError):
        return None
    install = next((command for lock, command in _NODE_INSTALLS.items() if lock in paths), "")
    install = install or "npm install --no-audit --no-fund --no-package-lock"
    installs = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
    script = package.get("scripts", {}).get("test", "")
    return Commands(
        setup=install if installs else "", test="npm test" if script and "no test spec" not in script else ""
    )


def _go(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    return Commands(setup="go mod download", test="go test -v ./...") if "go.mod" in paths else None


def _rust(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    return (
        Commands(setup="cargo fetch", test="cargo test --offline --no-fail-fast")
        if "Cargo.toml" in paths
        else None
    )


def _make(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    target = re.search(r"^(test|check) *:(?!=)", texts.get("Makefile", ""), re.MULTILINE)
    return Commands(setup="", test=f"make {target[1]}") if target else None
