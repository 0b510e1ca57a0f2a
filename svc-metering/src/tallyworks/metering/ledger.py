"""The ledger's rows."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.core.money import to_micros
from tallyworks.core.records import Condition, EnumName, Records
from tallyworks.metering import pricing
from tallyworks.metering.dialects.reading import Bill
from tallyworks.metering.reports.sums import days, rollup
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.catalog_pb2 import Resolution
from tallyworks.v1.common_pb2 import Page, Scope

MAX_LABEL = 200
_EPOCH, _DAY_S = date(1970, 1, 1), 86_400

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
        ticket_id=scope.ticket_id,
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


def project_days(scope: Scope) -> list[Condition]:
    """Picks the rollup's rows that sum a day of the scope's project, or else of each project."""
    where = [rollup.c.workspace_id == scope.workspace_id, rollup.c.grain == "project"]
    return [*where, rollup.c.project_id == scope.project_id] if scope.project_id else where


async def spans(db: Queries, scope: Scope, first: date, last: date) -> Sequence[Any]:
    """Each project, and the ids between which its calls of those days lie."""
    query = sa.select(rollup.c.project_id, sa.func.min(rollup.c.first_id), sa.func.max(rollup.c.last_id))
    query = query.where(*project_days(scope), rollup.c.day.between(first, last))
    return (await db.execute(query.group_by(rollup.c.project_id).order_by(rollup.c.project_id))).all()


def settled_in(calls: list[pb.Call], first: date, last: date) -> list[pb.Call]:
    """Ids follow the start of a call, so around midnight a span has calls of other days."""
    wanted = range((first - _EPOCH).days, (last - _EPOCH).days + 1)
    return [call for call in calls if call.settled_at.seconds // _DAY_S in wanted]


async def search(db: Queries, request: pb.ListCallsRequest) -> pb.ListCallsResponse:
    """In a period, a cursor also has the span's end, so that only the first page looks for it."""
    where = [
        ledger.c.project_id == request.scope.project_id,
        ledger.c.workspace_id == request.scope.workspace_id,
    ]
    if request.session_id:
        where.append(ledger.c.session_id == request.session_id)
    if request.ticket_id:
        where.append(ledger.c.ticket_id == request.ticket_id)
    period = days(request.period)
    after, _, last_id = request.page.after.partition(" ")
    if not last_id and (request.period.since or request.period.until):
        if not (found := await spans(db, request.scope, *period)):
            return pb.ListCallsResponse()
        _, first_id, last_id = found[0]
        where.append(ledger.c.id >= first_id)
    if last_id:
        where.append(ledger.c.id <= last_id)
    calls, after = await ledger.page(db, Page(size=request.page.size, after=after), *where)
    next_cursor = after and f"{after} {last_id}".rstrip()
    return pb.ListCallsResponse(calls=settled_in(calls, *period), next_cursor=next_cursor)
