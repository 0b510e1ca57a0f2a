"""The setup and test commands that a repository's files lead to."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.execution.evidence.detection import MANIFESTS, PYTEST, detect, files_to_read

PIP = "python3 -m venv .venv && .venv/bin/pip install --quiet pytest"
BUILT = '[build-system]\nrequires = ["any"]\n'
TESTS = {"tests/test_cart.py": "def test_adds(): ..."}
UNITTEST = "import unittest\nclass Cart(unittest.TestCase): ..."
POETRY = """
[tool.poetry.dependencies]
python = "^3.11"
flask = "^3"
[tool.poetry.group.test.dependencies]
freezegun = { version = "^1" }
helpers = { path = "../helpers" }
private = [{ version = "^1", source = "ours" }]
"""
GROUPS = """
[dependency-groups]
dev = ["ruff"]
tests = ["freezegun>=1", { include-group = "base" }]
base = ["attrs", { include-group = "tests" }]
"""


def detected(files):
    paths = list(files)
    commands = detect(paths, {path: files[path] for path in files_to_read(paths)})
    return commands.setup, commands.test


def package(**fields):
    return {"package.json": json.dumps({"scripts": {"test": "jest"}, "dependencies": {"jest": "*"}} | fields)}


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        ({}, ""),
        ({"requirements.txt": "", "requirements/docs.txt": ""}, "-r requirements.txt"),
        ({"tests/requirements.txt": ""}, "-r tests/requirements.txt"),
        ({"setup.py": "setup()"}, "-e ."),
        ({"setup.py": 'setup(extras_require={"testing": ["mock"]})'}, "-e '.[testing]'"),
        ({"pyproject.toml": f"\ufeff{BUILT}"}, "-e ."),
        ({"pyproject.toml": BUILT + "[project.optional-dependencies]\ndev = []\ntest = []"}, "-e '.[test]'"),
        ({"pyproject.toml": BUILT + GROUPS}, "-e . 'freezegun>=1' attrs"),
        ({"pyproject.toml": '[project]\nname = "app"\ndependencies = ["flask"]'}, "flask"),
        ({"pyproject.toml": '[project]\nname = "shop"', "src/shop/__init__.py": ""}, "-e ."),
        ({"pyproject.toml": BUILT + POETRY}, "-e . freezegun"),
        ({"pyproject.toml": BUILT + "[tool.poetry]\npackage-mode = false" + POETRY}, "flask freezegun"),
        ({"pyproject.toml": "not [toml"}, ""),
    ],
)
def test_pip_installs_a_python_project_with_what_its_tests_need(files, installs):
    assert detected(files | TESTS) == (f"{PIP} {installs}".strip(), PYTEST)


@pytest.mark.parametrize(
    ("manifest", "options"),
    [
        (BUILT, ""),
        (GROUPS, " --group=tests"),
        ("[project.optional-dependencies]\ndev = []", " --extra=dev"),
        ('[tool.uv.workspace]\nmembers = ["*"]', " --all-packages"),
    ],
)
def test_uv_installs_what_it_has_locked(manifest, options):
    setup, test = detected({"pyproject.toml": manifest, "uv.lock": ""} | TESTS)
    assert f"uv sync --quiet --frozen{options} && " in setup
    assert test == PYTEST


NPM_INSTALL = "npm install --no-audit --no-fund --no-package-lock"
NPM_CI = "npm ci --no-audit --no-fund"


@pytest.mark.parametrize(
    ("files", "manager", "frozen"),
    [
        (package(packageManager="pnpm@9.1.0+sha512.ab") | {"pnpm-lock.yaml": ""}, "pnpm@9.1.0", "frozen"),
        (package(packageManager="pnpm@1; id") | {"pnpm-lock.yaml": ""}, "pnpm@10", "frozen"),
        (package() | {"pnpm-lock.yaml": "lockfileVersion: 5.4"}, "pnpm@7", "frozen"),
        (package() | {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8", "frozen"),
        (package() | {"yarn.lock": ""}, "yarn@1", "frozen"),
        (
            package(packageManager="yarn@1.22.0") | {"yarn.lock": "", "package-lock.json": ""},
            "yarn@1",
            "frozen",
        ),
        (package(packageManager="yarn@4.5.0") | {"yarn.lock": ""}, "corepack yarn", "immutable"),
    ],
)
def test_the_manager_that_wrote_the_lock_file_installs_and_runs_the_tests(files, manager, frozen):
    setup, test = detected(files)
    assert setup.startswith(f"npx --yes {manager} install --{frozen}")
    assert test == f"npx --offline {manager} test"


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        ({"README.md": ""}, "", ""),
        ({"tests/test_cart.py": UNITTEST}, "", "python3 -m unittest discover -s tests"),
        ({"my tests/test_cart.py": UNITTEST}, "", "python3 -m unittest discover -s 'my tests'"),
        ({"tests.py": "def test_adds(): ..."}, PIP, f"{PYTEST} tests.py"),
        ({"setup.py": ""}, f"{PIP} -e .", ""),
        (package(), NPM_INSTALL, "npm test"),
        (package() | {"package-lock.json": "", "yarn.lock": ""}, NPM_CI, "npm test"),
        (package(dependencies={}), "", "npm test"),
        (package(scripts={"test": 'echo "Error: no test specified" && exit 1'}), NPM_INSTALL, ""),
        (package(scripts=None), NPM_INSTALL, ""),
        (package(scripts={"test": "tape", "posttest": "eslint ."}), NPM_INSTALL, "npm test"),
        (
            package(scripts={"pretest": "eslint .", "test": "tape", "posttest": "npm audit"}),
            NPM_INSTALL,
            "npm run pretest && npm test --ignore-scripts",
        ),
        (package() | {"requirements.txt": ""}, NPM_INSTALL, "npm test"),
        (package() | {"tools/test_build.py": ""}, NPM_INSTALL, "npm test"),
        ({"package.json": "[]"}, "", ""),
        ({"package.json": "[" * 100_000, "pyproject.toml": "a = " + "[" * 100_000}, "", ""),
        ({"go.mod": ""}, "go mod download", "go test -v ./..."),
        ({"Cargo.toml": ""}, "cargo fetch", "cargo test --offline --no-fail-fast"),
        ({"Makefile": "test := 1\ncheck: all\n"}, "", "make check"),
    ],
)
def test_the_first_ecosystem_with_tests_decides(files, setup, test):
    assert detected(files) == (setup, test)


def test_a_long_chain_of_groups_is_followed():
    chain = "\n".join(f'g{n} = [{{ include-group = "g{n + 1}" }}]' for n in range(3000))
    groups = f'[dependency-groups]\ntest = [{{ include-group = "g0" }}]\n{chain}\ng3000 = ["attrs"]'
    assert detected({"pyproject.toml": groups} | TESTS) == (f"{PIP} attrs", PYTEST)


TOML_KEYS = """project project.name project.dependencies project.optional-dependencies.test build-system tool
    tool.poetry tool.poetry.group tool.poetry.group.dev.dependencies tool.poetry.dependencies
    tool.uv dependency-groups dependency-groups.test""".split()  # noqa: SIM905
TOML_VALUES = ["1", '"it\'s; $(x)"', "[1, [], {}]", '["a b"]', "{ test = 1 }", "[{ include-group = [] }]"]
JSON_KEYS = ["scripts", "test", "posttest", "packageManager", "dependencies"]
tomls = st.dictionaries(st.sampled_from(TOML_KEYS), st.sampled_from(TOML_VALUES), max_size=3).map(
    lambda table: "\n".join(f"{key} = {value}" for key, value in table.items())
)
jsons = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(JSON_KEYS), inner),
    max_leaves=6,
).map(json.dumps)
long_texts = st.sampled_from(["[", " ", "1", "test ", "test_/", "\n"]).map(lambda piece: piece * 50_000)
paths = st.sampled_from([*MANIFESTS, *TESTS, "uv.lock", "yarn.lock"]) | st.text() | long_texts


@given(tomls, jsons, st.dictionaries(paths, st.text() | long_texts, max_size=4))
def test_any_files_give_commands_that_a_shell_can_read(toml, package_json, others):
    for command in detected({"pyproject.toml": toml, "package.json": package_json} | others):
        assert "$(x)" not in shlex.split(command)
