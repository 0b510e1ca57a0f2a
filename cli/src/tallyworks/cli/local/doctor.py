"""Checks that this machine can run the platform and its sandboxes."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

from tallyworks.cli.local import environment, jobs, postgres, programs
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.system import ProgramError, is_private, output_of
from tallyworks.cli.output import Problem

NEEDED_GB = 1.0


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    required: bool
    detail: str


def examine(home: Home) -> list[Check]:
    """Fetches the programs that are missing, as `up` would. Changes nothing in the home."""
    found, missing = jobs.sandbox_programs()
    return [
        _check("git", _git),
        _check("postgres", _postgres),
        _check("nats", lambda: _program(programs.NATS)),
        _check("home", lambda: _home(home)),
        _check("disk", lambda: _disk(home)),
        # Whether the sandbox can do without one of these is for the broker to say.
        *(
            Check(environment.SANDBOX_PROGRAMS[name].binary, False, False, why)
            for name, why in missing.items()
        ),
        *_sandbox(found),
    ]


def _check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, ok=True, required=True, detail=probe())
    except (ProgramError, Problem, OSError) as error:
        return Check(name, ok=False, required=True, detail=str(error))


def _git() -> str:
    if not shutil.which("git"):
        raise Problem("git is not on PATH. Install it with your package manager.")
    return output_of("git", "--version")


def _program(program: programs.Program) -> str:
    binary = programs.obtain(program)
    return f"{'.'.join(map(str, programs.version(binary)))} at {binary}"


def _postgres() -> str:
    return _program(programs.POSTGRES) + (", run as nobody" if postgres.unprivileged() else "")


def _home(home: Home) -> str:
    home.require_usable()
    if not home.run.exists():
        return f"{home.path} will be set up by `tallyworks up`"
    for path, mode in ((home.path, 700), (home.secrets_file, 600), (home.token_file, 600)):
        if path.exists() and not is_private(path):
            raise Problem(f"Other users can read {path}. Give it mode {mode}.")
    return f"{home.path} is private"


def _disk(home: Home) -> str:
    free_gb = shutil.disk_usage(home.nearest_existing()).free / 1e9
    if free_gb < NEEDED_GB:
        raise Problem(f"Only {free_gb:.1f} GB is free for {home.path}. Free at least {NEEDED_GB:g} GB.")
    return f"{free_gb:.0f} GB free"


def _sandbox(found: dict[str, str]) -> list[Check]:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "tallyworks.broker.doctor"],
        env=environment.inherited(os.environ) | found,
        cwd="/",
        capture_output=True,
        text=True,
    )
    try:
        return [Check(**fields) for fields in json.loads(done.stdout)]
    except ValueError:
        return [Check("sandbox", ok=False, required=True, detail=f"The check failed: {done.stderr.strip()}")]
