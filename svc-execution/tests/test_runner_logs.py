"""Test runners' output, in the shapes that they print."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyworks.execution.evidence.logs import MAX_ID_CHARACTERS, MAX_IDS, MAX_LINE_CHARACTERS, read_log

PYTEST = """\
.F.FE                                                                    [100%]
=================================== FAILURES ===================================
------------------------------ Captured log call -------------------------------
ERROR    shop.cart:cart.py:12 no such item
=========================== short test summary info ============================
FAILED tests/test_cart.py::Totals::test_rounds - AssertionError: 1 != 2
FAILED tests/test_cart.py::test_splits[a - b] - assert 'a - b' == [1]
FAILED tests/test_cart.py::test_splits[[a] - b] - assert '[a] - b' == [1]
FAILED tests/old shop/test_tax.py::test_rate
ERROR tests/test_db.py::test_saves - OSError: no disk
ERROR tests/test_mail.py
4 failed, 2 passed, 1 skipped, 2 warnings, 2 errors in 61.47s (0:01:01)
"""
PYTEST_SUBTESTS = """\
SUBFAILED(i=2) tests/test_cart.py::Totals::test_each - AssertionError: 2 != 1
SUBFAILED[in euros] (size=(1, 2)) tests/test_cart.py::Totals::test_each - AssertionError: (1) x::y
2 failed, 27 passed, 2 skipped, 1 subtests passed in 1.47s
"""
UNITTEST = """\
.F.Es
======================================================================
ERROR: test_saves (test_cart.Totals.test_saves)
----------------------------------------------------------------------
OSError: no disk

======================================================================
FAIL: test_rounds (test_cart.Totals.test_rounds)
----------------------------------------------------------------------
AssertionError: 1 != 2

----------------------------------------------------------------------
Ran 5 tests in 0.002s

FAILED (failures=1, errors=1, skipped=1)
"""
JEST = """\
PASS tests/tax.test.js (6.461 s)
  ● Console

FAIL tests/cart.test.js
  ● totals \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} rounds

    expect(received).toBe(expected) // Object.is equality

FAIL tests/mail.test.js (5.1 s)
  ● Test suite failed to run

Test Suites: 2 failed, 1 passed, 3 total
Tests:       1 failed, 2 skipped, 15 passed, 18 total
"""
VITEST = """\
 ✓ test/tax.test.ts (12 tests) 45ms

⎯⎯⎯⎯⎯⎯⎯ Failed Tests 1 ⎯⎯⎯⎯⎯⎯⎯

 FAIL  test/cart.test.ts > totals > rounds
AssertionError: expected 1 to be 2 // Object.is equality

 Test Files  1 failed | 13 passed (14)
      Tests  1 failed | 47 passed (48)
"""
MOCHA = """\
  totals
    ✔ adds
    1) rounds

  4 passing (9ms)
  2 failing

  1) totals
       rounds:

      AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:

  2) totals
       given a coupon:
         takes it off:
     Error: expected these:
      at Context.<anonymous> (test/cart.js:9:11)
"""
AVA = """\
  ✔ adds
  ✘ [fail]: rounds
  ─

  1 test failed
"""
NODE_TAP = """\
TAP version 13
# Subtest: totals
    not ok 1 - rounds
    not ok 2 - converts # TODO
    ok 3 - adds
    1..3
not ok 1 - totals
# tests 3
# pass 1
# fail 1
"""
NODE_SPEC = """\
✔ adds (0.9ms)
✖ rounds (1.52ms)
\N{INFORMATION SOURCE} tests 2
\N{INFORMATION SOURCE} pass 1
\N{INFORMATION SOURCE} fail 1

✖ failing tests:

✖ rounds (1.52ms)
"""
TAPE = """\
# totals
ok 1 adds
not ok 2 rounds

1..2
# tests 2
# pass  1
# fail  1
"""
GO = """\
--- PASS: TestAdds (0.00s)
--- FAIL: TestRounds (0.00s)
    --- FAIL: TestRounds/half (0.00s)
