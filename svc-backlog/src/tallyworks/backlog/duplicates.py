"""Warns of a new title that is close in meaning to one that the project has."""

import asyncio
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, REAL, insert

from tallyworks.backlog.tables import current
from tallyworks.core.database import Database
from tallyworks.core.records import Records
from tallyworks.core.rpc.server import as_refusal
from tallyworks.v1.common_pb2 import ACTOR_KIND_SYSTEM, ERROR_CODE_NO_MODEL, Actor, Scope
from tallyworks.v1.metering_pb2 import EmbedRequest, EmbedResponse
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

THRESHOLD = 0.80
# Scores differ from model to model. These were measured with bench/titles.py.
THRESHOLDS = {"all-minilm-l6-v2": 0.75}
TIME_LIMIT_S = 9.5
BATCH = 256
NAMED = 3
SKIPPED = "The check for similar titles was skipped"

_vectors = sa.table("title_vectors", *map(sa.column, ("project_id", "model", "title", "vector")))
# PostgreSQL casts an array of reals to a vector.
_keep = insert(_vectors).values(vector=sa.cast(sa.bindparam("values"), ARRAY(REAL))).on_conflict_do_nothing()


def as_system(scope: Scope, part: str) -> Scope:
    """For a call that is the platform's own cost, whoever caused it."""
    return Scope(
        workspace_id=scope.workspace_id,
        payer_id=scope.payer_id,
        project_id=scope.project_id,
        session_id=scope.session_id,
        actor=Actor(kind=ACTOR_KIND_SYSTEM, id=part),
    )


class Duplicates:
    def __init__(self, db: Database, metering: MeteringServiceStub) -> None:
        self._db = db
        self._metering = metering

    async def warnings(self, scope: Scope, records: Records[Any], title: str) -> list[str]:
        """It never fails: a check that cannot be made says so."""
        try:
            async with asyncio.timeout(TIME_LIMIT_S):
                return await self._compare(as_system(scope, "duplicates"), records, title)
        except TimeoutError:
            return [f"{SKIPPED}: it took too long."]
        except Exception as error:
            refusal = as_refusal(error)
            if refusal.code == ERROR_CODE_NO_MODEL:
                return [f"{SKIPPED}: there is no embedding model."]
            return [f"{SKIPPED}. {refusal.message}"]

    async def _embed(self, scope: Scope, titles: Sequence[str]) -> EmbedResponse:
        found: EmbedResponse = await self._metering.Embed(EmbedRequest(scope=scope, texts=titles))
        rows = [
            {
                "project_id": scope.project_id,
                "model": found.model,
                "title": title,
                "values": list(vector.values),
            }
            for title, vector in zip(titles, found.vectors, strict=True)
        ]
        await self._db.execute(_keep, rows)
        return found

    async def _compare(self, scope: Scope, records: Records[Any], title: str) -> list[str]:
        model = (await self._embed(scope, [title])).model
        of_model = (_vectors.c.project_id == scope.project_id) & (_vectors.c.model == model)
        theirs = current(records, scope.project_id)

        # Titles that were edited, or written before this model was chosen. Each batch is kept as it comes.
        embedded = sa.select(_vectors.c.title).where(of_model)
        lacking = sa.select(records.c.title).where(theirs).except_(embedded)
        titles = (await self._db.execute(lacking)).scalars().all()
        for start in range(0, len(titles), BATCH):
            await self._embed(scope, titles[start : start + BATCH])

        new = sa.select(_vectors.c.vector).where(of_model, _vectors.c.title == title).correlate(None)
        distance = _vectors.c.vector.op("<=>", return_type=sa.Float)(new.scalar_subquery())
        nearest = (
            sa.select(records.c.key, records.c.title, distance.label("distance"))
            .join_from(records.table, _vectors, of_model & (_vectors.c.title == records.c.title))
            .where(theirs)
            .order_by("distance")
            .limit(NAMED)
        )
        return [
            f"Its title is close in meaning to {row.key} {row.title!r} (similarity {1 - row.distance:.2f}). "
            "Check that they are not the same."
            for row in await self._db.execute(nearest)
            if 1 - row.distance >= THRESHOLDS.get(model.rpartition("/")[2].lower(), THRESHOLD)
        ]
