"""How agents work in a project. It is kept here, where no agent can write."""

from collections.abc import Sequence

from tallyworks.core.cache import Cache
from tallyworks.core.database import Database
from tallyworks.core.money import MICROS_PER_USD
from tallyworks.core.records import Records
from tallyworks.execution.policy import check_rule
from tallyworks.v1.actions_pb2 import AUTONOMY_SANDBOXED, Policy
from tallyworks.v1.execution_pb2 import WorkSettings, WorkSettingsChanged

DEFAULTS = WorkSettings(
    policy=Policy(autonomy=AUTONOMY_SANDBOXED),
    dev_ceiling=5,
    qa_ceiling=4,
    infra_ceiling=2,
    blocked_limit=3,
    step_limit=60,
    ticket_budget_micros=2 * MICROS_PER_USD,
)

_stored = Records(WorkSettings, "work_settings", key="project_id")


class WorkSettingsStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.cache: Cache[WorkSettings] = Cache()

    async def get(self, project_id: str) -> WorkSettings:
        return await self.cache.get(project_id, lambda: self._load(project_id))

    async def _load(self, project_id: str) -> WorkSettings:
        settings = WorkSettings(project_id=project_id)
        settings.MergeFrom(DEFAULTS)
        for stored in await _stored.all(self._db, _stored.c.project_id == project_id):
            settings.MergeFrom(stored)
        return settings

    async def update(
        self, project_id: str, changes: WorkSettings, remove_rules: Sequence[str] = ()
    ) -> WorkSettings:
        for rule in (*changes.policy.allow, *changes.policy.deny):
            check_rule(rule)
        async with self._db.transaction() as tx:
            await _stored.add(tx, WorkSettings(project_id=project_id))
            stored = await _stored.get(tx, _stored.c.project_id == project_id, lock=True)
            stored.MergeFrom(changes)
            stored.project_id = project_id
            for rules in (stored.policy.allow, stored.policy.deny):
                rules[:] = [rule for rule in dict.fromkeys(rules) if rule not in remove_rules]
            await _stored.save(tx, stored)
            await tx.publish(WorkSettingsChanged())
        self.cache.clear()
        return await self.get(project_id)