FAIL\tshop/mail [build failed]
"""
CARGO = """\
test cart::adds ... ok
test cart::rounds ... FAILED
test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s
test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.10s
"""
LOGS = {
    "pytest": (
        PYTEST,
        2,
        {
            "tests/test_cart.py::Totals::test_rounds",
            "tests/test_cart.py::test_splits[a - b]",
            "tests/test_cart.py::test_splits[[a] - b]",
            "tests/old shop/test_tax.py::test_rate",
            "tests/test_db.py::test_saves",
            "tests/test_mail.py",
        },
    ),
    "pytest, passing": ("===== 708 passed, 1 warning in 3.10s =====\n", 708, set()),
    "pytest subtests": (PYTEST_SUBTESTS, 27, {"tests/test_cart.py::Totals::test_each"}),
    "unittest": (
        UNITTEST,
        2,
        {"test_saves (test_cart.Totals.test_saves)", "test_rounds (test_cart.Totals.test_rounds)"},
    ),
    "jest": (
        JEST,
        15,
        {"totals \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} rounds", "FAIL tests/mail.test.js"},
    ),
    "vitest": (VITEST, 47, {"test/cart.test.ts > totals > rounds"}),
    "mocha": (MOCHA, 4, {"totals rounds", "totals given a coupon: takes it off"}),
    "ava": (AVA, 1, {"rounds"}),
    "ava, passing": ("  ✔ adds\n  ✔ rounds\n  ─\n\n  2 tests passed\n", 2, set()),
    "node tap": (NODE_TAP, 1, {"rounds", "totals"}),
    "node spec": (NODE_SPEC, 1, {"rounds"}),
    "tape": (TAPE, 1, {"rounds"}),
    "go": (GO, 1, {"TestRounds", "TestRounds/half", "shop/mail"}),
    "cargo": (CARGO, 3, {"cart::rounds"}),
    "a linter": ("  3:1  error  Unexpected var  no-var\n\n✖ 1 problem (1 error, 0 warnings)\n", 0, set()),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("runner", LOGS)
def test_failing_ids_and_the_count_of_passes_are_read(runner, ending):
    log, passed, failed = LOGS[runner]
    run = read_log(log.replace("\n", ending))
    assert (run.passed, set(run.failed_ids)) == (passed, failed)
    assert not run.incomplete
    assert not run.found_none


@pytest.mark.parametrize(
    "log",
    [
        "!!!!!!!! stopping after 1 failures !!!!!!!!",
        "!!!!!!!! Interrupted: 1 error during collection !!!!!!!!",
        "Bail out! no database",
        f"> mocha --reporter spec --bail test/\n{MOCHA}",
        "panic: runtime error: index out of range",
        "error: could not compile `shop` (lib test)",
        "not ok 1 rounds\n" * (MAX_IDS + 1),
    ],
    ids=range(7),
)
def test_a_run_that_broke_off_or_names_too_many_failures_is_incomplete(log):
    assert read_log(log).incomplete


@pytest.mark.parametrize(
    "log",
    [
        "no tests ran in 0.01s",
        "Ran 0 tests in 0.000s\n\nOK",
        "No tests found, exiting with code 1",
        "No test files found, exiting with code 1",
        "# tests 0\n# pass 0",
        "  0 passing (1ms)",
    ],
)
def test_a_run_without_tests_is_noticed_unless_another_runner_has_some(log):
    assert read_log(log).found_none
    assert not read_log(f"{log}\n{TAPE}").found_none


LINES = sorted({line for log, _, _ in LOGS.values() for line in log.splitlines()})
PIECES = ["1", " ", "=", ":", "::", ".", "[", "]", "(", ") ", "a.b::", "1 a, ", ", 1 a", " - ", "\n", "٣"]


@st.composite
def stretched_lines(draw):
    """A real line with something repeated in it, which is what makes a pattern backtrack."""
    line = draw(st.sampled_from(LINES))
    at = draw(st.integers(0, len(line)))
    piece = draw(st.sampled_from(PIECES))
    times = draw(st.sampled_from([0, 1, 50, MAX_LINE_CHARACTERS // 6, 100_000]))
    return line[:at] + piece * times + draw(st.sampled_from([line[at:], ""]))


@given(st.lists(stretched_lines() | st.text(), max_size=20))
def test_any_log_is_read_within_the_limits(lines):
    run = read_log("\n".join(lines))
    assert run.passed >= 0
    assert len(run.failed_ids) <= MAX_IDS
    assert all(len(name) <= MAX_ID_CHARACTERS for name in run.failed_ids)
