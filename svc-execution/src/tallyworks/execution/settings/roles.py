"""The present role of the person behind a session. The gateway gave the first, and publishes changes."""

from tallyworks.core.cache import Cache
from tallyworks.core.database import Database
from tallyworks.core.records import Condition, Records
from tallyworks.v1.accounts_pb2 import MEMBER_ROLE_UNSPECIFIED, RolesChanged
from tallyworks.v1.execution_pb2 import RolesStored, Session

_latest = Records(RolesChanged, "roles", key="workspace_id account_id")


def _of(workspace_id: str, account_id: str) -> Condition:
    return (_latest.c.workspace_id == workspace_id) & (_latest.c.account_id == account_id)


class Roles:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.cache: Cache[RolesChanged | None] = Cache()

    async def behind(self, session: Session) -> int:
        person = (session.scope.workspace_id, session.scope.actor.id)
        change = await self.cache.get(person, lambda: _latest.find(self._db, _of(*person)))
        if change is None:
            return session.role
        return change.roles.get(session.project_id, change.roles.get("", MEMBER_ROLE_UNSPECIFIED))

    async def store(self, change: RolesChanged) -> None:
        """Events may come twice, and out of order."""
        async with self._db.transaction() as tx:
            await _latest.add(tx, change)
            stored = await _latest.get(tx, _of(change.workspace_id, change.account_id), lock=True)
            if stored.at.ToNanoseconds() <= change.at.ToNanoseconds():
                await _latest.save(tx, change)
                await tx.publish(RolesStored())
