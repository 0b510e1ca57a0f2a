"""Compares a commit's test run with the base's, and notices changes that could make the tests say less."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tallyworks.execution.git.changes import Change
from tallyworks.v1 import evidence_pb2 as pb

MAX_FLAGS = 20
_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|specs?)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$|(^|/)tests?\.\w+$"
)
_TEST_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|pytest\.(ini|toml)|tox\.ini|noxfile\.py|sitecustomize\.py|\.mocharc.*|\.npmrc"
    r"|(jest|vitest|ava|karma)\.conf.*)$|^(pytest|unittest)(\.py$|/)"
)
# In files that hold other things too, the parts that say how tests run.
_SETTINGS_WITHIN = {
    "pyproject.toml": rb"^\[tool\.pytest.*(?:\n(?!\[).*)*",
    "setup.cfg": rb"^\[tool:pytest.*(?:\n(?!\[).*)*",
    "package.json": rb'"(?:pre|post)?test[^"]*"\s*:.*|"(?:jest|ava|mocha)"\s*:\s*\{[^}]*',
    "Makefile": rb"^(?:test|check)\b.*(?:\n\t.*)*",
}
_TEST_NAME = re.compile(rb"(?:def|fn|func) +([tT]est\w*)|\b(?:it|test)\( *['\"`]([^'\"`\n]+)")
_SKIP = re.compile(
    rb"mark\.(?:skip|xfail)|\.skip(?:Test|If|Unless)?\b|\bx(?:it|describe)\(|\.only\(|t\.Skip|#\[ignore"
)


def passes(run: pb.TestRun) -> bool:
    return not run.setup_failed and not run.exit_code


def comparable(run: pb.TestRun) -> bool:
    """Whether a failing run really ran its tests and says which failed. If none passed, it proves nothing."""
    return bool(run.failed_ids and run.passed) and not run.incomplete


def describe(run: pb.TestRun) -> str:
    if run.setup_failed:
        return f"the setup command failed with exit code {run.exit_code}"
    if not run.command:
        return "the project has no test command"
    if run.found_none:
        return "the test command found no tests"
    if passes(run):
        return f"{run.passed} passed" if run.passed else "the test command succeeded"
    if run.failed_ids:
        return f"{run.passed} passed and {len(set(run.failed_ids))} failed"
    return f"the test command failed with exit code {run.exit_code}"


def compare(base: pb.TestRun, run: pb.TestRun, changed: Sequence[Change]) -> pb.Evidence:
    new_failures = sorted(Counter(run.failed_ids) - Counter(base.failed_ids)) if run.exit_code else []
    result, remark = _result(base, run, bool(new_failures))
    flags = [*_flags(changed)]
    if run.passed < base.passed and result != pb.TEST_RESULT_FAILED:
        flags.insert(0, f"Fewer tests pass than on the base: {run.passed}, down from {base.passed}.")
    described = describe(run)
    summary = f"{described[0].upper()}{described[1:]}{remark}."
    return pb.Evidence(
        run=run, result=result, new_failures=new_failures, flags=flags[:MAX_FLAGS], summary=summary
    )


def _result(base: pb.TestRun, run: pb.TestRun, new_failures: bool) -> tuple[pb.TestResult.ValueType, str]:
    if run.setup_failed:
        return pb.TEST_RESULT_FAILED, ""
    if not run.command or (run.found_none and base.found_none):
        return pb.TEST_RESULT_NO_TESTS, ", so nothing was tested"
    if run.found_none:
        return pb.TEST_RESULT_FAILED, ", though the base has some"
    if passes(run):
        return pb.TEST_RESULT_PASSED, ""
    if passes(base) or base.found_none or (new_failures and comparable(base)):
        return pb.TEST_RESULT_FAILED, ", which the base does not" if not run.failed_ids else ""
    if comparable(base) and not comparable(run):
        return pb.TEST_RESULT_FAILED, ", and the run broke off where the base's does not"
    if comparable(base):
        return pb.TEST_RESULT_NO_NEW_FAILURES, "; the same fail on the base"
    return pb.TEST_RESULT_INCONCLUSIVE, "; the base fails too, and the two cannot be compared test by test"


def _flags(changed: Sequence[Change]) -> Iterator[str]:
    in_tests = [
        change for change in changed if _TEST_FILE.search(change.old_path) or change.path.endswith(".rs")
    ]
    kept = {name for change in in_tests for name in _test_names(change.new)}
    for change in in_tests:
        if change.new is None or (change.path != change.old_path and not _TEST_FILE.search(change.path)):
            yield f"It removes {change.old_path}."
        elif gone := sorted(_test_names(change.old) - kept):
            yield f"It removes tests from {change.path}: {', '.join(gone[:10])}."
        if len(_SKIP.findall(change.new or b"")) > len(_SKIP.findall(change.old or b"")):
            yield f"It adds a marker that skips tests in {change.path}."
    for change in changed:
        within = _SETTINGS_WITHIN.get(change.path.rpartition("/")[2])
        if _TEST_SETTINGS.search(change.path) or (
            within and _parts(within, change.old) != _parts(within, change.new)
        ):
            yield f"It changes test settings in {change.path}."


def _parts(pattern: bytes, content: bytes | None) -> list[bytes]:
    return [part.strip().rstrip(b",") for part in re.findall(pattern, content or b"", re.MULTILINE)]


def _test_names(content: bytes | None) -> set[str]:
    return {b"".join(groups).decode(errors="replace")[:100] for groups in _TEST_NAME.findall(content or b"")}
