"""Which model, if any, routes each workspace's tools."""

from tallyworks.core.cache import Cache
from tallyworks.core.database import Database
from tallyworks.core.records import Records
from tallyworks.v1.execution_pb2 import WorkSettingsChanged
from tallyworks.v1.learning_pb2 import Router

_routers = Records(Router, "routers", key="workspace_id")


class Routers:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.cache: Cache[Router | None] = Cache()

    async def model_of(self, workspace_id: str) -> str:
        """Empty while it is off."""
        stored = await self.cache.get(
            workspace_id, lambda: _routers.find(self._db, _routers.c.workspace_id == workspace_id)
        )
        return stored.model if stored else ""

    async def save(self, router: Router) -> None:
        async with self._db.transaction() as tx:
            await _routers.save(tx, router)
            await tx.publish(WorkSettingsChanged())
        self.cache.clear()
