"""Embeds passages, and ranks them by their distance from a question."""

import asyncio
from collections.abc import Sequence

import sqlalchemy as sa

from tallyworks.backlog.duplicates import as_system
from tallyworks.core.errors import Refusal
from tallyworks.core.runtime import Runtime
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_MODEL, Scope
from tallyworks.v1.metering_pb2 import EmbedRequest
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

BATCH = 32
# Less than the database lets a transaction wait.
EMBED_TIMEOUT_S = 12
# A search waits this long for new passages. The rest are embedded behind it.
PATIENCE_S = 3
SHORTLIST = 400

_LACKING = "FROM passages WHERE project_id = :project_id AND (model < :model OR model > :model)"
_COUNT = sa.text(f"SELECT count(*) {_LACKING}")
_TAKE = sa.text(f"SELECT id, heading, text {_LACKING} LIMIT {BATCH} FOR NO KEY UPDATE SKIP LOCKED")
_VECTOR = "CAST(CAST(:values AS real[]) AS vector)"
_KEEP = sa.text(f"""
    UPDATE passages SET model = :model, embedding = {_VECTOR}, sketch = binary_quantize({_VECTOR})
    WHERE id = :id
""")
_NEAREST = sa.text(f"""
    SELECT id FROM passages WHERE id = ANY(ARRAY(
        SELECT id FROM passages WHERE project_id = :project_id AND model = :model
        ORDER BY hamming_distance(sketch, (SELECT binary_quantize({_VECTOR}))) LIMIT {SHORTLIST}
    )) ORDER BY embedding <=> (SELECT {_VECTOR}), id LIMIT :limit
""")


class Meaning:
    def __init__(self, runtime: Runtime) -> None:
        self._db = runtime.db
        self._spawn = runtime.spawn
        self._metering = runtime.client(MeteringServiceStub, "metering")
        self._under_way: dict[str, asyncio.Task[str]] = {}

    async def ranked(self, scope: Scope, text: str, limit: int) -> tuple[Sequence[int], str]:
        """Also says how it fell short, if it did."""
        scope = as_system(scope, "search")
        try:
            asked = await self._metering.Embed(
                EmbedRequest(scope=scope, texts=[text]), timeout=EMBED_TIMEOUT_S
            )
        except Refusal as refusal:
            why = "There is no embedding model." if refusal.code == ERROR_CODE_NO_MODEL else refusal.message
            return [], f"It did not search by meaning. {why}"
        values = {"project_id": scope.project_id, "model": asked.model}
        short = await self._catch_up(scope, values)
        nearest = values | {"values": list(asked.vectors[0].values), "limit": limit}
        return (await self._db.execute(_NEAREST, nearest)).scalars().all(), short

    async def _catch_up(self, scope: Scope, values: dict[str, str]) -> str:
        if not (await self._db.execute(_COUNT, values)).scalar():
            return ""
        task = self._under_way.get(scope.project_id)
        if task is None:
            # The whole index is no one session's cost.
            scope.ClearField("session_id")
            task = self._under_way[scope.project_id] = self._spawn(self._embed_all(scope, values))
            task.add_done_callback(lambda _: self._under_way.pop(scope.project_id))
        done, _ = await asyncio.wait([task], timeout=PATIENCE_S)
        left = (await self._db.execute(_COUNT, values)).scalar()
        why = (done and task.result()) or "They are being embedded."
        return f"{left:,} passages were searched by words only. {why}" if left else ""

    async def _embed_all(self, scope: Scope, values: dict[str, str]) -> str:
        """Returns why it stopped early. A batch is locked meanwhile, so no other replica pays for it too."""
        while True:
            async with self._db.transaction() as tx:
                rows = (await tx.execute(_TAKE, values)).all()
                if not rows:
                    return ""
                texts = [f"{row.heading}\n{row.text}" for row in rows]
                request = EmbedRequest(scope=scope, choice=ModelChoice(model=values["model"]), texts=texts)
                try:
                    found = await self._metering.Embed(request, timeout=EMBED_TIMEOUT_S)
                except Refusal as refusal:
                    return refusal.message
                kept = zip(rows, found.vectors, strict=True)
                await tx.execute(
                    _KEEP,
                    [
                        {"id": row.id, "model": values["model"], "values": list(each.values)}
                        for row, each in kept
                    ],
                )
