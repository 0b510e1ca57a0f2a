"""Sandboxes as volumes, each with a container while it runs."""

import asyncio
import json
import os
import random
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from aiodocker.containers import DockerContainer
from aiodocker.volumes import DockerVolume

from tallyworks.broker import environment
from tallyworks.broker.backend import Check, Job, LocalBackend, Unresponsive, project_of
from tallyworks.broker.docker import firewall
from tallyworks.broker.docker.container import Attached, Container, discard
from tallyworks.broker.docker.engine import Engine, NoEngine, unless
from tallyworks.broker.environment import USER_ID
from tallyworks.broker.phases import NoEgress, set_up
from tallyworks.broker.shells.commands import INIT, START_TIMEOUT_S
from tallyworks.broker.shells.image import FOLDERS, NEEDS, Images, furnishing
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, SandboxSpec

INSTALLATION, SANDBOX = "tallyworks.installation", "tallyworks.sandbox"
CERTIFICATES = "/home/sandbox/.config/certificates"
MIB = 1024 * 1024

EGRESS_REMEDY = (
    "Egress needs an engine with a bridge network, and the image in TALLYWORKS_GUARD_IMAGE, whose iptables "
    "must work on the engine's kernel."
)


@dataclass
class Running:
    id: str
    spec: SandboxSpec
    image: str
    volumes: dict[str, str]
    main: Container | None = None
    containers: set[Container] = field(default_factory=set)


