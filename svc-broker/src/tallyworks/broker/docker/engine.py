"""The connection to a container engine, and its failures as refusals."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
from aiodocker import Docker, DockerError

from tallyworks.broker.backend import StillPulling
from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Environment, Networks
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX

log = logging.getLogger(__name__)

REQUEST_TIMEOUT_S = 120
# Less than a caller of the broker waits. The pull goes on.
PULL_WAIT_S = 20
# aiodocker's status for a connection that failed.
UNREACHABLE = 900
REMEDY = "Start Docker or Podman, or name its socket in TALLYWORKS_DOCKER_HOST as unix:///PATH."


class Options(Environment):
    # The engine's socket, as `unix:///PATH`. Without it, `DOCKER_HOST` and the usual places are tried.
    docker_host: str = ""
    # An image with `sh`, `iptables-restore` and `ip6tables-restore`, for egress. No daemon is started in it.
    guard_image: str = "docker.io/library/docker:28-dind"
    # Private networks that containers with egress may reach all the same, such as `10.2.0.0/24`.
    egress_networks: Networks = []  # noqa: RUF012


def usual_sockets() -> list[Path]:
    home = Path.home()
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    return [
        *(home / ".docker/run/docker.sock", home / ".colima/default/docker.sock", runtime / "docker.sock"),
        *(Path("/var/run/docker.sock"), runtime / "podman/podman.sock", Path("/run/podman/podman.sock")),
        Path(tempfile.gettempdir(), "podman/podman-machine-default-api.sock"),
    ]


@contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Passes over the engine's answers with these statuses."""
    try:
        yield
    except DockerError as error:
        if error.status not in statuses:
            raise


class NoEngine(Refusal):
    def __init__(self, cause: str, alternative: str) -> None:
        message = f"No container engine answers ({cause}). {REMEDY} {alternative}"
        super().__init__(ERROR_CODE_NO_SANDBOX, message.strip())


class Engine:
    """`alternative` ends the refusal when no engine answers."""

    def __init__(self, alternative: str) -> None:
        self.options = Options()
        self._alternative = alternative
        self._api: Docker | None = None
        self._pulls: dict[str, asyncio.Task[object]] = {}

    @property
    def api(self) -> Docker:
        """Looked for on each use until it is found, so the engine may start after the broker."""
        if not self._api:
            # Each running sandbox holds connections open, so their number has no limit.
            connector = aiohttp.UnixConnector(self._socket(), limit=0)
            timeout = aiohttp.ClientTimeout(REQUEST_TIMEOUT_S)
            self._api = Docker("unix://localhost", connector, timeout=timeout)
        return self._api

    def _socket(self) -> str:
        if named := self.options.docker_host or os.environ.get("DOCKER_HOST"):
            if not named.startswith("unix://"):
                raise NoEngine("its address is not a socket on this machine", self._alternative)
            return named.removeprefix("unix://")
        for path in usual_sockets():
            if os.access(path, os.W_OK):
                return str(path)
        raise NoEngine("no socket was found that this user may open", self._alternative)

    @contextmanager
    def refusing(self, what: str) -> Iterator[None]:
        try:
            yield
        except DockerError as error:
            if error.status == UNREACHABLE:
                raise NoEngine(error.message.partition("[")[2][:-1], self._alternative) from error
            raise Refusal(ERROR_CODE_NO_SANDBOX, f"{what}: {error.message.strip()}") from error
        except TimeoutError as error:
            raise NoEngine(f"it took more than {REQUEST_TIMEOUT_S} s", self._alternative) from error
        except (aiohttp.ClientError, OSError) as error:
            raise NoEngine(str(error), self._alternative) from error

    async def require(self, image: str) -> None:
        """Pulls the image unless the engine has it."""
        if image not in self._pulls:
            with unless(404):
                await self.api.images.inspect(image)
                return
        if image not in self._pulls:
            log.info("Pulling an image", extra={"image": image})
            self._pulls[image] = asyncio.create_task(self.api.images.pull(image))
        pull = self._pulls[image]
        await asyncio.wait([pull], timeout=PULL_WAIT_S)
        if not pull.done():
            raise StillPulling(image)
        self._pulls.pop(image, None)
        with self.refusing(f"The image {image} cannot be pulled. Check its name, or pull it yourself"):
            pull.result()

    async def close(self) -> None:
        for pull in self._pulls.values():
            pull.cancel()
        if self._api:
            await self._api.close()
            await self._api.connector.close()
