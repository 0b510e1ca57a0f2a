"""One running pod. Its commands go through the API's exec, on the same lanes as a container's."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress

import aiohttp

from tallyworks.broker.backend import KILL_GRACE_S, Job, Unresponsive
from tallyworks.broker.kubernetes.cluster import PODS, Cluster, Object
from tallyworks.broker.kubernetes.manifests import PROCESSES
from tallyworks.broker.shells.commands import INIT, KILLED, START_TIMEOUT_S, Shell, Shells, request_line
from tallyworks.broker.shells.lanes import Closed
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX, ERROR_CODE_UNAVAILABLE

# For a node to be found or added, a volume to be attached and an image to be pulled.
COMING_UP_S = 300
# For the kubelet to report a container's end.
REPORT_S = 10
_HOPELESS = {"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "ErrImageNeverPull"}
# The first byte of each message names its stream.
_INPUT, _STATUS, _RESIZE = b"\0", 3, b"\4"


class Exec(Shell):
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        super().__init__()
        self._socket = socket

    async def send(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(_INPUT + data)
        except (OSError, aiohttp.ClientError) as error:
            raise Closed from error

    async def receive(self) -> None:
        message = await self._socket.receive()
        if message.type != aiohttp.WSMsgType.BINARY:
            raise Closed
        if message.data:
            self.unread[message.data[0]] += message.data[1:]

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._socket.close()

    async def resize(self, window: pb.Window) -> None:
        size = json.dumps({"Width": window.columns, "Height": window.rows})
        with suppress(OSError, aiohttp.ClientError):
            await self._socket.send_bytes(_RESIZE + size.encode())

    async def exit_code(self) -> int:
        status = json.loads(self.unread[_STATUS] or "{}")
        if status.get("reason") == "NonZeroExitCode":
            return int(status["details"]["causes"][0]["message"])
        if status.get("status") == "Success":
            return 0
        raise Closed


class Pod(Shells):
    def __init__(self, cluster: Cluster, found: Object) -> None:
        super().__init__(int(found["metadata"]["annotations"][PROCESSES]))
        self.found = found
        self._cluster = cluster
        self._alive = True
        self._starved = False
        self._own_shell: Shell | None = None
        self._asking = asyncio.Lock()

    @property
    def alive(self) -> bool:
        return self._alive

    async def _open(self, script: str, terminal: Mapping[str, str] | None = None) -> Shell:
        variables = [f"{name}={value}" for name, value in (terminal or {}).items()]
        command = ["env", *variables, "bash", "-c", f"ulimit -u {self._processes}; {script}"]
        try:
            return Exec(await self._cluster.execute(name_of(self.found), command, tty=bool(terminal)))
        except (OSError, aiohttp.ClientError) as error:
            raise Closed from error

    async def run(self, job: Job) -> pb.ExecResult:
        result = await super().run(job)
        if result.ending == pb.ENDING_UNKNOWN and self._starved:
            return pb.ExecResult(ending=pb.ENDING_OUT_OF_MEMORY, exit_code=KILLED)
        return result

    async def ask(self, *request: object, timeout_s: float = KILL_GRACE_S) -> bool:
        """Replicas share a pod, so none holds its process 1. Each keeps a shell, which a command may kill."""
        async with self._asking:
            for wait_s in (KILL_GRACE_S, START_TIMEOUT_S)[not self._own_shell :]:
                try:
                    async with asyncio.timeout(wait_s):
                        shell = self._own_shell = self._own_shell or await self._open(INIT)
                        await shell.send(request_line(request))
                        return await shell.line() == b"0"
                except BaseException as error:
                    # Its late answer would be taken for the next one's.
                    await self._close_own_shell()
                    if not isinstance(error, Closed | TimeoutError):
                        raise
            if self._alive:
                self._starved = await self._ended_for_memory()
                self._alive = False
            raise Unresponsive

    async def _ended_for_memory(self) -> bool:
        """With cgroup v2 the kernel kills the whole container, and only the kubelet is left to say why."""
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(REPORT_S):
                while (pod := await self._cluster.get(PODS, name_of(self.found))) and is_same(
                    pod, self.found
                ):
                    for container in pod["status"].get("containerStatuses", ()):
                        if ended := container["state"].get("terminated"):
                            return bool(ended.get("reason") == "OOMKilled")
                    if is_over(pod):
                        break
                    await asyncio.sleep(0.2)
        return False

    async def _close_own_shell(self) -> None:
        shell, self._own_shell = self._own_shell, None
        if shell:
            await shell.close()

    async def close_lanes(self) -> None:
        await super().close_lanes()
        await self._close_own_shell()

    async def say(self, script: str, *arguments: str, timeout_s: float = START_TIMEOUT_S) -> str | None:
        """The output of a script of the broker's own, if it succeeds."""
        said = Excerpt(400, 0)
        result = await self.run(Job(pb.Command(script=script, arguments=arguments), timeout_s, said.write))
        succeeded = result.ending == pb.ENDING_EXITED and not result.exit_code
        return said.parts()[0].decode(errors="replace").strip() if succeeded else None

    async def stop(self) -> None:
        self._alive = False
        await self.close_lanes()
        await self._cluster.delete(PODS, self.found)


def name_of(found: Object) -> str:
    return str(found["metadata"]["name"])


def is_same(one: Object | None, other: Object) -> bool:
    """Not a successor of the same name."""
    return one is not None and one["metadata"]["uid"] == other["metadata"]["uid"]


def is_leaving(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]


def is_over(pod: Object) -> bool:
    return is_leaving(pod) or pod["status"]["phase"] not in ("Pending", "Running")


class Patience:
    """Paces a wait for the cluster, and ends it."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    async def pause(self, waiting_for: str) -> None:
        waited_s = time.monotonic() - self._began
        if waited_s > COMING_UP_S:
            raise Refusal(
                ERROR_CODE_UNAVAILABLE, f"After {COMING_UP_S} s, the sandbox waits for {waiting_for}."
            )
        await asyncio.sleep(min(0.05 + waited_s / 10, 2))


async def discard(cluster: Cluster, kind: str, found: Object) -> None:
    """Returns when it is gone, and with a pod its processes."""
    await cluster.delete(kind, found)
    patience = Patience()
    while is_same(await cluster.get(kind, name_of(found)), found):
        await patience.pause(f"the end of {kind}/{name_of(found)}")


async def launch(cluster: Cluster, manifest: Object) -> Pod:
    await cluster.create(PODS, manifest)
    patience = Patience()
    while (pod := await cluster.get(PODS, name_of(manifest))) and not is_leaving(pod):
        status = pod["status"]
        if status["phase"] == "Running":
            return Pod(cluster, pod)
        containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
        states = [state for each in containers for state in each["state"].values()]
        said = (each.get("message") for each in (status, *states, *status.get("conditions", ())))
        cause = next(filter(None, said), "no reason given")
        if is_over(pod) or any(state.get("reason") in _HOPELESS for state in states):
            await cluster.delete(PODS, pod)
            # Without a reason of the pod's own, such as a full node or an eviction, the image is at fault.
            code = ERROR_CODE_UNAVAILABLE if status.get("reason") else ERROR_CODE_NO_SANDBOX
            image = pod["spec"]["containers"][0]["image"]
            raise Refusal(code, f"No sandbox starts from the image {image}: {cause}")
        await patience.pause(f"its pod ({cause})")
    raise Refusal(ERROR_CODE_UNAVAILABLE, "The sandbox was stopped while it was starting.")
