"""Proof that network policy holds. A cluster accepts the rules whether or not anything enforces them.

The broker listens on a port that is open to sandboxes from its own side. One control pod must reach it, and
no other pod is used until it has tried and failed.
"""

import asyncio
import time

from tallyworks.broker.kubernetes.pod import Pod
from tallyworks.broker.shells.image import NEEDS
from tallyworks.core.errors import Refusal
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX, ERROR_CODE_UNAVAILABLE

# Some network plugins apply the rules only a moment after a pod has started.
SETTLING_S = 10
KNOCK = """
exec 2>/dev/null
read -rt 1 answer < <(exec 3<>"/dev/tcp/$1/$2" && echo reached)
kill $!
echo "${answer:-blocked}"
"""


class Canary:
    def __init__(self, address: str) -> None:
        self._host, _, self._port = address.rpartition(":")
        self._server: asyncio.Server | None = None

    async def listen(self) -> None:
        self._server = self._server or await asyncio.start_server(
            lambda _, caller: caller.close(), self._host, int(self._port)
        )

    async def _comes_to(self, wanted: str, pod: Pod) -> bool:
        deadline = time.monotonic() + SETTLING_S
        while (answer := await pod.say(KNOCK, self._host, self._port)) != wanted:
            if answer is None and not pod.alive:
                raise Refusal(ERROR_CODE_UNAVAILABLE, "The sandbox's pod was lost while it was starting.")
            if answer not in ("reached", "blocked"):
                raise Refusal(ERROR_CODE_NO_SANDBOX, f"No command runs in the sandbox's image. {NEEDS}")
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.5)
        return True

    async def require_open(self, control: Pod) -> None:
        if not await self._comes_to("reached", control):
            raise Refusal(
                ERROR_CODE_NO_SANDBOX,
                f"Network policy cannot be checked: a control pod does not reach the broker at {self._host}:"
                f"{self._port}. Allow that in whatever else filters the cluster's traffic.",
            )

    async def require_closed(self, sandbox: Pod) -> None:
        if not await self._comes_to("blocked", sandbox):
            raise Refusal(
                ERROR_CODE_NO_SANDBOX,
                "The cluster does not enforce network policy: a sandbox reached the platform. Install a "
                "network plugin that does, and put public pod addresses in sandboxes.closedNetworks.",
            )

    def close(self) -> None:
        if self._server:
            self._server.close()
