"""Execution's metrics."""

from collections.abc import AsyncIterator

import sqlalchemy as sa
from prometheus_client import Histogram, Metric

from tallyworks.core.metrics import gauge
from tallyworks.core.runtime import Runtime

STEP_SECONDS = Histogram(
    "tallyworks_step_seconds",
    "How long a job's step took, with its model call or command.",
    buckets=(0.01, 0.05, 0.25, 1, 2.5, 10, 30, 60, 180, 600, 1800),
    registry=None,
)
_JOBS = sa.text("""
    SELECT count(*) FILTER (WHERE lease_until >= now()) AS running,
        count(*) FILTER (WHERE lease_until < now()) AS queued
    FROM jobs WHERE due_at <= now()
""")


def start(runtime: Runtime) -> None:
    async def jobs() -> AsyncIterator[Metric]:
        counted = (await runtime.db.execute(_JOBS)).one()
        yield gauge("jobs_running", "Jobs that a worker holds.", counted.running)
        yield gauge("jobs_queued", "Jobs that are due and have no worker.", counted.queued)

    runtime.metrics.registry.register(STEP_SECONDS)
    runtime.metrics.readers.append(jobs)
