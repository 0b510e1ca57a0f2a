"""Sandboxes as folders under the data folder, each with a bubblewrap while it runs."""

import asyncio
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path

from tallyworks.broker.backend import Check, Job, LocalBackend, project_of
from tallyworks.broker.bubblewrap.instance import CannotStart, Instance
from tallyworks.broker.bubblewrap.limits import Limits, counts_processes_per_sandbox
from tallyworks.broker.bubblewrap.trash import Trash
from tallyworks.broker.bubblewrap.view import View
from tallyworks.broker.environment import HOME_FILES
from tallyworks.broker.phases import NoEgress, set_up
from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Environment
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, SandboxSpec

BWRAP_REMEDY = (
    "Sandboxes need Linux, bubblewrap 0.8 or later (`apt install bubblewrap`, or name it in "
    "TALLYWORKS_BWRAP) and user namespaces. On Ubuntu 24.04 and later, give bwrap an AppArmor profile with "
    "`userns,` or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Elsewhere, check that "
    "`user.max_user_namespaces` is above 0."
)
EGRESS_REMEDY = (
    "Egress needs slirp4netns (`apt install slirp4netns`, or name it in TALLYWORKS_SLIRP4NETNS) and a "
    "/dev/net/tun that this user may open (`modprobe tun`, `chmod 666 /dev/net/tun`)."
)
CGROUP_REMEDY = "For a firm limit, start Tallyworks with `systemd-run --user --scope` (cgroup v2)."


class Options(Environment):
    # bubblewrap 0.8 or later.
    bwrap: str = "bwrap"
    # slirp4netns, which gives bubblewrap's sandboxes their network.
    slirp4netns: str = "slirp4netns"
    # More folders that bubblewrap shows read-only, separated by colons.
    toolchains: str = ""
    home: Path | None = None


@dataclass
class Running:
    id: str
    spec: SandboxSpec
    writable: dict[str, Path]
    main: Instance | None = None
    instances: set[Instance] = field(default_factory=set)


