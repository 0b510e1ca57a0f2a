"""The ledger's rows in bulk."""

from collections.abc import AsyncIterator
from datetime import date

from tallyworks.core.database import Queries
from tallyworks.metering.ledger import ledger, settled_in, spans
from tallyworks.metering.reports import sums
from tallyworks.v1 import reports_pb2 as pb
from tallyworks.v1.metering_pb2 import ListCallsResponse

# Metered calls wait while a batch is converted, so it is no larger.
BATCH = 500


async def batches(db: Queries, request: pb.ExportCallsRequest) -> AsyncIterator[ListCallsResponse]:
    """Each batch is a query of its own, so a slow reader holds no connection and no snapshot."""
    by_day = pb.ReportSpendRequest(scope=request.scope, by=pb.SPEND_DIMENSION_DAY, period=request.period)
    for row in (await sums.report(db, by_day)).rows:
        day = date.fromisoformat(row.day)
        for project_id, first_id, last_id in await spans(db, request.scope, day, day):
            span = ledger.select(ledger.c.project_id == project_id, ledger.c.id <= last_id).limit(BATCH)
            start = ledger.c.id >= first_id
            while calls := await ledger.fetch(db, span.where(start)):
                yield ListCallsResponse(calls=settled_in(calls, day, day))
                if calls[-1].id == last_id:
                    break
                start = ledger.c.id > calls[-1].id
