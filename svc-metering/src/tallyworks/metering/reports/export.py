"""The ledger's rows in bulk."""

from collections.abc import AsyncIterator

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.metering.ledger import ledger
from tallyworks.metering.reports import sums
from tallyworks.metering.reports.periods import days_of
from tallyworks.v1 import reports_pb2 as pb
from tallyworks.v1.common_pb2 import Page
from tallyworks.v1.metering_pb2 import ListCallsResponse


async def batches(db: Queries, request: pb.ExportCallsRequest) -> AsyncIterator[ListCallsResponse]:
    """Each batch is a query of its own, so a slow reader holds no connection and no snapshot."""
    by_project = pb.ReportSpendRequest(
        scope=request.scope, by=pb.SPEND_DIMENSION_PROJECT, period=request.period
    )
    in_period = sa.cast(ledger.c.settled_at, sa.Date).between(*days_of(request.period))
    for project_id in sorted(row.project_id for row in (await sums.report(db, by_project)).rows):
        page = Page()
        while True:
            calls, page.after = await ledger.page(db, page, ledger.c.project_id == project_id, in_period)
            yield ListCallsResponse(calls=calls)
            if not page.after:
                break
