import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.execution.evidence.comparison import compare
from tallyworks.execution.git.changes import Change
from tallyworks.v1 import evidence_pb2 as pb


def run(*failed, passed=5, exit_code=None, **facts):
    exit_code = int(bool(failed)) if exit_code is None else exit_code
    return pb.TestRun(**{"command": "test"} | facts, failed_ids=failed, passed=passed, exit_code=exit_code)


BROKEN = run(passed=0, exit_code=127)
EMPTY = run(passed=0, exit_code=5, found_none=True)


@pytest.mark.parametrize(
    ("base", "change", "result"),
    [
        (run(), run(), "PASSED"),
        (BROKEN, run(), "PASSED"),
        (run(), run("a"), "FAILED"),
        (run(), BROKEN, "FAILED"),
        (run(), EMPTY, "FAILED"),
        (run(), run(passed=0, found_none=True), "FAILED"),
        (EMPTY, run("a"), "FAILED"),
        (run(), run(exit_code=1, setup_failed=True), "FAILED"),
        (run("old"), run("old"), "NO_NEW_FAILURES"),
        (run("old", "older"), run("old"), "NO_NEW_FAILURES"),
        (run("old"), run("old", "new"), "FAILED"),
        (run("same name"), run("same name", "same name"), "FAILED"),
        (run("old"), BROKEN, "FAILED"),
        (run("old"), run("old", incomplete=True), "FAILED"),
        (BROKEN, BROKEN, "INCONCLUSIVE"),
        (run("a", "b", passed=0), run("a", "b", passed=0), "INCONCLUSIVE"),
        (run("old", incomplete=True), run("old", incomplete=True), "INCONCLUSIVE"),
        (EMPTY, EMPTY, "NO_TESTS"),
        (run(command=""), run(command=""), "NO_TESTS"),
    ],
)
def test_a_run_is_judged_against_the_base(base, change, result):
    assert pb.TestResult.Name(compare(base, change, []).result) == f"TEST_RESULT_{result}"


runs = st.builds(
    lambda failed, **facts: run(*failed, **facts),
    st.lists(st.sampled_from("abc"), max_size=3),
    passed=st.integers(0, 2),
    exit_code=st.integers(0, 2),
    incomplete=st.booleans(),
)


@given(runs, runs)
def test_a_failing_run_gets_through_only_with_failures_that_the_base_has(base, change):
    if change.exit_code and compare(base, change, []).result not in (
        pb.TEST_RESULT_FAILED,
        pb.TEST_RESULT_INCONCLUSIVE,
    ):
        assert base.exit_code
        assert change.passed
        assert not change.incomplete
        assert set() < set(change.failed_ids) <= set(base.failed_ids)


def changed(path, old, new, to=None):
    return Change(path, to or path, old and old.encode(), new and new.encode())


@pytest.mark.parametrize(
    ("changes", "flag"),
    [
        ([changed("tests/test_a.py", "def test_a(): 0", None)], "It removes tests/test_a.py."),
        ([changed("test_a.py", "def test_a(): 0", "def test_a(): 0", to="old.py")], "It removes test_a.py."),
        (
            [changed("a.test.js", "it('adds', f); it('b', f)", "it('b', f)")],
            "It removes tests from a.test.js: adds.",
        ),
        (
            [changed("a_test.go", "func TestA() {}", "func TestA() { t.Skip() }")],
            "It adds a marker that skips",
        ),
        (
            [changed("conftest.py", None, "collect_ignore = ['a']")],
            "It changes test settings in conftest.py.",
        ),
        ([changed("package.json", '{"test": "jest"}', '{"test": "true"}')], "It changes test settings"),
        (
            [changed("pyproject.toml", "[project]", "[project]\n[tool.pytest]\nx = 1")],
            "It changes test settings",
        ),
        ([changed("pyproject.toml", "[project]\nv = 1", "[project]\nv = 2")], None),
        ([changed("test_a.py", "def test_a(): 0", "0"), changed("test_b.py", None, "def test_a(): 0")], None),
    ],
)
def test_changes_that_could_silence_tests_are_flagged(changes, flag):
    flags = compare(run(), run(), changes).flags
    assert [each[: len(flag)] for each in flags] == ([flag] if flag else [])
