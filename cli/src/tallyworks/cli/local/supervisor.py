"""The process that runs the others, restarts any that dies, and stops them in order on SIGTERM."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import cycle
from pathlib import Path

from tallyworks.cli.local import environment, forking, logs, processes
from tallyworks.cli.local.home import Home
from tallyworks.cli.local.processes import SUPERVISOR, Record

TICK_S = 0.25
STEADY_S = 30.0
"""A process that lived this long was working, and is restarted without delay."""


@dataclass(frozen=True)
class Job:
    name: str
    command: list[str]
    environment: dict[str, str]
    stop_order: int = 0
    stop_signal: int = signal.SIGTERM
    module: str = ""
    """What the command runs, if that is one of the services."""


def next_delay_s(last_delay_s: float | None, lived_s: float) -> float:
    if last_delay_s is None or lived_s >= STEADY_S:
        return 0
    return min(max(2 * last_delay_s, 0.25), 10)


def start(home: Home, jobs: list[Job]) -> None:
    """Starts a supervisor that outlives the caller, and returns once it has recorded its processes."""
    with home.supervisor_lock.open("a") as lock, home.open_log(SUPERVISOR) as log:
        # Locked here and inherited, so there is no moment at which it runs without the lock.
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, home.path, str(lock.fileno())],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=home.run,
            env=environment.inherited(os.environ),
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        # The jobs hold secrets, which a pipe keeps out of `ps` and off the disk.
        process.stdin.write(json.dumps([asdict(job) for job in jobs]).encode())
    processes.wait_until(lambda: process.poll() is not None or processes.recorded(home), processes.GRACE_S)


def stop(home: Home) -> None:
    """Stops the supervisor, and whatever one that was killed has left running."""
    processes.wait_until(lambda: processes.recorded(home) or not home.is_supervised(), processes.GRACE_S)
    records = processes.recorded(home)
    if SUPERVISOR in records:
        stages = {record.stop_order for record in records.values()}
        processes.stop([records[SUPERVISOR]], grace_s=processes.GRACE_S * (len(stages) + 1))
    processes.stop(processes.recorded(home).values())
    home.forget("processes")


class _Child:
    def __init__(self, home: Home, job: Job, lock_fd: int) -> None:
        self.home = home
        self.job = job
        self.lock_fd = lock_fd
        self.process: subprocess.Popen[bytes] | forking.Fork | None = None
        self.record: Record | None = None
        self.exits = 0
        self.delay_s: float | None = None
        self.started_at = 0.0
        self.restart_at = 0.0

    def tend(self) -> None:
        job = self.job
        if self.process and (status := self.process.poll()) is not None:
            self.process = None
            self._ended(f"ended with status {status}")
        if not self.process and time.monotonic() >= self.restart_at:
            self.started_at = time.monotonic()
            try:
                self.process = self._spawn()
                self.record = Record.of(
                    self.process.pid, stop_order=job.stop_order, stop_signal=job.stop_signal, exits=self.exits
                )
            except OSError as error:
                self._ended(f"could not be started: {error}")

    def _spawn(self) -> subprocess.Popen[bytes] | forking.Fork:
        job = self.job
        with self.home.open_log(job.name) as log:
            # A restart loads everything anew: an upgrade may have replaced the files since.
            if job.module and forking.IS_POSSIBLE and not self.exits:
                return forking.Fork(job.module, job.environment, log, self.lock_fd)
            return subprocess.Popen(
                job.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.home.run,
                env=job.environment,
                start_new_session=True,
            )

    def _ended(self, how: str) -> None:
        self.exits += 1
        self.delay_s = next_delay_s(self.delay_s, time.monotonic() - self.started_at)
        self.restart_at = time.monotonic() + self.delay_s
        _note(f"{self.job.name} {how}; starting it again in {self.delay_s:g} s")


def _note(message: str) -> None:
    with suppress(OSError):  # a full disk must not end the supervisor
        os.write(sys.stderr.fileno(), f"{time.strftime('%FT%T%z')} {message}\n".encode(errors="replace"))


def _supervise(home: Home, jobs: list[Job], lock_fd: int) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    own = Record.of(os.getpid())
    children = [_Child(home, job, lock_fd) for job in jobs]
    log_files = cycle(home.log(name) for name in (SUPERVISOR, *(job.name for job in jobs)))
    saved: dict[str, Record] = {}
    _note("starting")
    try:
        # A home that was deleted has nobody left to stop its processes.
        while not signals and home.supervisor_lock.exists():
            for child in children:
                child.tend()
            records = {SUPERVISOR: own} | {c.job.name: c.record for c in children if c.record}
            if records != saved:
                with suppress(OSError):  # tried again on the next tick
                    home.remember("processes", {name: asdict(record) for name, record in records.items()})
                    saved = records
            logs.rotate(next(log_files))
            time.sleep(TICK_S)
    finally:
        _note("stopping")
        processes.stop(child.record for child in children if child.record)
        for child in children:
            if child.process:
                child.process.poll()


if __name__ == "__main__":
    _supervise(Home(Path(sys.argv[1])), [Job(**fields) for fields in json.load(sys.stdin)], int(sys.argv[2]))
