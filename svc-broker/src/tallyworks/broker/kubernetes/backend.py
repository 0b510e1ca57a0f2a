"""Sandboxes as pods. All their state is in the cluster, so any replica of the broker serves any of them."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tallyworks.broker.backend import Check, Input, Job, LocalBackend, Unresponsive
from tallyworks.broker.kubernetes import manifests
from tallyworks.broker.kubernetes.canary import Canary
from tallyworks.broker.kubernetes.cluster import CLAIMS, PODS, Cluster, Object, Options
from tallyworks.broker.kubernetes.manifests import BOX, CHECKED, DIGEST, INSTALLATION, MARKS, SANDBOX
from tallyworks.broker.kubernetes.pod import (
    COMING_UP_S,
    Pod,
    discard,
    is_leaving,
    is_over,
    is_same,
    launch,
    name_of,
)
from tallyworks.broker.shells.commands import START_TIMEOUT_S
from tallyworks.broker.shells.image import Images, furnishing
from tallyworks.broker.spec import effective
from tallyworks.broker.streams import Excerpt, Sink
from tallyworks.core.names import new_id
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.backlog_pb2 import NETWORK_EGRESS, SandboxSpec

# A sandbox is recorded only once it runs, so a younger one may be another replica's, still starting.
SWEPT_AFTER = timedelta(seconds=3 * COMING_UP_S)
# Waits for a marked command until its own deadline, and then prints its label and process.
AWAIT = """
read -r label pid deadline <"$1" || exit
while kill -0 "$pid"; do
    printf -v now '%(%s)T' -1
    ((now > deadline)) && echo "$label $pid" && exit
    sleep 0.2
