"""One running pod. Its commands go through the API's exec, on the same lanes as a container's."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import aiohttp

from tallyworks.broker.backend import KILL_GRACE_S, Job, Unresponsive
from tallyworks.broker.docker.container import INIT, START_TIMEOUT_S, Shells
from tallyworks.broker.docker.lanes import Closed, Wire
from tallyworks.broker.kubernetes.cluster import PODS, Cluster, Object
from tallyworks.broker.streams import Excerpt
from tallyworks.core.errors import Refusal
from tallyworks.v1 import broker_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX, ERROR_CODE_UNAVAILABLE

# For a node to be found or added, a volume to be attached and an image to be pulled.
COMING_UP_S = 300
_HOPELESS = {"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "ErrImageNeverPull"}
# The first byte of each message names its stream.
_INPUT, _STATUS, _RESIZE = b"\0", 3, b"\4"


class Exec(Wire):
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

    async def resize(self, *, h: int, w: int) -> None:
        with suppress(OSError, aiohttp.ClientError):
            await self._socket.send_bytes(_RESIZE + json.dumps({"Width": w, "Height": h}).encode())

    async def inspect(self) -> Mapping[str, Any]:
        status = json.loads(self.unread[_STATUS] or "{}")
        if status.get("reason") == "NonZeroExitCode":
            return {"ExitCode": int(status["details"]["causes"][0]["message"])}
        if status.get("status") == "Success":
            return {"ExitCode": 0}
        raise Closed


class Pod(Shells):
    def __init__(self, cluster: Cluster, found: Object) -> None:
        super().__init__(cluster.refusing, processes=0)
        self.found = found
        self._cluster = cluster
        self._alive = True

    @property
    def alive(self) -> bool:
        return self._alive

    async def _exec(self, script: str, **options: Any) -> tuple[Exec, Exec]:
        variables = [f"{name}={value}" for name, value in options.get("environment", {}).items()]
        command = ["env", *variables, "bash", "-c", script]
        try:
            opened = Exec(await self._cluster.execute(name_of(self.found), command, tty="tty" in options))
        except (OSError, aiohttp.ClientError) as error:
            raise Closed from error
        return opened, opened

    async def ask(self, *request: object, timeout_s: float = KILL_GRACE_S) -> bool:
        """Replicas share a pod, so none holds its process 1: each request gets a shell of its own."""
        if request[0] == "make_room":
            # The kubelet sets the limit on processes. A pod in which no shell starts is replaced.
            return False
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                _, shell = await self._exec(INIT)
                try:
                    await shell.send(f"{' '.join(map(str, request))}\n".encode())
                    return await shell.line() == b"0"
                finally:
                    await shell.close()
        except (Closed, TimeoutError) as error:
            self._alive = False
            raise Unresponsive from error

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
    while (left := await cluster.get(kind, name_of(found))) and left["metadata"]["uid"] == found["metadata"][
        "uid"
    ]:
        await patience.pause(f"the end of {kind}/{name_of(found)}")


async def running(cluster: Cluster, name: str) -> Object:
    patience = Patience()
    while (pod := await cluster.get(PODS, name)) and not is_leaving(pod):
        status = pod["status"]
        if status["phase"] == "Running":
            return pod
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
