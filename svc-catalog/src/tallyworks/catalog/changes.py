"""Transactions that change the catalog."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tallyworks.core.database import Database, Transaction
from tallyworks.v1.catalog_pb2 import CatalogChanged

# Stands in place of a workspace's id for what all workspaces share.
GLOBAL = ""


@asynccontextmanager
async def changing(db: Database, workspace_id: str) -> AsyncIterator[Transaction]:
    """Changes to one workspace take turns, so what one has read stays true until it commits."""
    async with db.transaction() as tx:
        await tx.take_turn(f"catalog {workspace_id}")
        yield tx
        await tx.publish(CatalogChanged(workspace_id=workspace_id))
