"""The child process that runs bandit, with its stock settings and deaf to `# nosec`."""

import json
import logging
import sys
from collections.abc import Iterator
from itertools import accumulate
from logging.handlers import BufferingHandler
from pathlib import Path

from bandit.core.config import BanditConfig  # type: ignore[import-untyped]
from bandit.core.issue import Issue  # type: ignore[import-untyped]
from bandit.core.manager import BanditManager  # type: ignore[import-untyped]

Found = tuple[int, str, bool]


def scan(copy: Path, added: set[int]) -> tuple[bool, list[Found]]:
    # When one of its checks crashes, bandit only logs it and goes on.
    errors = BufferingHandler(capacity=sys.maxsize)
    errors.setLevel(logging.ERROR)
    logging.getLogger("bandit").handlers = [errors]
    manager = BanditManager(BanditConfig(), "file", quiet=True, ignore_nosec=True)
    manager.files_list = [str(copy.absolute())]
    manager.run_tests()
    found = judge(manager.results, git_lines(copy.read_bytes()), added)
    return not manager.skipped and not errors.buffer, list(found)


def git_lines(source: bytes) -> dict[int, int]:
    """Git's number for each of Python's lines: only Python ends a line at a lone carriage return."""
    ends = (line.endswith(b"\n") for line in source.splitlines(keepends=True))
    return dict(enumerate(accumulate(ends, initial=1), start=1))


def judge(issues: list[Issue], lines: dict[int, int], added: set[int]) -> Iterator[Found]:
    for issue in issues:
        touched = [lines[n] for n in (issue.lineno, *issue.linerange) if lines.get(n) in added]
        if issue.severity == "LOW" or not touched:
            continue
        # A new argument to a call that was already unsafe earns only a remark.
        introduced = any(lines.get(n) in added for n in (issue.lineno, *issue.linerange[:1]))
        serious = issue.severity == "HIGH" and issue.confidence != "LOW"
        # The check of chmod quotes a string from the source.
        text = issue.text.partition(" on file (")[0]
        yield touched[0], f"{issue.test_id}: {text}", serious and introduced


if __name__ == "__main__":
    json.dump([scan(Path(str(n)), set(added)) for n, added in enumerate(json.load(sys.stdin))], sys.stdout)
