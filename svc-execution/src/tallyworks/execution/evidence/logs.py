"""Reads test runners' output: which tests failed, and how many passed."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tallyworks.v1.evidence_pb2 import TestRun

MAX_IDS = 1000
MAX_ID_CHARACTERS = 200
MAX_LINE_CHARACTERS = 1000

# A log is the work of the code under test, so no pattern may take more than linear time on a line.
_PYTEST_ID = r"([^:]++::[^\s\[]++(?:\[(?>(?:[^\[\]]|\[[^\[\]]*+\])*)\]|\[.*?\])?)"
_FAILURES = re.compile(
    "|".join(
        (
            r"(?:FAILED|ERROR) ([^\s:.]*+\.[^\s:]++)(?: - .*)?",  # pytest, a whole file
            rf"(?:FAILED|ERROR|SUBFAILED(?>[\[(].*?[\])](?= \S{{1,200}}::))) {_PYTEST_ID}(?: - .*)?",
            r"(?:FAIL|ERROR): (\S+ \(.+)",  # unittest
            r"\s*not ok \d+ (?:- )?(?!.*# (?i:todo))(.+?)(?: # time=.*)?",  # TAP: node --test, tape, bats
            r"\s*✖ (?!failing tests:|\d+ problems?)(.+?)(?: \([\d.]+m?s\))?",  # node --test
            r"  ● (?!Console$|Test suite failed to run$)(.+)",  # Jest
            r" FAIL  (.+)",  # Vitest
            r"\s*✘ \[fail\]: (.+)",  # AVA
            r"\s*--- FAIL: (\S+) .*",  # Go
            r"FAIL\s+(\S+) \[(?:build|setup) failed\]",  # Go
            r"test (.+) \.\.\. FAILED",  # Cargo
        )
    )
)
_PASS_COUNTS = re.compile(
    "|".join(
        (
            r"(?:=+ )?(?:\d+ failed, )?(\d+) passed(?:, \d+ [a-z ]+?)* in [\d.]+s",  # pytest
            r"[#\N{INFORMATION SOURCE}] pass +(\d+)$",  # TAP, node --test
            r"\s*Tests:? .*?\b(\d++) passed",  # Jest, Vitest
            r"\s*(\d+) (?:passing|tests? passed)",  # Mocha, AVA
            r"test result: \w+\. (\d+) passed",  # Cargo
        )
    )
)
# AVA then gives no count of passes.
_AVA_FAILED = re.compile(r"  \d+ tests? failed")
_STOPPED_EARLY = re.compile(
    r"stopping after \d+ failures?|Interrupted: |INTERNALERROR|^Bail out!"
    r"|^panic: |could not compile|--fail-fast` is on",
    re.MULTILINE,
)
# Mocha does not say that it stopped at a failure, but npm prints the script that told it to.
_BAILS = re.compile(r"^[>$] .* --bail\b(?![= ](?:0|false))", re.MULTILINE)
_FOUND_NONE = re.compile(
    r"^(?:=+ )?no tests ran|^Ran 0 tests|No tests? (?:files )?found"
    r"|^[#\N{INFORMATION SOURCE}] tests 0$|^ +0 passing",
    re.MULTILINE,
)


def read_log(log: str) -> TestRun:
    lines = [line[:MAX_LINE_CHARACTERS].rstrip() for line in log.splitlines()]
    failed = [_group(match) for match in map(_FAILURES.fullmatch, lines) if match]
    failed += [*_broken_jest_suites(lines), *_mocha_failures(lines)]
    passed = sum(int(_group(match)[:9]) for match in map(_PASS_COUNTS.match, lines) if match)
    passed += sum(line.lstrip().startswith("--- PASS: ") for line in lines) + _unittest_passes(lines)
    if any(_AVA_FAILED.fullmatch(line) for line in lines):
        passed += sum(line.startswith("  ✔ ") for line in lines)
    passed = min(passed, 10**9)
    return TestRun(
        failed_ids=[name[:MAX_ID_CHARACTERS] for name in failed[:MAX_IDS]],
        passed=passed,
        incomplete=len(failed) > MAX_IDS
        or bool(_STOPPED_EARLY.search(log) or (failed and _BAILS.search(log))),
        found_none=not passed and not failed and bool(_FOUND_NONE.search(log)),
    )


def _group(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]


def _unittest_passes(lines: list[str]) -> int:
    log = "\n".join(lines)
    passes = 0
    for ran, tally in re.findall(r"^Ran (\d{1,9}) tests? in .*\n\n(?:OK|FAILED)(.*)", log, re.MULTILINE):
        passes += max(int(ran) - sum(map(int, re.findall(r"=(\d{1,9})", tally))), 0)
    return passes


def _broken_jest_suites(lines: list[str]) -> Iterator[str]:
    for before, line in pairwise(lines):
        if line == "  ● Test suite failed to run":
            yield re.sub(r" \([\d.]+ m?s\)$", "", before.strip())


def _mocha_failures(lines: list[str]) -> Iterator[str]:
    """After its count of failures, Mocha numbers each and spreads its name over lines, each further in."""
    listing = False
    name: list[str] = []
    for line in [*lines, ""]:
        listing = listing or bool(re.fullmatch(r" +\d+ failing", line))
        if name and line.startswith(" " * (5 + 2 * len(name))):
            name.append(line.strip())
            continue
        if name:
            yield " ".join(name).removesuffix(":")
        first = re.fullmatch(r"  \d+\) (.*)", line) if listing else None
        name = [first[1]] if first else []