class Bubblewrap(LocalBackend):
    notice = "This sandbox uses no image: it has this machine's system folders and toolchains, read-only."

    def __init__(self, data_dir: Path, installation_id: str) -> None:
        self._options = Options()
        self._data_dir = data_dir.resolve()
        self._root = self._data_dir / "broker" / installation_id
        self._running: dict[str, Running] = {}
        self._closed = False
        self._trash = Trash(self._root / "sandboxes")
        self.limits = Limits(installation_id)

    async def start(self, sandbox: pb.SandboxRecord, spec: SandboxSpec) -> None:
        known = self._running.get(sandbox.id)
        if known and known.spec == spec and await self.observe(sandbox.id) == pb.SANDBOX_STATE_RUNNING:
            return
        await self.stop(sandbox.id)
        folder = self._folder(sandbox.id)
        private_cache = sandbox.sandbox.kind == pb.SANDBOX_KIND_GATE
        writable = {
            "/project": folder / "project",
            "/home/sandbox": folder / "home",
            "/tmp": folder / "tmp",
            "/cache": folder / "cache" if private_cache else self._root / "caches" / sandbox.project_id,
        }
        running = self._running[sandbox.id] = Running(sandbox.id, spec, writable)
        running.main = await self._launch(running, egress=spec.network == NETWORK_EGRESS)

    async def stop(self, sandbox_id: str) -> None:
        if running := self._running.pop(sandbox_id, None):
            await asyncio.gather(*(instance.stop() for instance in running.instances))
        self.limits.release(sandbox_id)

    async def remove(self, sandbox_id: str) -> None:
        await self.stop(sandbox_id)
        if self._folder(sandbox_id).exists():
            await self._trash.take(self._folder(sandbox_id))

    async def observe(self, sandbox_id: str) -> pb.SandboxState.ValueType:
        try:
            (self._folder(sandbox_id) / "project").stat()
        except FileNotFoundError:
            return pb.SANDBOX_STATE_MISSING
        except OSError as error:
            message = f"The sandbox's folder cannot be read: {error.strerror}."
            raise Refusal(common.ERROR_CODE_UNAVAILABLE, message) from error
        running = self._running.get(sandbox_id)
        return (
            pb.SANDBOX_STATE_RUNNING
            if running and running.main and running.main.alive
            else pb.SANDBOX_STATE_STOPPED
        )

    async def run(self, sandbox_id: str, job: Job) -> pb.ExecResult:
        running = self._running.get(sandbox_id)
        if not (running and running.main):
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        kills = self.limits.memory_kills(sandbox_id)
        launch = partial(self._launch, running)
        result = await (set_up(job, launch, running.instances) if job.setup else running.main.run(job))
        failed = result.exit_code or result.ending == pb.ENDING_UNKNOWN
        if failed and result.ending != pb.ENDING_TIMED_OUT and self.limits.memory_kills(sandbox_id) > kills:
            result.ending = pb.ENDING_OUT_OF_MEMORY
        return result

    async def existing(self) -> set[str]:
        return {folder.name for folder in self._root.glob("sandboxes/*")} - self._trash.deleting.keys()

    async def drop_caches(self, before: datetime) -> None:
        for cache in list(self._root.glob("caches/*")):
            used = cache.name in map(project_of, await self.existing() | set(self._running))
            if not used and cache.stat().st_mtime < before.timestamp():
                await self._trash.take(cache)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*map(self.stop, await self.existing() | set(self._running)))
        await self._trash.close()

    async def checks(self) -> list[Check]:
        if not await asyncio.to_thread(is_usable):
            raise Refusal(common.ERROR_CODE_NO_SANDBOX, f"No sandbox can start. {BWRAP_REMEDY}")
        without_cgroup = {
            "cpu": ("CPU", False, "Only by CPU affinity, which a command can undo."),
            "memory": ("memory", False, "Only for each process, not for a sandbox as a whole."),
            "pids": ("process", True, "by RLIMIT_NPROC")
            if counts_processes_per_sandbox()
            else ("process", False, "Not enforced."),
        }
        checks = [
            Check("sandbox", True, "bubblewrap, with this machine's toolchains and no image"),
            Check("egress", True, "by slirp4netns"),
        ]
        for controller, (title, ok, detail) in without_cgroup.items():
            if parent := self.limits.parents.get(controller):
                ok, detail = True, f"by cgroup v{parent.version}"
            checks.append(Check(f"{title} limit", ok, detail if ok else f"{detail} {CGROUP_REMEDY}"))
        return checks

    def _folder(self, sandbox_id: str) -> Path:
        return self._root / "sandboxes" / sandbox_id

    @cached_property
    def _view(self) -> View:
        private = [self._data_dir, *filter(None, [self._options.home])]
        extra = [Path(folder).resolve() for folder in self._options.toolchains.split(":") if folder]
        return View(os.environ, self._root / "etc", private, extra)

    async def _launch(self, running: Running, *, egress: bool) -> Instance:
        self._require_wanted(running)
        instance = Instance()
        try:
            await self._isolate(instance, running, egress=egress)
            if egress:
                await self._connect(instance)
            self._require_wanted(running)
        except BaseException:
            await instance.stop()
            raise
        running.instances.add(instance)
        return instance

    def _require_wanted(self, running: Running) -> None:
        if self._closed or self._running.get(running.id) is not running:
            raise Refusal(common.ERROR_CODE_UNAVAILABLE, "The sandbox was stopped while it was starting.")

    async def _isolate(self, instance: Instance, running: Running, *, egress: bool) -> None:
        try:
            bwrap = _program(self._options.bwrap)
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            _prepare(running.writable)
            await instance.start(
                bwrap, self._view.arguments(running.writable), self._view.variables(egress=egress)
            )
            await asyncio.to_thread(self.limits.apply, running.id, running.spec, instance.pid)
        except CannotStart as error:
            raise Refusal(
                common.ERROR_CODE_NO_SANDBOX, f"No sandbox can start ({error}). {BWRAP_REMEDY}"
            ) from error
        except OSError as error:
            message = f"The sandbox's folders or limits cannot be set up: {error}."
            raise Refusal(common.ERROR_CODE_NO_SANDBOX, message) from error

    async def _connect(self, instance: Instance) -> None:
        try:
            await instance.connect(_program(self._options.slirp4netns))
        except (CannotStart, OSError) as error:
            raise NoEgress(str(error), EGRESS_REMEDY) from error


def is_usable() -> bool:
    """Whether bubblewrap is here, and the kernel lets it isolate."""
    trial = [Options().bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--ro-bind", "/", "/"]
    try:
        return not subprocess.run([*trial, "true"], capture_output=True).returncode
    except OSError:
        return False


def _program(name: str) -> str:
    if found := shutil.which(name):
        return str(Path(found).absolute())
    raise CannotStart(f"{name} was not found")


def _prepare(writable: dict[str, Path]) -> None:
    home = writable["/home/sandbox"]
    # Only into a new folder: one that commands have used may hold links to anywhere.
    if not home.exists():
        for name, text in HOME_FILES.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
    for folder in writable.values():
        folder.mkdir(parents=True, exist_ok=True)
        # A command may have locked itself out.
        folder.chmod(0o755)
