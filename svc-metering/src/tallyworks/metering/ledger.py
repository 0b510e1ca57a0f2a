"""The ledger's rows."""

from datetime import datetime
from typing import Any

from tallyworks.core.database import Queries
from tallyworks.core.money import to_micros
from tallyworks.core.records import EnumName, Records
from tallyworks.metering import pricing
from tallyworks.metering.dialects.reading import Bill
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.catalog_pb2 import Resolution
from tallyworks.v1.common_pb2 import Scope

MAX_LABEL = 200

_columns = [
    field.name for field in pb.Call.DESCRIPTOR.fields if field.name not in ("id", "project_id", "rates")
]
ledger = Records(pb.Call, "ledger", key="project_id id", columns=" ".join(_columns))
_enums = {column.name: column.type for column in ledger.c if isinstance(column.type, EnumName)}


def values(call: pb.Call) -> dict[str, Any]:
    """A row as asyncpg takes it, for the statements that go past SQLAlchemy."""
    row = ledger.values(call)
    return row | {name: enum.process_bind_param(row[name], None) for name, enum in _enums.items()}  # type: ignore[arg-type]


def heading(scope: Scope, call_id: str, resolution: Resolution) -> pb.Call:
    """What all the attempts of a call have in common."""
    return pb.Call(
        call_id=call_id,
        workspace_id=scope.workspace_id,
        project_id=scope.project_id,
        session_id=scope.session_id,
        task_id=scope.task_id,
        area=scope.area,
        actor_kind=scope.actor.kind,
        actor_id=scope.actor.id,
        key_id=resolution.key_id,
        key_owner_id=resolution.key_owner_id,
        provider=resolution.provider.name,
        model=resolution.model.name,
    )


def priced(bill: Bill, resolution: Resolution, started_at: datetime) -> pb.Call:
    """The part of a row that follows from what the provider said."""
    row = pb.Call(
        **bill.counts,  # type: ignore[arg-type]
        estimated=bill.estimated,
        served_model=_label(bill.served_model),
        generation_id=_label(bill.generation_id),
        host=_label(bill.host),
        cost_source=pb.COST_SOURCE_UNKNOWN,
    )
    if resolution.model.HasField("price"):
        row.rates.CopyFrom(pricing.rates_for(resolution.model.price, row.input_tokens, started_at))
        row.cost_micros = row.catalog_cost_micros = pricing.cost_micros(row.rates, pb.Usage(**bill.counts))
        row.cost_source = pb.COST_SOURCE_CATALOG
    if resolution.provider.reports_cost and bill.charged_usd is not None:
        row.cost_micros = to_micros(bill.charged_usd) + (row.catalog_cost_micros if bill.fee_only else 0)
        row.cost_source = pb.COST_SOURCE_PROVIDER
    return row


def _label(said: object) -> str | None:
    return said.replace("\0", "").strip()[:MAX_LABEL] or None if isinstance(said, str) else None


async def search(db: Queries, request: pb.ListCallsRequest) -> pb.ListCallsResponse:
    where = [
        ledger.c.project_id == request.scope.project_id,
        ledger.c.workspace_id == request.scope.workspace_id,
    ]
    if request.session_id:
        where.append(ledger.c.session_id == request.session_id)
    if request.task_id:
        where.append(ledger.c.task_id == request.task_id)
    calls, next_cursor = await ledger.page(db, request.page, *where)
    return pb.ListCallsResponse(calls=calls, next_cursor=next_cursor)
