"""Recognises recorded processes again, although pids are reused, and stops them."""

import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

import psutil

from tallyworks.cli.local.home import Home

SUPERVISOR = "supervisor"
GRACE_S = 20.0


@dataclass(frozen=True)
class Record:
    pid: int
    birth: str
    stop_order: int = 0
    stop_signal: int = signal.SIGTERM
    exits: int = 0

    @classmethod
    def of(cls, pid: int, **rest: int) -> Self:
        return cls(pid, _birth(pid), **rest)

    def process(self) -> psutil.Process | None:
        """The process, if it is alive and still the one that was recorded."""
        with suppress(psutil.Error, OSError):
            process = psutil.Process(self.pid)
            if _birth(self.pid) == self.birth and _is_alive(process):
                return process
        return None


def _birth(pid: int) -> str:
    if sys.platform == "linux":
        # psutil's creation time moves here whenever the clock is set; ticks since boot do not.
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        ticks = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
        return f"{boot}/{ticks}"
    return str(psutil.Process(pid).create_time())


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process whose first thread has ended shows as a zombie while the others still hold its files.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def recorded(home: Home) -> dict[str, Record]:
    return {name: Record(**fields) for name, fields in (home.recall("processes") or {}).items()}


def wait_until(condition: Callable[[], object], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def stop(records: Iterable[Record], grace_s: float = GRACE_S) -> None:
    """Stops each stage before the next. What outlasts the grace, or its parent, is killed."""
    for _, stage in groupby(sorted(records, key=lambda r: r.stop_order), key=lambda r: r.stop_order):
        _stop_together(stage, grace_s)


def _stop_together(records: Iterable[Record], grace_s: float) -> None:
    parents: list[psutil.Process] = []
    descendants: list[psutil.Process] = []
    for record in records:
        if process := record.process():
            with suppress(psutil.NoSuchProcess):
                descendants += process.children(recursive=True)
                process.send_signal(record.stop_signal)
                parents.append(process)
    wait_until(lambda: not any(map(_is_alive, parents)), grace_s)
    for process in parents + descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: not any(map(_is_alive, parents + descendants)), grace_s)
