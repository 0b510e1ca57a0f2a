"""What a process and all its descendants use."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil


def family(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def total(processes: Iterable[psutil.Process], amount: Callable[[psutil.Process], float]) -> float:
    summed = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            summed += amount(process)
    return summed


def cpu_s(pid: int) -> float:
    """Descendants that have ended are included."""
    return total(family(pid), lambda process: sum(process.cpu_times()[:4]))


def memory_mb(processes: Iterable[psutil.Process]) -> float:
    """The proportional set size, which counts a shared page once."""
    return total(processes, lambda process: process.memory_full_info().pss) / 1e6


def supervisor_of(gateway_pid: int) -> int:
    return psutil.Process(gateway_pid).ppid()
