"""Works out a repository's usual setup and test commands from its files."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tallyworks.v1.backlog_pb2 import Commands

T = TypeVar("T")

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "pnpm-lock.yaml", "Makefile")
# Unlike -q, --verbosity does not add to the project's own options: -qq would hide the count of passes.
PYTEST = "python -m pytest --verbosity=-1 -rfE --continue-on-collection-errors"
_UV_SYNC = "python3 -m venv ~/.uv && ~/.uv/bin/pip install --quiet uv && ~/.uv/bin/uv sync --quiet --frozen"
_PYTHON_TEST = re.compile(r"(^|/)(tests?|test_[^/]*|[^/]*_test)\.py$")
_REQUIREMENTS = re.compile(
    r"(requirements([-_/](dev|tests?|testing|base))?|(dev|tests?)[-_/]requirements)\.txt"
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_PNPM_BY_LOCK_VERSION = {"5": "7", "6": "8"}


def files_to_read(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if path in MANIFESTS] + _python_tests(paths)[:10]


def detect(paths: Sequence[str], texts: Mapping[str, str]) -> Commands:
    """The first ecosystem that has tests, else the first that is there. `texts` holds `files_to_read`."""
    found = [commands for finder in (_python, _node, _go, _rust, _make) if (commands := finder(paths, texts))]
    return next((commands for commands in found if commands.test), found[0] if found else Commands())


def _parsed(loads: Callable[[str], Any], text: str) -> Any:
    try:
        return loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def _at(kind: type[T], value: Any, *keys: str) -> T:
    """What a manifest holds under these keys. Empty if that is missing or of another kind."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def _python_tests(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if _PYTHON_TEST.search(path) and "node_modules/" not in path]


