"""The sandboxes' namespace in the cluster's API, and its failures as refusals."""

from pathlib import Path
from typing import Any

import aiohttp
from kubernetes_asyncio import config
from kubernetes_asyncio.client import ApiClient, Configuration
from pydantic_settings import SettingsConfigDict

from tallyworks.core.errors import Refusal
from tallyworks.core.settings import Environment
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_SANDBOX, ERROR_CODE_UNAVAILABLE

PODS, CLAIMS = "pods", "persistentvolumeclaims"
REQUEST_TIMEOUT = aiohttp.ClientTimeout(20)
# Keeps a silent command's connection through load balancers, and finds one that is dead.
HEARTBEAT_S = 60
CONTAINER = "sandbox"

Object = dict[str, Any]


class Options(Environment):
    model_config = SettingsConfigDict(env_prefix="TALLYWORKS_KUBERNETES_")

    # Where the sandboxes' pods are made.
    namespace: str
    # This replica's own `IP:PORT`, where it listens for the check of network policy.
    canary_address: str
    # A kubeconfig. Without it, the pod's service account is used.
    config: Path | None = None
    # The pods' runtime class, such as `gvisor`.
    runtime_class: str | None = None
    # The storage class of their volumes.
    storage_class: str | None = None
    # The size of each volume.
    storage_size: str = "10Gi"
    # The secrets with which their images are pulled.
    pull_secrets: list[str] = []  # noqa: RUF012
    # The pods' node selector.
    node_selector: dict[str, str] = {}  # noqa: RUF012
    # The pods' tolerations.
    tolerations: list[Object] = []  # noqa: RUF012


class Cluster:
    """The client library signs requests. Objects stay JSON, since its models cost milliseconds each."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._client: ApiClient | None = None

    async def _signed(self, path: str) -> tuple[aiohttp.ClientSession, str, dict[str, str]]:
        if not self._client:
            settings = Configuration()
            # Each command holds a connection open, so their number has no limit.
            settings.connection_pool_maxsize = 0
            if self._options.config:
                await config.load_kube_config(str(self._options.config), client_configuration=settings)
            else:
                config.load_incluster_config(settings)
            self._client = self._client or ApiClient(settings)
        settings = self._client.configuration
        headers = {each["key"]: each["value"] for each in (await settings.auth_settings()).values()}
        url = f"{settings.host}/api/v1/namespaces/{self._options.namespace}/{path}"
        return self._client.rest_client.pool_manager, url, headers

    async def _ask(self, method: str, path: str, *passed_over: int, **request: Any) -> Object | None:
        try:
            session, url, headers = await self._signed(path)
            if method == "PATCH":
                headers["Content-Type"] = "application/merge-patch+json"
            async with session.request(
                method, url, headers=headers, timeout=REQUEST_TIMEOUT, **request
            ) as got:
                answer: Object = await got.json()
        except (aiohttp.ClientError, OSError) as error:
            message = f"The cluster's API does not answer ({type(error).__name__})."
            raise Refusal(ERROR_CODE_UNAVAILABLE, message) from error
        if got.ok or got.status in passed_over:
            return answer if got.ok else None
        # A full quota frees itself as other tickets end.
        passing = got.status == 429 or got.status >= 500 or "exceeded quota" in answer["message"]
        code = ERROR_CODE_UNAVAILABLE if passing else ERROR_CODE_NO_SANDBOX
        raise Refusal(code, f"The cluster refused: {answer['message']}")

    async def get(self, kind: str, name: str) -> Object | None:
        return await self._ask("GET", f"{kind}/{name}", 404)

    async def labelled(self, kind: str, label: str, value: str) -> list[Object]:
        listed = await self._ask("GET", kind, params={"labelSelector": f"{label}={value}"})
        return listed["items"] if listed else []

    async def create(self, kind: str, manifest: Object) -> None:
        """Another replica may have made it first."""
        await self._ask("POST", kind, 409, json=manifest)

    async def annotate(self, pod: Object, name: str) -> None:
        change = {"metadata": {"uid": pod["metadata"]["uid"], "annotations": {name: "true"}}}
        await self._ask("PATCH", f"{PODS}/{pod['metadata']['name']}", json=change)

    async def delete(self, kind: str, found: Object) -> None:
        """That very one, and not a successor of the same name."""
        only = {"preconditions": {"uid": found["metadata"]["uid"]}}
        await self._ask("DELETE", f"{kind}/{found['metadata']['name']}", 404, 409, json=only)

    async def execute(self, pod: str, command: list[str], *, tty: bool) -> aiohttp.ClientWebSocketResponse:
        session, url, headers = await self._signed(f"{PODS}/{pod}/exec")
        query = [("container", CONTAINER), *(("command", word) for word in command)]
        query += [(stream, "true") for stream in ("stdin", "stdout", "tty" if tty else "stderr")]
        return await session.ws_connect(
            url, params=query, headers=headers, protocols=["v4.channel.k8s.io"], heartbeat=HEARTBEAT_S
        )

    async def close(self) -> None:
        if self._client:
            await self._client.close()