done 2>/dev/null
:
"""
# For the replica that ran a command to store its result.
STORING_S = 2


def _mark(order: pb.Order) -> str:
    return f"{MARKS}/{manifests.digest(order.start.exec_id)}"


class Pods(LocalBackend):
    outlives_broker = True

    def __init__(self, installation_id: str) -> None:
        options = Options()
        self._cluster = Cluster(options)
        self._manifests = manifests.Manifests(options, manifests.digest(installation_id))
        self._default_image = Images().default_image
        self._canary = Canary(options.canary_address)
        self._canary_proven = False
        self._proving = asyncio.Lock()
        self._pods: dict[str, Pod] = {}

    async def start(self, sandbox: pb.SandboxRecord, spec: SandboxSpec) -> None:
        spec.image = spec.image or self._default_image
        wanted = self._manifests.pod(sandbox.id, spec, "egress" if spec.network == NETWORK_EGRESS else "none")
        name = name_of(wanted)
        await self._prove_canary()
        if (claim := await self._cluster.get(CLAIMS, name)) and is_leaving(claim):
            await self.stop(sandbox.id)
            await discard(self._cluster, CLAIMS, claim)
        if pod := await self._cluster.get(PODS, name):
            if (
                is_over(pod)
                or pod["metadata"]["annotations"][DIGEST] != wanted["metadata"]["annotations"][DIGEST]
            ):
                await self.stop(sandbox.id)
            elif await self.observe(sandbox.id) == pb.SANDBOX_STATE_RUNNING:
                return
        await self._cluster.create(CLAIMS, self._manifests.claim(sandbox.id))
        started = await self._launch(wanted)
        await started.run(Job(furnishing({}), START_TIMEOUT_S, Excerpt(0, 0).write))
        await self._cluster.annotate(started.found, CHECKED)
        await self._forget(sandbox.id)
        self._pods[sandbox.id] = started

    async def _launch(self, manifest: Object) -> Pod:
        pod = await launch(self._cluster, manifest)
        try:
            await self._canary.require_closed(pod)
        except BaseException:
            await pod.stop()
            raise
        return pod

    async def _prove_canary(self) -> None:
        """Without this, a canary that nobody can reach would pass every pod."""
        async with self._proving:
            if self._canary_proven:
                return
            await self._canary.listen()
            spec = effective(SandboxSpec(image=self._default_image))
            control = await launch(self._cluster, self._manifests.pod(f"control-{new_id()}", spec, "control"))
            try:
                await self._canary.require_open(control)
            finally:
                await control.stop()
            self._canary_proven = True

    async def stop(self, sandbox_id: str) -> None:
        await self._forget(sandbox_id)
        found = await self._cluster.labelled(PODS, BOX, self._manifests.name(sandbox_id))
        await asyncio.gather(*(discard(self._cluster, PODS, pod) for pod in found))

    async def remove(self, sandbox_id: str) -> None:
        """The cluster finishes it. A start waits for that."""
        await self._forget(sandbox_id)
        for kind in (CLAIMS, PODS):
            for found in await self._cluster.labelled(kind, BOX, self._manifests.name(sandbox_id)):
                await self._cluster.delete(kind, found)

    async def _forget(self, sandbox_id: str) -> None:
        if pod := self._pods.pop(sandbox_id, None):
            await pod.close_lanes()

    async def observe(self, sandbox_id: str) -> pb.SandboxState.ValueType:
        name = self._manifests.name(sandbox_id)
        found = await self._cluster.get(PODS, name)
        if found and not is_over(found) and CHECKED in found["metadata"]["annotations"]:
            known = self._pods.get(sandbox_id)
            if not (known and known.alive and is_same(known.found, found)):
                await self._forget(sandbox_id)
                self._pods[sandbox_id] = Pod(self._cluster, found)
            return pb.SANDBOX_STATE_RUNNING
        claim = await self._cluster.get(CLAIMS, name)
        return pb.SANDBOX_STATE_STOPPED if claim and not is_leaving(claim) else pb.SANDBOX_STATE_MISSING

    async def existing(self) -> set[str]:
        made_at = {
            found["metadata"]["annotations"][SANDBOX]: found["metadata"]["creationTimestamp"]
            for kind in (CLAIMS, PODS)
            for found in await self._cluster.labelled(kind, INSTALLATION, self._manifests.installation)
        }
        for removed_elsewhere in self._pods.keys() - made_at.keys():
            await self._forget(removed_elsewhere)
        limit = datetime.now(UTC) - SWEPT_AFTER
        return {sandbox_id for sandbox_id, at in made_at.items() if datetime.fromisoformat(at) < limit}

    async def execute(
        self, order: pb.Order, input: Input, output: Sink, claimed: Awaitable[bool] | None = None
    ) -> pb.ExecResult:
        """Leaves a mark in the pod, by which `recall` finds the command."""
        if order.start.keep_bytes:
            deadline = f"$(($(printf '%(%s)T' -1) + {round(order.start.timeout_s)}))"
            mark = f'echo "$SANDBOX_COMMAND $$ {deadline}" >{_mark(order)}; '
            order.start.command.script = mark + order.start.command.script
        return await super().execute(order, input, output, claimed)

    async def run(self, sandbox_id: str, job: Job) -> pb.ExecResult:
        if not (main := self._pods.get(sandbox_id)):
            return pb.ExecResult(ending=pb.ENDING_UNKNOWN)
        if not job.setup:
            return await main.run(job)
        await self._prove_canary()
        manifest = self._manifests.setup_pod(main.found, job.timeout_s + COMING_UP_S)
        if earlier := await self._cluster.get(PODS, name_of(manifest)):
            await discard(self._cluster, PODS, earlier)
        phase = await self._launch(manifest)
        try:
            return await phase.run(job)
        finally:
            await phase.close_lanes()
            await discard(self._cluster, PODS, phase.found)

    async def recall(self, order: pb.Order) -> pb.ExecResult:
        """Waits for a command that another replica started, and ends it on time if that one is gone."""
        name = self._manifests.name(order.sandbox_id) + "-setup" * order.setup
        if (found := await self._cluster.get(PODS, name)) and found["status"]["phase"] == "Running":
            pod = Pod(self._cluster, found)
            overdue = await pod.say(AWAIT, _mark(order), timeout_s=order.start.timeout_s + STORING_S)
            if overdue:
                with suppress(Unresponsive):
                    await pod.ask("kill_tree", *overdue.split()[:2])
            await (pod.stop() if order.setup and overdue is not None else pod.close_lanes())
        await asyncio.sleep(STORING_S)
        return pb.ExecResult(ending=pb.ENDING_UNKNOWN)

    async def checks(self) -> list[Check]:
        return [
            Check("sandbox", True, f"a pod, by default with {self._default_image}"),
            Check("egress", True, "under network policy, which is checked for each pod"),
            *(Check(f"{title} limit", True, "by the kubelet") for title in ("CPU", "memory")),
            Check("process limit", True, "by RLIMIT_NPROC"),
        ]

    async def drop_caches(self, before: datetime) -> None:
        """Each sandbox's goes with it."""

    async def close(self) -> None:
        """The pods stay, for the other replicas."""
        self._canary.close()
        await asyncio.gather(*map(self._forget, list(self._pods)))
        await self._cluster.close()
