"""Models as one workspace sees them: the shared facts under its own."""

from dataclasses import dataclass

import sqlalchemy as sa

from tallyworks.catalog import providers
from tallyworks.catalog.changes import GLOBAL
from tallyworks.catalog.facts import entries, id_of, layered
from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal
from tallyworks.core.records import MAX_PAGE, Condition, Records
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import ERROR_CODE_UNKNOWN_MODEL

curations = Records(pb.Curation, "curations", key="workspace_id home id", columns="active")


def provider_of(model_id: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    return sa.func.split_part(model_id, "/", 1)


def is_moving_alias(provider: pb.Provider, name: str) -> bool:
    return provider.routes and name.startswith("~")


@dataclass(frozen=True)
class Known:
    provider: pb.Provider
    entry: pb.Entry
    curation: pb.Curation

    @property
    def model(self) -> pb.Model:
        model = layered(self.entry.model, self.curation.typed)
        model.active = self.curation.active
        model.moving_alias = is_moving_alias(self.provider, model.name)
        return model


def unknown(*ids: str) -> Refusal:
    return Refusal(
        ERROR_CODE_UNKNOWN_MODEL,
        f"Unknown model: {', '.join(ids)}. A model is named PROVIDER/NAME: "
        "find it with `tallyworks model list --all`, or add it with `tallyworks model add`.",
    )


async def load(
    db: Queries, workspace_id: str, *where: Condition, private: bool = False, limit: int | None = None
) -> dict[str, Known]:
    """By id, in order. With `private`, also the names that only other workspaces have typed."""
    seen = await providers.visible(db, workspace_id)
    homes = [f"{provider.workspace_id}/{name}" for name, provider in seen.items()]
    curated = (
        (curations.c.workspace_id == workspace_id)
        & (curations.c.home == entries.c.home)
        & (curations.c.id == entries.c.id)
    )
    statement = (
        sa.select(entries.table, curations.c.active, curations.c.body.label("curated"))
        .outerjoin(curations.table, curated)
        .where(entries.c.home.in_((GLOBAL, workspace_id)), *where)
        .where((entries.c.home + "/" + provider_of(entries.c.id)).in_(homes))
        .where(sa.true() if private else entries.c.public | curations.c.active.is_not(None))
        .order_by(entries.c.id)
        .limit(limit)
    )
    found = {}
    for row in await db.execute(statement):
        entry = entries.load(row)
        curation = pb.Curation(workspace_id=workspace_id, home=entry.home, id=entry.id, active=row.active)
        curation.MergeFromString(row.curated or b"")
        found[entry.id] = Known(seen[entry.model.provider], entry, curation)
    return found


async def get(db: Queries, workspace_id: str, model_id: str, *, private: bool = False) -> Known:
    found = await load(db, workspace_id, entries.c.id == model_id, private=private)
    if not found:
        raise unknown(model_id)
    return found[model_id]


def _matches(model: pb.Model, request: rpc.ListModelsRequest) -> bool:
    wanted = [field.name for field, value in request.abilities.ListFields() if value]
    return (
        all(getattr(model.abilities, ability) for ability in wanted)
        and (not request.use or request.use in model.uses)
        and not (request.active_only and model.unavailable)
    )


async def search(db: Queries, request: rpc.ListModelsRequest) -> rpc.ListModelsResponse:
    where: list[Condition] = []
    if request.active_only:
        where.append(curations.c.active)
    if request.provider:
        where.append(provider_of(entries.c.id) == request.provider)
    if request.search:
        where.append(entries.c.id.icontains(request.search, autoescape=True))
    size, after = request.page.size or MAX_PAGE, request.page.after
    found: list[pb.Model] = []
    # Abilities and uses are judged after the layers are merged, so a page may take several batches.
    while len(found) <= size:
        batch = await load(db, request.scope.workspace_id, entries.c.id > after, *where, limit=MAX_PAGE + 1)
        found += [model for known in batch.values() if _matches(model := known.model, request)]
        if len(batch) <= MAX_PAGE:
            break
        after = next(reversed(batch))
    next_cursor = id_of(found[size - 1]) if len(found) > size else ""
    return rpc.ListModelsResponse(models=found[:size], next_cursor=next_cursor)