def _python(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    tests = _python_tests(paths)
    packages = [word for path in paths if _REQUIREMENTS.fullmatch(path) for word in ("-r", path)]
    manifest = _parsed(tomllib.loads, texts.get("pyproject.toml", ""))
    packages += _python_project(manifest, paths, texts)
    if not packages and (not tests or {"package.json", "go.mod", "Cargo.toml"} & set(paths)):
        return None
    folders = {path.rpartition("/")[0] for path in tests}
    plain = all(_is_unittest(path, texts.get(path)) for path in tests) and len(folders) == 1
    if not packages and plain:
        return Commands(setup="", test=f"python3 -m unittest discover -s {shlex.quote(folders.pop() or '.')}")
    setup = f"python3 -m venv .venv && .venv/bin/pip install --quiet {shlex.join(['pytest', *packages])}"
    if "uv.lock" in paths:
        setup = _uv_setup(manifest)
    # pytest does not collect a file named test.py or tests.py by itself.
    named = [path for path in tests if path.rpartition("/")[2] in ("test.py", "tests.py")]
    test = f"{PYTEST} {shlex.join(named)}" if named == tests else PYTEST
    return Commands(setup=setup, test=test if tests else "")


def _is_unittest(path: str, text: str | None) -> bool:
    needs_pytest = (
        text is None or "TestCase" not in text or re.search(r"pytest|^def test", text, re.MULTILINE)
    )
    return path.rpartition("/")[2].startswith("test") and not needs_pytest


def _uv_setup(manifest: Any) -> str:
    """Only uv knows the locked versions, and the packages that come from a workspace."""
    group = _first(_at(dict, manifest, "dependency-groups"))
    extra = _first(_at(dict, manifest, "project", "optional-dependencies"))
    options = ["--all-packages"] if _at(dict, manifest, "tool", "uv", "workspace") else []
    options += [f"--{kind}={name}" for kind, name in (("group", group), ("extra", extra)) if name]
    return " ".join([_UV_SYNC, *options, "&& ~/.uv/bin/uv pip install --quiet pytest"])


def _python_project(manifest: Any, paths: Sequence[str], texts: Mapping[str, str]) -> list[str]:
    """pip's arguments for the project itself, and for what its tests need."""
    poetry = _at(dict, manifest, "tool", "poetry")
    extras = _at(dict, manifest, "project", "optional-dependencies")
    legacy = texts.get("setup.py", "") + texts.get("setup.cfg", "")
    extra = _first(extras) or _first(
        [name for name in _TEST_GROUPS if re.search(rf"\b{name}['\"]? *[:=]", legacy)]
    )
    needed = _group_requirements(_at(dict, manifest, "dependency-groups"))
    for name in _TEST_GROUPS:
        needed += _poetry_names(_at(dict, poetry, "group", name, "dependencies"))
    needed += _poetry_names(_at(dict, poetry, "dev-dependencies"))

    in_src = _at(str, manifest, "project", "name") and any(path.startswith("src/") for path in paths)
    is_package = "setup.py" in texts or _at(dict, manifest, "build-system") or in_src
    if is_package and poetry.get("package-mode") is not False:
        return ["-e", f".[{extra}]" if extra else ".", *needed]
    listed = [*_at(list, manifest, "project", "dependencies"), *_at(list, extras, extra)]
    listed += _poetry_names(_at(dict, poetry, "dependencies"))
    return [entry for entry in listed if isinstance(entry, str)] + needed


def _first(names: Any) -> str:
    return next((name for name in _TEST_GROUPS if name in names), "")


def _poetry_names(dependencies: Mapping[str, Any]) -> list[str]:
    """Leaves out what comes from elsewhere than PyPI, where its name may be a stranger's."""
    elsewhere = {"path", "git", "url", "source"}
    return [
        name
        for name, wanted in dependencies.items()
        if name != "python"
        and not any(elsewhere & _at(dict, each).keys() for each in _at(list, wanted) or [wanted])
    ]


def _group_requirements(groups: Mapping[str, Any]) -> list[str]:
    """Those of the tests' dependency group, and of the groups that it includes."""
    unread = dict(groups)
    entries = [*_at(list, unread.pop(_first(groups), None))]
    for entry in entries:
        if included := _at(str, entry, "include-group"):
            entries += _at(list, unread.pop(included, None))
    return [entry for entry in entries if isinstance(entry, str)]


def _node(paths: Sequence[str], texts: Mapping[str, str]) -> Commands | None:
    package = _parsed(json.loads, texts.get("package.json", ""))
    if not isinstance(package, dict):
        return None
    script = _at(str, package, "scripts", "test")
    setup, test = "", _npm_test(package)
    if any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces")):
        if manager := _other_manager(package, paths, texts):
            frozen = "--immutable" if manager.startswith("corepack") else "--frozen-lockfile"
            # Scripts call their manager by name, so it must run them. By then there is no network.
            setup, test = f"npx --yes {manager} install {frozen}", f"npx --offline {manager} test"
        elif {"package-lock.json", "npm-shrinkwrap.json"} & set(paths):
            setup = "npm ci --no-audit --no-fund"
        else:
            setup = "npm install --no-audit --no-fund --no-package-lock"
    return Commands(setup=setup, test=test if script and "no test spec" not in script else "")


def _other_manager(package: Any, paths: Sequence[str], texts: Mapping[str, str]) -> str:
    """What npx must run, in the version that can read the lock file. Empty for npm."""
    pinned = re.match(r"(npm|pnpm|yarn)@(\d+\.\d+\.\d+)", _at(str, package, "packageManager"))
    name, version = pinned.groups() if pinned else ("npm" if "package-lock.json" in paths else "", "")
    if "pnpm-lock.yaml" in paths and name in ("pnpm", ""):
        lock = re.match(r"lockfileVersion: \W?(\d+)", texts.get("pnpm-lock.yaml", ""))
        return f"pnpm@{version or _PNPM_BY_LOCK_VERSION.get(lock[1] if lock else '', '10')}"
    if "yarn.lock" in paths and name in ("yarn", ""):
        classic = version.startswith("1.") if version else ".yarnrc.yml" not in paths
        return "yarn@1" if classic else "corepack yarn"
    return ""


def _npm_test(package: Any) -> str:
    """An audit after the tests needs the network, so it would fail every run."""
    if not re.search(r"\baud(it)?\b", _at(str, package, "scripts", "posttest")):
        return "npm test"
    before = "npm run pretest && " if _at(str, package, "scripts", "pretest") else ""
    return f"{before}npm test --ignore-scripts"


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
