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
from tallyworks.v1.common_pb2 import ERROR_CODE_UNKNOWN_MODEL

curations = Records(pb.Curation, "curations", key="workspace_id home id", columns="active")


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


async def load(db: Queries, workspace_id: str, *where: Condition, private: bool = False) -> dict[str, Known]:
    """By id, in order. With `private`, also the names that only other workspaces have typed."""
    seen = await providers.visible(db, workspace_id)
    curated = (
        (curations.c.workspace_id == workspace_id)
        & (curations.c.home == entries.c.home)
        & (curations.c.id == entries.c.id)
    )
    statement = (
        sa.select(entries.table, curations.c.active, curations.c.body.label("curated"))
        .outerjoin(curations.table, curated)
        .where(entries.c.home.in_((GLOBAL, workspace_id)), *where)
        .order_by(entries.c.id)
    )
    found = {}
    for row in await db.execute(statement):
        entry = entries.load(row)
        provider = seen.get(entry.model.provider)
        visible = private or entry.public or row.curated is not None
        if provider and provider.workspace_id == entry.home and visible:
            curation = pb.Curation(workspace_id=workspace_id, home=entry.home, id=entry.id, active=row.active)
            curation.MergeFromString(row.curated or b"")
            found[entry.id] = Known(provider, entry, curation)
    return found


async def get(db: Queries, workspace_id: str, model_id: str, *, private: bool = False) -> Known:
    found = await load(db, workspace_id, entries.c.id == model_id, private=private)
    if not found:
        raise unknown(model_id)
    return found[model_id]


def _matches(model: pb.Model, request: pb.ListModelsRequest) -> bool:
    wanted = [field.name for field, value in request.abilities.ListFields() if value]
    return (
        all(getattr(model.abilities, ability) for ability in wanted)
        and (not request.use or request.use in model.uses)
        and not (request.active_only and model.unavailable)
    )


async def search(db: Queries, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
    where = [entries.c.id > request.page.after]
    if request.active_only:
        where.append(curations.c.active)
    if request.provider:
        where.append(entries.c.id.startswith(f"{request.provider}/", autoescape=True))
    if request.search:
        where.append(entries.c.id.icontains(request.search, autoescape=True))
    loaded = await load(db, request.scope.workspace_id, *where)
    found = [model for known in loaded.values() if _matches(model := known.model, request)]
    size = request.page.size or MAX_PAGE
    next_cursor = id_of(found[size - 1]) if len(found) > size else ""
    return pb.ListModelsResponse(models=found[:size], next_cursor=next_cursor)
