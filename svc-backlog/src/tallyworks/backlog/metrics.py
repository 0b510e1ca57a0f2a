"""Delivery metrics. People and agents get this one computation."""

from datetime import timedelta

import sqlalchemy as sa

from tallyworks.backlog.tables import claimers, tickets
from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal
from tallyworks.v1.backlog_pb2 import TICKET_KIND_DOCUMENT
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Scope
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub
from tallyworks.v1.planning_pb2 import DeliveryMetrics
from tallyworks.v1.reports_pb2 import SPEND_DIMENSION_ACTOR, ReportSpendRequest

DAY = timedelta(days=1)
NOT_MEASURED = (
    "Deployments, failures in production and the time to recover from them.",
    "The time that people spend, and the model calls that they make themselves.",
    "Work that did not go through a ticket, and documents such as decision records.",
)


async def read(db: Queries, metering: MeteringServiceStub, scope: Scope) -> DeliveryMetrics:
    total = sa.func.count()
    funnel = sa.select(
        total.label("started"),
        total.filter((tickets.c.branch != "") | (tickets.c.commit != "")).label("committed"),
        total.filter(tickets.c.commit != "").label("pull_requests"),
        sa.func.count(tickets.c.merged_at).label("merged"),
        sa.func.percentile_cont(0.5)
        .within_group(tickets.c.merged_at - tickets.c.started_at)
        .label("lead_time"),
        (sa.func.now() - sa.func.min(tickets.c.started_at)).label("elapsed"),
    ).where(
        tickets.c.project_id == scope.project_id,
        tickets.c.started_at.is_not(None),
        tickets.c.kind != TICKET_KIND_DOCUMENT,
    )
    row = (await db.execute(funnel)).one()
    runs = sa.select(total).where(claimers.c.project_id == scope.project_id)
    metrics = DeliveryMetrics(
        project_id=scope.project_id,
        runs=(await db.execute(runs)).scalar_one(),
        started=row.started,
        committed=row.committed,
        pull_requests=row.pull_requests,
        merged=row.merged,
        not_measured=NOT_MEASURED,
    )
    if row.merged:
        metrics.lead_time_s = max(round(row.lead_time.total_seconds()), 0)
        metrics.merges_per_day = row.merged / (max(row.elapsed, DAY) / DAY)
        await _add_cost(metrics, metering, scope)
    return metrics


async def _add_cost(metrics: DeliveryMetrics, metering: MeteringServiceStub, scope: Scope) -> None:
    """Planning and failed attempts count too: they are part of what a merge costs."""
    try:
        report = await metering.ReportSpend(
            ReportSpendRequest(scope=scope, by=SPEND_DIMENSION_ACTOR), timeout=5
        )
    except Refusal as refusal:
        metrics.not_measured.append(f"The cost, this time. {refusal.message}")
        return
    spent = [row.spend for row in report.rows if row.actor_kind != ACTOR_KIND_USER]
    metrics.cost_per_merged_micros = sum(each.cost_micros for each in spent) // metrics.merged
    if any(each.unpriced_calls for each in spent):
        metrics.not_measured.append("The cost of calls to models that have no price.")