class Containers(LocalBackend):
    def __init__(self, installation_id: str, alternative: str = "") -> None:
        self._installation_id = installation_id
        self._engine = Engine(alternative)
        self._default_image = Images().default_image
        self._running: dict[str, Running] = {}
        self._info: Mapping[str, Any] = {}
        self._closed = False
        self._guard_image_tried = False
        self._tidied = False
        self._tidying = asyncio.Lock()

    async def start(self, sandbox: pb.SandboxRecord, spec: SandboxSpec) -> None:
        known = self._running.get(sandbox.id)
        if known and known.spec == spec and known.main and known.main.alive:
            return
        await self.stop(sandbox.id)
        image = spec.image or self._default_image
        with self._engine.refusing(f"No sandbox can start from the image {image}. {NEEDS} The engine says"):
            await self._engine.require(image)
            await self._await_guard_image()
            running = Running(sandbox.id, spec, image, await self._make_volumes(sandbox))
            self._running[sandbox.id] = running
            running.main = await self._launch(running, egress=spec.network == NETWORK_EGRESS)

    async def stop(self, sandbox_id: str) -> None:
        with self._engine.refusing("The sandbox cannot be stopped"):
            await self._tidy()
            if running := self._running.pop(sandbox_id, None):
                await asyncio.gather(*(container.stop() for container in running.containers))

    async def remove(self, sandbox_id: str) -> None:
        await self.stop(sandbox_id)
        with self._engine.refusing("The sandbox cannot be removed"):
            await self._discard_containers(f"{SANDBOX}={sandbox_id}")
            for name in FOLDERS.values():
                with unless(404):
                    await DockerVolume(self._engine.api, self._name(sandbox_id, name)).delete()

    async def observe(self, sandbox_id: str) -> pb.SandboxState.ValueType:
        running = self._running.get(sandbox_id)
        # The engine closes the connection to a container that ends.
        if running and running.main and running.main.alive:
            return pb.SANDBOX_STATE_RUNNING
        with self._engine.refusing("The sandbox cannot be observed"), unless(404):
            await self._engine.api.volumes.get(self._name(sandbox_id, "project"))
            return pb.SANDBOX_STATE_STOPPED
        return pb.SANDBOX_STATE_MISSING

    async def run(self, sandbox_id: str, job: Job) -> pb.ExecResult:
        running = self._running.get(sandbox_id)
        if not (running and running.main):
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        with self._engine.refusing("The command cannot run"):
            launch = partial(self._launch, running)
            return await (set_up(job, launch, running.containers) if job.setup else running.main.run(job))

    async def existing(self) -> set[str]:
        with suppress(NoEngine), self._engine.refusing("The sandboxes cannot be listed"):
            await self._tidy()
            return {volume["Labels"].get(SANDBOX, "") for volume in await self._volumes()} - {""}
        return set()

    async def drop_caches(self, before: datetime) -> None:
        with suppress(NoEngine), self._engine.refusing("Old package caches cannot be removed"):
            volumes = await self._volumes()
            sandboxes = {volume["Labels"].get(SANDBOX, "") for volume in volumes}
            used = {self._name(project_of(sandbox_id), "cache") for sandbox_id in sandboxes}
            for volume in volumes:
                is_spare = not volume["Labels"].get(SANDBOX) and volume["Name"] not in used
                if is_spare and datetime.fromisoformat(volume["CreatedAt"]) < before:
                    # The engine refuses if a container has taken it meanwhile.
                    with unless(404, 409):
                        await DockerVolume(self._engine.api, volume["Name"]).delete()

    async def _volumes(self) -> list[dict[str, Any]]:
        listed = await self._engine.api.volumes.list(filters={"label": [self._own_label]})
        return listed["Volumes"] or []

    async def checks(self) -> list[Check]:
        with self._engine.refusing("The engine does not give its version"):
            version = await self._engine.api.version()
            await self._tidy()
        name = "Podman" if "Podman" in json.dumps(version.get("Components")) else "Docker"
        options = self._engine.options
        limits = {"CPU": "CpuCfsQuota", "memory": "MemoryLimit", "process": "PidsLimit"}
        missing = "Not enforced. An engine without root needs cgroup v2, with that controller delegated."
        return [
            Check("sandbox", True, f"{name} {version['Version']}, by default with {self._default_image}"),
            Check("egress", True, f"behind iptables from {options.guard_image}"),
            *(
                Check(f"{title} limit", True, "by the engine")
                if self._info.get(key)
                else Check(f"{title} limit", False, missing)
                for title, key in limits.items()
            ),
        ]

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*map(self.stop, list(self._running)), return_exceptions=True)
        await self._engine.close()

    @property
    def _own_label(self) -> str:
        return f"{INSTALLATION}={self._installation_id}"

    def _labels(self, sandbox_id: str) -> dict[str, str]:
        return {INSTALLATION: self._installation_id, SANDBOX: sandbox_id}

    def _name(self, *parts: str) -> str:
        return "-".join(("tallyworks", self._installation_id, *parts))

    async def _tidy(self) -> None:
        """Once, before anything starts: removes the containers that an earlier broker left."""
        async with self._tidying:
            if not self._tidied:
                self._info = await self._engine.api.system.info()
                await self._discard_containers()
                self._tidied = True

    async def _discard_containers(self, *labels: str) -> None:
        filters = json.dumps({"label": [self._own_label, *labels]})
        found = await self._engine.api.containers.list(all=True, filters=filters)
        # Those that joined another's network go first.
        for container in sorted(found, key=lambda each: "-guard-" in each["Names"][0]):
            await discard(container)

    async def _await_guard_image(self) -> None:
        """Now, since a start can be repeated and a setup command cannot. Without it, setup runs offline."""
        if not self._guard_image_tried:
            try:
                await self._engine.require(self._engine.options.guard_image)
            except Refusal as refusal:
                if refusal.passing:
                    raise
            self._guard_image_tried = True

    async def _make_volumes(self, sandbox: pb.SandboxRecord) -> dict[str, str]:
        volumes = {}
        for folder, name in FOLDERS.items():
            shared = name == "cache" and sandbox.sandbox.kind != pb.SANDBOX_KIND_GATE
            volumes[folder] = self._name(sandbox.project_id if shared else sandbox.id, name)
            config = {"Name": volumes[folder], "Labels": self._labels("" if shared else sandbox.id)}
            await self._engine.api.volumes.create(config)
        return volumes

    @cached_property
    def _settings(self) -> dict[str, str]:
        return environment.machine_settings(os.environ, Path.home())

    @cached_property
    def _certificates(self) -> dict[str, str]:
        """The text of each file, by its variable."""
        found = environment.certificates(self._settings)
        return {name: path.read_text(errors="replace") for name, path in found.items() if path.is_file()}

    def _variables(self, *, egress: bool) -> list[str]:
        variables = environment.FIXED | environment.package_indexes(self._settings)
        variables |= {name: f"{CERTIFICATES}/{name}" for name in self._certificates}
        if egress:
            variables |= environment.proxies(self._settings)
        return [f"{name}={value}" for name, value in variables.items()]

    def _limits(self, spec: SandboxSpec) -> dict[str, object]:
        # Docker refuses more CPUs than it has.
        cpus = min(spec.cpus, self._info["NCPU"])
        limits: dict[str, object] = {
            "Memory": spec.memory_mib * MIB,
            "MemorySwap": spec.memory_mib * MIB,
            "PidsLimit": spec.processes,
            "ShmSize": environment.SHARED_MEMORY_BYTES,
        }
        if self._info.get("CpuCfsQuota"):
            limits["NanoCpus"] = cpus * 10**9
        # Build tools start one worker for each CPU that they see. Without root, a cpuset is seldom allowed.
        if self._info.get("CPUSet") and "name=rootless" not in (self._info.get("SecurityOptions") or ()):
            limits["CpusetCpus"] = ",".join(map(str, random.sample(range(self._info["NCPU"]), cpus)))
        return limits

    async def _create(
        self, running: Running, role: str, command: list[str], host: dict[str, object], **config: Any
    ) -> DockerContainer:
        """Without a network or any privilege, unless `host` gives them."""
        confined = {
            "NetworkMode": "none",
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "ReadonlyRootfs": True,
            "IpcMode": "private",
            "Init": False,
            "LogConfig": {"Type": "none"},
        }
        defaults: dict[str, Any] = {
            "Image": running.image,
            "Entrypoint": command[:1],
            "Cmd": command[1:],
            "User": "0:0",
            "WorkingDir": "/",
            "Labels": self._labels(running.id),
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": confined | host,
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
        }
        name = self._name(running.id, role, secrets.token_hex(3))
        return await self._engine.api.containers.create(defaults | config, name=name)

    async def _launch(self, running: Running, *, egress: bool) -> Container:
        guard = await self._guard(running) if egress else None
        container = None
        try:
            host = _mounts(running) | self._limits(running.spec)
            if guard:
                host["NetworkMode"] = f"container:{guard.container.id}"
            user, variables = f"{USER_ID}:{USER_ID}", self._variables(egress=egress)
            made = await self._create(running, "box", ["bash", "-c", INIT], host, User=user, Env=variables)
            container = Container(made, running.spec.processes)
            container.guard = guard
            await container.start()
            await self._furnish(running, container)
            if self._closed or self._running.get(running.id) is not running:
                raise Refusal(common.ERROR_CODE_UNAVAILABLE, "The sandbox was stopped while it was starting.")
        except BaseException:
            if started := container or guard:
                await started.stop()
            raise
        running.containers.add(container)
        return container

    async def _furnish(self, running: Running, container: Container) -> None:
        command = furnishing({f"{CERTIFICATES}/{name}": text for name, text in self._certificates.items()})
        said = Excerpt(400, 0)
        with suppress(Unresponsive):
            if not await container.ask("own_folders", *FOLDERS, timeout_s=START_TIMEOUT_S):
                await self._hand_over(running)
            result = await container.run(Job(command, START_TIMEOUT_S, said.write))
            if result.ending == pb.ENDING_EXITED and not said.total_bytes:
                return
        cause = f"{container.complaint} {said.parts()[0].decode(errors='replace')}".strip()
        message = f"No command runs in the image {running.image}. {NEEDS} {cause}"
        raise Refusal(common.ERROR_CODE_NO_SANDBOX, message.strip())

    async def _hand_over(self, running: Running) -> None:
        """Docker's new volumes belong to root."""
        command = ["chown", f"{USER_ID}:{USER_ID}", *FOLDERS]
        helper = await self._create(running, "chown", command, _mounts(running) | {"CapAdd": ["CHOWN"]})
        try:
            await helper.start()
            await helper.wait()
        finally:
            await discard(helper)

    async def _guard(self, running: Running) -> Attached:
        """A container that holds a network and its rules, which those that join it cannot change."""
        options = self._engine.options
        command = ["sh", "-c", firewall.SCRIPT, "sh", firewall.rules(options.egress_networks)]
        host: dict[str, object] = {"NetworkMode": "bridge", "CapAdd": ["NET_ADMIN", "NET_RAW"]}
        guard = None
        try:
            with self._engine.refusing("its guard cannot start"):
                await self._engine.require(options.guard_image)
                made = await self._create(running, "guard", command, host, Image=options.guard_image)
                guard = Attached(made)
                await guard.start()
                await guard.answer(START_TIMEOUT_S)
                return guard
        except BaseException as error:
            if guard:
                await guard.stop()
            if guard and isinstance(error, Unresponsive):
                raise NoEgress(guard.complaint or "its guard did not answer", EGRESS_REMEDY) from None
            if type(error) is Refusal:
                raise NoEgress(error.message, EGRESS_REMEDY) from error
            raise


def _mounts(running: Running) -> dict[str, object]:
    """Without `nocopy`, a new volume would get what the image has in its place."""
    return {"Binds": [f"{volume}:{folder}:nocopy" for folder, volume in running.volumes.items()]}
