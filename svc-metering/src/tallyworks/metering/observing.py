"""What operators see of metering: its metrics, and a span for each attempt. Neither holds a prompt."""

from collections.abc import AsyncIterator
from datetime import datetime

import sqlalchemy as sa
from opentelemetry.trace import SpanKind
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily

from tallyworks.core import telemetry
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.metrics import gauge
from tallyworks.v1 import metering_pb2 as pb

MICROS = 1e6

_HOLDS = sa.text("SELECT count(*) AS calls, coalesce(sum(held_micros), 0) AS micros FROM holds")
_STOPPED = sa.text("SELECT count(*) FROM budgets WHERE stopped AND subject = 'project:' || project_id")
# The rollup's narrowest grain that names the provider.
_SPEND = sa.text("""
    SELECT provider, sum(cost_micros) AS cost, sum(calls) AS calls, sum(estimated_calls) AS estimated
    FROM daily_spend WHERE grain = 'key' GROUP BY provider
""")
_COUNTERS = {
    "cost": ("ledger_usd", "Cost in US dollars, over all workspaces.", MICROS),
    "calls": ("ledger_calls", "Attempts that may have been billed.", 1),
    "estimated": ("ledger_estimated_calls", "Attempts whose counts did not come from the provider.", 1),
}


async def metrics(db: Database) -> AsyncIterator[Metric]:
    held = (await db.execute(_HOLDS)).one()
    yield gauge("holds", "Model calls under way.", held.calls)
    yield gauge("held_usd", "What is held for them, in US dollars.", int(held.micros) / MICROS)
    stopped = (await db.execute(_STOPPED)).scalar_one()
    yield gauge("projects_out_of_budget", "Projects whose own budget refuses calls.", stopped)
    rows = (await db.execute(_SPEND)).mappings().all()
    for column, (name, meaning, unit) in _COUNTERS.items():
        counter = CounterMetricFamily(f"tallyworks_{name}", meaning, labels=["provider"])
        for row in rows:
            counter.add_metric([row["provider"]], int(row[column]) / unit)
        yield counter


def trace_attempt(
    operation: str, draft: pb.Call, row: pb.Call | None, started_at: datetime, failure: Refusal | None
) -> None:
    """Follows OpenTelemetry's conventions for generative AI."""
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": draft.provider,
        "gen_ai.request.model": draft.model,
        "gen_ai.conversation.id": draft.session_id,
        "tallyworks.project.id": draft.project_id,
        "tallyworks.call.id": draft.call_id,
    }
    if row:
        attributes |= {
            "gen_ai.response.model": row.served_model,
            "gen_ai.response.id": row.generation_id,
            "gen_ai.usage.input_tokens": row.input_tokens,
            "gen_ai.usage.output_tokens": row.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": row.cached_tokens,
            "tallyworks.cost_micros": row.cost_micros,
        }
    span = telemetry.tracer.start_span(
        f"{operation} {draft.model}",
        kind=SpanKind.CLIENT,
        attributes={name: value for name, value in attributes.items() if value != ""},
        start_time=int(started_at.timestamp() * 1e9),
    )
    if failure:
        telemetry.mark_failed(span, failure.code)
    span.end()
