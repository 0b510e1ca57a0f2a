"""The way to each project's repository: its mirror, its host, and its folder if the platform keeps it."""

from functools import partial
from urllib.parse import urlsplit

from tallyworks.core import outbound
from tallyworks.core.errors import Refusal
from tallyworks.core.names import KEPT, RUNNER, git_host
from tallyworks.core.records import Condition, Records
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.execution.git.kept import Kept
from tallyworks.execution.git.locations import Locations
from tallyworks.execution.git.mirror import Access, Mirror, is_path
from tallyworks.execution.hosts import WITH_API, Hosts
from tallyworks.execution.hosts.api import Connections
from tallyworks.execution.hosts.base import Host
from tallyworks.execution.jobs import Outage
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.catalog_service_pb2 import GetGitKeyRequest
from tallyworks.v1.catalog_service_pb2_grpc import CatalogServiceStub

DEVELOPMENT = "dev"

table = Records(pb.Repository, "repositories", key="project_id location", columns="provenance state")


def at(project_id: str, location: str) -> Condition:
    return (table.c.project_id == project_id) & (table.c.location == location)


class Origins:
    def __init__(self, runtime: Runtime, catalog: CatalogServiceStub) -> None:
        self._settings = runtime.settings
        self._db = runtime.db
        self._catalog = catalog
        self._vault = Vault(runtime.settings)
        self._locations = Locations(runtime)
        connections = Connections(runtime.settings)
        runtime.cleanup.push_async_callback(connections.close)
        self._hosts = Hosts(connections)

    def kept(self, project_id: str) -> Kept:
        """Its folder follows from the project alone, so no project can name another's."""
        return Kept(self._settings.kept_dir / f"{project_id}.git")

    def mirror(self, scope: common.Scope, location: str) -> Mirror:
        return self._locations.kind_of(location, scope.project_id)(
            self._settings.mirrors_dir / f"{scope.project_id}.git",
            str(self.kept(scope.project_id).path) if location == KEPT else location,
            partial(self._access, scope, location),
            partial(self._work_branch, scope.project_id, location),
        )

    def kind_of(self, location: str) -> pb.HostKind.ValueType:
        """As far as its address tells."""
        if location == KEPT:
            return pb.HOST_KIND_KEPT
        return pb.HOST_KIND_PATH if is_path(location) or location == RUNNER else self._hosts.kind_of(location)

    async def record(self, project_id: str, location: str) -> pb.Repository:
        """One that has no record yet stands as adopted, and as it is."""
        return await table.find(self._db, at(project_id, location)) or pb.Repository(
            project_id=project_id,
            location=location,
            host=self.kind_of(location),
            provenance=pb.REPOSITORY_PROVENANCE_ADOPTED,
            state=pb.REPOSITORY_STATE_READY,
            branching=pb.BRANCHING_TRUNK,
        )

    async def host(self, scope: common.Scope, location: str, kind: int = 0) -> Host | None:
        """None unless it is on GitHub or GitLab, and there is a token for that."""
        kind = kind or (await self.record(scope.project_id, location)).host
        token = await self._token(scope, location) if kind in WITH_API else ""
        return self._hosts.open(kind, location, token) if token else None

    async def api(self, scope: common.Scope, location: str, kind: int = 0) -> Host:
        """For what cannot be done without the host."""
        kind = kind or (await self.record(scope.project_id, location)).host
        if kind not in WITH_API or not git_host(location):
            message = (
                "That works only with the https URL of a repository on GitHub or GitLab. "
                "For a self-hosted one, give `repo create` or `repo adopt` --host github or --host gitlab."
            )
            raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)
        if host := await self.host(scope, location, kind):
            return host
        message = (
            f"The workspace's creator has no token there. Save one: tallyworks key set {git_host(location)}"
        )
        raise Refusal(common.ERROR_CODE_NO_KEY, message)

    async def _token(self, scope: common.Scope, location: str) -> str:
        key = await self._catalog.GetGitKey(GetGitKeyRequest(scope=scope, repository=location))
        return self._vault.open(key.sealed, key.url) if key.id else ""

    async def _access(self, scope: common.Scope, location: str) -> Access:
        guard = {} if self._settings.local or location == KEPT else await self._guard(location)
        return Access(await self._token(scope, location) if git_host(location) else "", guard)

    async def _guard(self, location: str) -> dict[str, str]:
        """git makes its own connections, so it is held to the addresses that were checked."""
        if not (host := git_host(location)):
            raise Refusal(
                common.ERROR_CODE_FORBIDDEN, "This installation reaches repositories only over HTTP."
            )
        config = {"credential.helper": "", "http.followRedirects": "false"}
        addresses = await outbound.allowed_addresses(self._settings, host)
        if outbound.proxy_for(host):
            return config
        if not addresses:
            raise Outage(common.ERROR_CODE_REPOSITORY, f"The name of {host} does not resolve.")
        url = urlsplit(host)
        port = url.port or (443 if url.scheme == "https" else 80)
        listed = ",".join(f"[{each}]" if ":" in each else each for each in addresses)
        is_address = url.hostname in addresses
        return config if is_address else config | {"http.curloptResolve": f"{url.hostname}:{port}:{listed}"}

    async def _work_branch(self, project_id: str, location: str) -> str:
        staged = (await self.record(project_id, location)).branching == pb.BRANCHING_STAGED
        return DEVELOPMENT if staged else ""
