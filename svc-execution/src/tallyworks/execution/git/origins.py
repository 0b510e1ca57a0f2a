"""The way to each project's repository: its mirror, its token, and its folder if the platform keeps it."""

from functools import partial
from pathlib import Path

from tallyworks.core.names import KEPT
from tallyworks.core.records import Condition, Records
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.execution.git.mirror import Mirror
from tallyworks.v1 import repositories_pb2 as pb
from tallyworks.v1.catalog_pb2 import GetGitKeyRequest
from tallyworks.v1.catalog_pb2_grpc import CatalogServiceStub
from tallyworks.v1.common_pb2 import Scope

DEVELOPMENT = "dev"

table = Records(pb.Repository, "repositories", key="project_id location", columns="provenance state")


def at(project_id: str, location: str) -> Condition:
    return (table.c.project_id == project_id) & (table.c.location == location)


class Origins:
    def __init__(self, runtime: Runtime, catalog: CatalogServiceStub) -> None:
        self.settings = runtime.settings
        self._db = runtime.db
        self._catalog = catalog
        self._vault = Vault(runtime.settings)

    def kept(self, project_id: str) -> Path:
        """It follows from the project alone, so no project can name another's."""
        return self.settings.kept_dir / f"{project_id}.git"

    def mirror(self, scope: Scope, location: str) -> Mirror:
        return Mirror(
            self.settings.mirrors_dir / f"{scope.project_id}.git",
            str(self.kept(scope.project_id)) if location == KEPT else location,
            partial(self.token, scope, location),
            partial(self._work_branch, scope.project_id, location),
        )

    async def token(self, scope: Scope, location: str) -> str:
        """The workspace creator's for the repository's host, or nothing."""
        key = await self._catalog.GetGitKey(GetGitKeyRequest(scope=scope, repository=location))
        return self._vault.open(key.sealed, key.url) if key.id else ""

    async def _work_branch(self, project_id: str, location: str) -> str:
        found = await table.find(self._db, at(project_id, location))
        return DEVELOPMENT if found and found.branching == pb.BRANCHING_STAGED else ""
