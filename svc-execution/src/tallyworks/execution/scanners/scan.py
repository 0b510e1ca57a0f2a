"""Runs a scanner in a child process, on copies of the changed files."""

import asyncio
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tallyworks.core.errors import Refusal
from tallyworks.execution.scanners.languages import is_code, is_python
from tallyworks.v1.common_pb2 import ERROR_CODE_INTERNAL
from tallyworks.v1.evidence_pb2 import Finding, Scan

TIMEOUT_S = 120.0
MAX_FINDINGS = 200
# Run by path, since importing this package would add protobuf and asyncio to every start.
PROGRAMS = {
    "detect-secrets": Path(__file__).with_name("secrets_child.py"),
    "bandit": Path(__file__).with_name("bandit_child.py"),
}
# Only what an interpreter needs to find its packages: the service's environment holds keys.
INHERITED = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")


@dataclass(frozen=True)
class ChangedFile:
    """A file's whole new content, and the lines that the change added, numbered from 1 as git does."""

    path: str
    content: bytes
    added_lines: frozenset[int]


async def find_secrets(files: Sequence[ChangedFile]) -> Scan:
    return await _scan("detect-secrets", [file for file in files if file.added_lines])


async def find_unsafe_code(files: Sequence[ChangedFile]) -> Scan:
    python, uncovered = [], []
    for file in files:
        if file.added_lines and is_python(file.path, file.content):
            python.append(file)
        elif file.added_lines and is_code(file.path, file.content):
            uncovered.append(file.path)
    scan = await _scan("bandit", python)
    scan.not_scanned.extend(uncovered)
    hashes = {file.path: hashlib.sha256(file.content).hexdigest() for file in python}
    for finding in scan.findings:
        finding.file_hash = hashes[finding.path]
    return scan


async def _scan(scanner: str, files: Sequence[ChangedFile]) -> Scan:
    if not files:
        return Scan()
    try:
        return await asyncio.to_thread(_run, scanner, files)
    except subprocess.TimeoutExpired:
        problem = f"did not finish in {TIMEOUT_S:g} seconds"
    except subprocess.CalledProcessError as error:
        # Its output is left out, because a traceback may quote the file.
        problem = f"stopped with exit status {error.returncode}"
    except OSError as error:
        problem = f"could not be run ({error.strerror})"
    except (ValueError, TypeError):
        problem = "gave an answer that cannot be read"
    raise Refusal(ERROR_CODE_INTERNAL, f"The scanner {scanner} {problem}, so the change was not checked.")


def _run(scanner: str, files: Sequence[ChangedFile]) -> Scan:
    """A child reads each copy's added lines, and answers for each with [was it scanned, its findings]."""
    with tempfile.TemporaryDirectory(prefix="tallyworks-scan-") as folder:
        for number, file in enumerate(files):
            Path(folder, str(number)).write_bytes(file.content.decode(errors="replace").encode())
        child = subprocess.run(
            [sys.executable, "-P", PROGRAMS[scanner]],
            input=json.dumps([list(file.added_lines) for file in files]).encode(),
            cwd=folder,
            env={name: os.environ[name] for name in INHERITED if name in os.environ},
            capture_output=True,
            timeout=TIMEOUT_S,
            check=True,
        )
    findings, not_scanned = [], []
    for file, (scanned, found) in zip(files, json.loads(child.stdout), strict=True):
        if not scanned:
            not_scanned.append(file.path)
        for line, message, blocking in sorted(found):
            findings.append(
                Finding(scanner=scanner, path=file.path, line=line, message=message, blocking=blocking)
            )
    findings.sort(key=lambda finding: not finding.blocking)
    return Scan(findings=findings[:MAX_FINDINGS], not_scanned=not_scanned)
