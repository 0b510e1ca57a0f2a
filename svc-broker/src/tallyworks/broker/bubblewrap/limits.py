"""CPU, memory and process limits: by cgroups where this user may make them, else by what is left."""

import os
import random
import re
import resource
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tallyworks.v1.backlog_pb2 import SandboxSpec

CONTROLLERS = ("cpu", "memory", "pids")
CPU_PERIOD_US = 100_000
MIB = 1024 * 1024
# Absent where swap is not accounted, and refused under a parent with a smaller share.
_OPTIONAL = ("memory.memsw.limit_in_bytes", "memory.swap.max", "cpu.cfs_quota_us")


@dataclass(frozen=True)
class Parent:
    """A cgroup in which this process may make others."""

    folder: Path
    version: int


def find_parents(membership: str, root: Path = Path("/sys/fs/cgroup")) -> dict[str, Parent]:
    """By controller. `membership` is the text of /proc/self/cgroup."""
    parents: dict[str, Parent] = {}
    for line in membership.splitlines():
        _, names, path = line.split(":", 2)
        for controller in CONTROLLERS:
            own = root / (controller if names else "") / path.lstrip("/")
            if controller in names.split(",") and os.access(own, os.W_OK):
                parents[controller] = Parent(own, 1)
            elif not names and (folder := _delegating(own, root, controller)):
                parents[controller] = Parent(folder, 2)
    return parents


def _delegating(own: Path, root: Path, controller: str) -> Path | None:
    """In version 2 a cgroup with processes has no limited children, so sandboxes go beside the broker's."""
    folder = own if own == root else own.parent
    with suppress(OSError):
        enabled = (folder / "cgroup.subtree_control").read_text().split()
        if controller in enabled and os.access(folder / "cgroup.procs", os.W_OK):
            return folder
    return None


def cgroup_values(controller: str, version: int, spec: SandboxSpec) -> dict[str, object]:
    memory_bytes, quota_us = spec.memory_mib * MIB, spec.cpus * CPU_PERIOD_US
    values: dict[tuple[str, int], dict[str, object]] = {
        ("cpu", 1): {"cpu.cfs_quota_us": quota_us},
        ("cpu", 2): {"cpu.max": f"{quota_us} {CPU_PERIOD_US}"},
        ("memory", 1): {"memory.limit_in_bytes": memory_bytes, "memory.memsw.limit_in_bytes": memory_bytes},
        ("memory", 2): {"memory.max": memory_bytes, "memory.swap.max": 0},
        ("pids", version): {"pids.max": spec.processes},
    }
    return values[controller, version]


def counts_processes_per_sandbox() -> bool:
    """RLIMIT_NPROC ignores root, and before Linux 5.14 it counted all of a user's processes."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return os.geteuid() != 0 and release >= (5, 14)


class Limits:
    """Those of one installation's sandboxes. A sandbox and its setup phase share theirs."""

    def __init__(self, installation_id: str) -> None:
        self._prefix = f"tallyworks-{installation_id}-"
        membership = Path("/proc/self/cgroup")
        self.parents = find_parents(membership.read_text()) if membership.exists() else {}

    def apply(self, sandbox_id: str, spec: SandboxSpec, pid: int) -> None:
        """To a sandbox's first process, before it has children."""
        for controller, parent in self.parents.items():
            group = self._group(parent, sandbox_id)
            group.mkdir(exist_ok=True)
            for name, value in cgroup_values(controller, parent.version, spec).items():
                try:
                    (group / name).write_text(str(value))
                except OSError:
                    if name not in _OPTIONAL:
                        raise
            (group / "cgroup.procs").write_text(str(pid))
        # With a cgroup too: build tools start one worker for each CPU that they see.
        cpus = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(pid, random.sample(cpus, min(spec.cpus, len(cpus))))
        if "memory" not in self.parents:
            # Not RLIMIT_AS: node and the JVM reserve far more address space than they use.
            _lower(pid, resource.RLIMIT_DATA, spec.memory_mib * MIB)
        if "pids" not in self.parents and counts_processes_per_sandbox():
            _lower(pid, resource.RLIMIT_NPROC, spec.processes)

    def memory_kills(self, sandbox_id: str) -> int:
        if parent := self.parents.get("memory"):
            events = "memory.oom_control" if parent.version == 1 else "memory.events"
            with suppress(OSError, ValueError):
                words = (self._group(parent, sandbox_id) / events).read_text().split()
                return int(words[words.index("oom_kill") + 1])
        return 0

    def release(self, sandbox_id: str) -> None:
        for parent in self.parents.values():
            with suppress(OSError):
                self._group(parent, sandbox_id).rmdir()

    def _group(self, parent: Parent, sandbox_id: str) -> Path:
        return parent.folder / f"{self._prefix}{sandbox_id}"


def _lower(pid: int, kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.prlimit(pid, kind, (value, value))
