"""Reports and the ledger as CSV, and spend as Prometheus metrics."""

from collections.abc import AsyncIterator, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain
from types import SimpleNamespace
from typing import Any

from prometheus_client.core import CounterMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tallyworks.core.errors import invalid
from tallyworks.core.money import MICROS_PER_USD
from tallyworks.core.names import enum_names
from tallyworks.gateway.context import Context
from tallyworks.gateway.routes import Declared
from tallyworks.gateway.spend import cells, reports
from tallyworks.gateway.spend.visibility import BREAKDOWNS
from tallyworks.v1 import reports_pb2 as pb
from tallyworks.v1.catalog_pb2 import Rates
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.metering_pb2 import Call

DIMENSIONS = {name: number for number, name in enum_names(pb.SpendDimension.DESCRIPTOR).items() if number}
# The columns that come before a report's sums, where they are not just the dimension's own.
GROUPS = {
    "host": "provider host",
    "project": "project_id name",
    **dict.fromkeys(("actor", "person", "agent"), "actor_kind actor_id name"),
    "key": "month provider key_id key_owner_id name key_deleted actor_kind",
}
_sums = (each.name for each in pb.Spend.DESCRIPTOR.fields if "_known_" not in each.name)
SUMS = cells.columns(pb.Spend.DESCRIPTOR, _sums) | {
    "cache_share": partial(map, reports.cache_share),
    "reasoning_share": partial(map, reports.reasoning_share),
}
CALL = cells.columns(Call.DESCRIPTOR, (each.name for each in Call.DESCRIPTOR.fields if each.name != "rates"))
RATES = cells.columns(Rates.DESCRIPTOR, (each.name for each in Rates.DESCRIPTOR.fields))


async def _selection(request: Request, context: Context, *others: str) -> tuple[Scope, pb.Period]:
    asked, known = request.query_params, ("projectId", "since", "until", *others)
    # A misspelt filter must not pass for a narrower answer.
    if set(asked) - set(known):
        raise invalid(f"The only parameters are {', '.join(known)}.")
    if project_id := asked.get("projectId", ""):
        await context.check_project(project_id)
    return context.scope(project_id), pb.Period(since=asked.get("since", ""), until=asked.get("until", ""))


def _headers(name: str) -> dict[str, str]:
    return {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": f'attachment; filename="{name}.csv"',
        "Cache-Control": "no-store",
    }


async def report_csv(request: Request, context: Context) -> Response:
    scope, period = await _selection(request, context, "by")
    by = request.query_params.get("by", "").lower()
    if by not in DIMENSIONS:
        raise invalid(f"Give `by` one of {', '.join(DIMENSIONS)}.")
    dimension: Any = DIMENSIONS[by]
    found = await reports.report(context, pb.ReportSpendRequest(scope=scope, by=dimension, period=period))
    group = cells.columns(pb.SpendRow.DESCRIPTOR, GROUPS.get(by, by).split())
    sums = [row.spend for row in found.rows]
    rows = zip(*cells.of(group, found.rows), *cells.of(SUMS, sums), strict=True)
    content = cells.BYTE_ORDER_MARK + cells.lines([[*group, *SUMS], *rows])
    return StreamingResponse([content], headers=_headers(f"spend-by-{by}"))


async def calls_csv(request: Request, context: Context) -> Response:
    scope, period = await _selection(request, context)
    projects = await reports.project_names(context)
    stream = context.gateway.metering.ExportCalls(pb.ExportCallsRequest(scope=scope, period=period))
    batches = aiter(stream)
    # Read before the status goes out, so that a refusal is not sent as a broken file.
    first = await anext(batches, None)

    async def chunks() -> AsyncIterator[str]:
        batch, people = first, dict[str, str]()
        header = [*CALL, *(f"rate_{name}" for name in RATES), "project", "actor"]
        try:
            yield cells.BYTE_ORDER_MARK + cells.lines([header])
            while batch:
                await BREAKDOWNS.check(context, "")
                calls = list(batch.calls)
                unseen = {call.actor_id for call in calls} - people.keys()
                people |= {each: each for each in unseen} | await reports.people_names(context, unseen)
                yield cells.lines(_call_rows(calls, projects, people))
                batch = await anext(batches, None)
        finally:
            stream.cancel()

    return StreamingResponse(chunks(), headers=_headers("calls"))


@lru_cache(maxsize=1024)
def _rate_cells(rates: bytes | None) -> Sequence[object]:
    """A ledger has few different rates."""
    if rates is None:
        return [None] * len(RATES)
    return list(chain.from_iterable(cells.of(RATES, [Rates.FromString(rates)])))


def _call_rows(
    calls: Sequence[Call], projects: dict[str, str], people: dict[str, str]
) -> Iterable[Sequence[object]]:
    rates = (call.rates.SerializeToString() if call.HasField("rates") else None for call in calls)
    return zip(
        *cells.of(CALL, calls),
        *zip(*map(_rate_cells, rates), strict=True),
        (cells.text(projects.get(call.project_id, "")) for call in calls),
        (cells.text(people[call.actor_id]) for call in calls),
        strict=True,
    )


async def metrics(request: Request, context: Context) -> Response:
    """The counters are the ledger's own sums, so no restart resets them and every replica agrees."""
    by_host = pb.ReportSpendRequest(scope=context.scope(), by=pb.SPEND_DIMENSION_HOST)
    rows = (await context.gateway.metering.ReportSpend(by_host)).rows
    counters = []
    for name, description, field, unit in (
        ("cost_usd", "What model calls have cost, in US dollars.", "cost_micros", MICROS_PER_USD),
        ("calls", "Attempts that may have been billed.", "calls", 1),
        ("input_tokens", "Tokens sent to models.", "input_tokens", 1),
        ("cached_tokens", "The part of the input that was read from cache.", "cached_tokens", 1),
        ("output_tokens", "Tokens that models wrote.", "output_tokens", 1),
    ):
        counter = CounterMetricFamily(f"tallyworks_{name}", description, labels=["provider", "host"])
        for row in rows:
            counter.add_metric([row.provider, row.host], getattr(row.spend, field) / unit)
        counters.append(counter)
    content = generate_latest(SimpleNamespace(collect=lambda: counters))
    return Response(content, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


ROUTES = [
    Declared("GET", "/exports/spend.csv", BREAKDOWNS, report_csv),
    Declared("GET", "/exports/calls.csv", BREAKDOWNS, calls_csv),
    Declared("GET", "/metrics", BREAKDOWNS, metrics),
]
