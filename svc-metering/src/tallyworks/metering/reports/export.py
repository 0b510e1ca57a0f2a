"""The ledger's rows in bulk."""

from collections.abc import AsyncIterator, Iterable
from datetime import UTC, date, datetime, time
from typing import Any

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.metering.ledger import ledger
from tallyworks.metering.reports import sums
from tallyworks.v1 import reports_pb2 as pb
from tallyworks.v1.common_pb2 import Page, Scope
from tallyworks.v1.metering_pb2 import ListCallsResponse


async def batches(db: Queries, request: pb.ExportCallsRequest) -> AsyncIterator[ListCallsResponse]:
    """Each batch is a query of its own, so a slow reader holds no connection and no snapshot."""
    by_day = pb.ReportSpendRequest(scope=request.scope, by=pb.SPEND_DIMENSION_DAY, period=request.period)
    for row in (await sums.report(db, by_day)).rows:
        day = date.fromisoformat(row.day)
        for project_id, first_id, last_id in await _spans(db, request.scope, day):
            where = (ledger.c.project_id == project_id, ledger.c.id.between(first_id, last_id))
            page = Page()
            while True:
                calls, page.after = await ledger.page(db, page, *where)
                # Ids follow the start of a call, so around midnight they do not follow its day.
                yield ListCallsResponse(
                    calls=[one for one in calls if one.settled_at.ToDatetime().date() == day]
                )
                if not page.after:
                    break


async def _spans(db: Queries, scope: Scope, day: date) -> Iterable[Any]:
    """The ids between which each project's rows of that day lie."""
    start, end = (datetime.combine(day, moment, UTC) for moment in (time.min, time.max))
    query = sa.select(ledger.c.project_id, sa.func.min(ledger.c.id), sa.func.max(ledger.c.id))
    query = query.where(ledger.c.workspace_id == scope.workspace_id, ledger.c.settled_at.between(start, end))
    if scope.project_id:
        query = query.where(ledger.c.project_id == scope.project_id)
    return await db.execute(query.group_by(ledger.c.project_id).order_by(ledger.c.project_id))
