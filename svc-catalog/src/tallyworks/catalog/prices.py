"""The history of prices."""

from collections.abc import Iterable

from tallyworks.catalog.changes import GLOBAL
from tallyworks.core.database import Queries
from tallyworks.core.names import new_id
from tallyworks.core.records import Records, now
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import Page

changes = Records(pb.PriceChange, "price_changes", columns="workspace_id home model")


def of(model: pb.Model) -> pb.Price | None:
    return model.price if model.HasField("price") else None


async def record(
    db: Queries, workspace_id: str, updates: Iterable[tuple[pb.Entry, pb.Model, pb.Model]]
) -> None:
    """Takes entries, each with its old and new facts, and appends a change wherever the price differs."""
    changed = [
        pb.PriceChange(
            id=new_id(),
            workspace_id=workspace_id,
            home=entry.home,
            model=entry.id,
            old_price=of(old),
            new_price=of(new),
            source=new.price_source or old.price_source,
            changed_at=now(),
        )
        for entry, old, new in updates
        if of(old) != of(new)
    ]
    await changes.save_all(db, changed)


async def history(
    db: Queries, workspace_id: str, entry: pb.Entry, page: Page
) -> rpc.ListPriceChangesResponse:
    visible = changes.c.workspace_id.in_((GLOBAL, workspace_id))
    found, cursor = await changes.page(
        db, page, changes.c.model == entry.id, changes.c.home == entry.home, visible
    )
    return rpc.ListPriceChangesResponse(changes=found, next_cursor=cursor)
