"""What was spent: reports, a person's own share, and the ledger's rows."""

import asyncio
from datetime import UTC, date, datetime
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.gateway.api.bindings import Routing
from tallyworks.gateway.api.failures import ErrorCode
from tallyworks.gateway.api.fields import (
    Connection,
    Count,
    Info,
    Money,
    PageInfo,
    about,
    connection,
    enum,
    field,
    optional,
    page,
)
from tallyworks.gateway.api.models import Rates
from tallyworks.gateway.spend import reports
from tallyworks.gateway.spend.visibility import BREAKDOWNS, OWN_SPEND
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as metering
from tallyworks.v1 import reports_pb2 as pb

ActorKind: Any = enum(common.ActorKind.DESCRIPTOR, "A person, an agent or the platform itself.")
CostSource: Any = enum(metering.CostSource.DESCRIPTOR, "Where a call's cost comes from.")
SpendDimension: Any = enum(
    pb.SpendDimension.DESCRIPTOR, "What a report groups by. PERSON and AGENT are two views of ACTOR."
)
MySpendDimension: Any = enum(
    pb.OwnSpendDimension.DESCRIPTOR, "What your own spend is grouped by.", name="MySpendDimension"
)


@strawberry.type(description="Sums over some calls. Input and output are totals, and the others their parts.")
class Spend:
    cost_micros: Money = about("What the calls cost.", name="costUsd")
    calls: Count = about("How many attempts are in the ledger.")
    estimated_calls: Count = about("Calls with a count that no provider confirmed.")
    unpriced_calls: Count = about("Calls of unknown cost, which add nothing to it.")
    input_tokens: Count = about("All input, cached or not.")
    output_tokens: Count = about("All output, reasoning included.")
    cached_tokens: Count = about("Input read from cache.")
    cache_write_tokens: Count = about("Input written to cache.")
    reasoning_tokens: Count = about("Output that was reasoning.")
    cache_share = strawberry.field(
        reports.cache_share, description="The part of the input read from cache, over the calls that said."
    )
    reasoning_share = strawberry.field(
        reports.reasoning_share, description="The reasoning part of the output, over the calls that said."
    )


@strawberry.type(description="One group of a report. The fields that it does not group by are null.")
class SpendRow:
    name: str = about("What people call the group. For a key, its owner's name.")
    spend: Spend = about("The group's sums.")
    day = optional("day", str, "Like 2026-07-31, in UTC.")
    month = optional("month", str, "Like 2026-07, in UTC.")
    project_id = optional("project_id", strawberry.ID, "By PROJECT.")
    provider = optional("provider", str, "By PROVIDER, HOST and KEY.")
    host = optional("host", str, "Who served the calls behind a hub, or else the provider again.")
    model = optional("model", str, "Without its provider.")
    actor_kind = optional("actor_kind", ActorKind, "By ACTOR, PERSON, AGENT and KEY.")
    actor_id = optional("actor_id", strawberry.ID, "An account's id, or an agent's name.")
    key_id = optional("key_id", strawberry.ID, "Null also for a provider that takes no key.")
    key_owner_id = optional("key_owner_id", strawberry.ID, "The account whose key paid.")
    key_deleted = optional("key_deleted", bool, "Whether the key has since been deleted or replaced.")


@strawberry.type(
    description="One page of a report: days and months oldest first, or else the costliest first."
)
class SpendReport:
    nodes: list[SpendRow]
    page_info: PageInfo
    total: Spend = about("Of all pages, and of every kind of actor.")


@strawberry.type(description="Your own calls in one session or on one day.")
class MySpendRow:
    spend: Spend = about("The sums of that session or day.")
    day = optional("day", str, "Like 2026-07-31, in UTC.")
    session_id = optional("session_id", strawberry.ID, "Null also for calls through /v1.")


@strawberry.type(description="One page of your own spend.")
class MySpend:
    nodes: list[MySpendRow]
    page_info: PageInfo
    total: Spend = about("Your own, of all pages.")


@strawberry.type(description="The workspace in this calendar month, in UTC.")
class WorkspaceSummary:
    month: str = about("Like 2026-07.")
    active_projects: int = about("Projects that have made a call.")
    active_agents: int = about("Agents that have made a call, counted by name.")
    spend: pb.Spend = about("The month's sums so far.", graphql_type=Spend)


@strawberry.type(description="A row of the ledger: one attempt that may have been billed.")
class Call:
    id: strawberry.ID
    call_id: strawberry.ID = about("Shared by the attempts of one call.")
    settled_at: Timestamp = about("When it was booked.")
    latency_ms = optional("latency_ms", Count, "Null if the process that made the call was lost.")
    error = optional("error", ErrorCode, "Why the attempt failed.")
    session_id = optional("session_id", strawberry.ID, "Null for calls through /v1.")
    task_id = optional("task_id", strawberry.ID, "The task that it was for.")
    for_gates: bool = about("Whether a gate's agent made it.")
    area = optional("area", str, "The agent's area.")
    actor_kind: ActorKind = about("Whether a person, an agent or the platform made it.")
    actor_id: strawberry.ID = about("An account's id, or an agent's name.")
    key_id = optional("key_id", strawberry.ID, "Null for a provider that takes no key.")
    key_owner_id = optional("key_owner_id", strawberry.ID, "The account whose key paid.")
    provider: str = about("The provider that it was sent to.")
    model: str = about("The model asked for, without its provider.")
    served_model = optional("served_model", str, "The name that the provider answered with.")
    generation_id = optional("generation_id", str, "The provider's id for its answer.")
    host = optional("host", str, "Who served the call behind a hub.")
    routing = optional("routing", Routing, "The preference that was sent to a hub.")
    input_tokens: Count = about("All input, cached or not.")
    output_tokens: Count = about("All output, reasoning included.")
    cached_tokens = optional("cached_tokens", Count, "Input read from cache. Null if not said.")
    cache_write_tokens = optional("cache_write_tokens", Count, "Input written to cache. Null if not said.")
    cache_write_hour_tokens = optional("cache_write_hour_tokens", Count, "The writes kept for an hour.")
    reasoning_tokens = optional("reasoning_tokens", Count, "Output that was reasoning. Null if not said.")
    estimated: bool = about("Whether some count did not come from the provider.")
    cost_micros: Money = about("What was booked against its budgets.", name="costUsd")
    cost_source: CostSource = about("Where that cost comes from.")
    catalog_cost = optional("catalog_cost_micros", Money, "The counts at `rates`.", name="catalogCostUsd")
    rates = optional("rates", Rates, "Null for a model without a price.")
    held_micros: Money = about("What was set aside before it was sent.", name="heldUsd")
    over_hold: bool = about("Whether the provider billed more than was held.")


def _period(since: date | None, until: date | None) -> pb.Period:
    return pb.Period(since=str(since or ""), until=str(until or ""))


def _paged(found: pb.SpendReport) -> dict[str, Any]:
    return {**vars(connection(found.rows, found.next_cursor)), "total": found.total}


@field(SpendReport, BREAKDOWNS)
async def spend(
    info: Info,
    by: SpendDimension,
    project_id: strawberry.ID | None = None,
    since: date | None = None,
    until: date | None = None,
    first: int = 50,
    after: str | None = None,
) -> SpendReport:
    """The spend of the workspace or of one project. Days are in UTC, and both ends are included."""
    request = pb.ReportSpendRequest(
        scope=info.context.scope(project_id or ""),
        by=by,
        period=_period(since, until),
        page=page(first, after),
    )
    return SpendReport(**_paged(await reports.report(info.context, request)))


@field(MySpend, OWN_SPEND)
async def my_spend(
    info: Info,
    project_id: strawberry.ID,
    by: MySpendDimension,
    since: date | None = None,
    until: date | None = None,
    first: int = 50,
    after: str | None = None,
) -> MySpend:
    """What your own calls in a project have used. The agents that you started are not in it."""
    request = pb.ReportOwnSpendRequest(
        scope=info.context.scope(project_id), by=by, period=_period(since, until), page=page(first, after)
    )
    return MySpend(**_paged(await info.context.gateway.metering.ReportOwnSpend(request)))


@field(WorkspaceSummary, BREAKDOWNS)
async def workspace_summary(info: Info) -> WorkspaceSummary:
    """This month at a glance."""
    first_day = datetime.now(UTC).date().replace(day=1)
    requests = (
        pb.ReportSpendRequest(
            scope=info.context.scope(), by=by, period=_period(first_day, None), page=page(1, None)
        )
        for by in (pb.SPEND_DIMENSION_PROJECT, pb.SPEND_DIMENSION_AGENT)
    )
    projects, agents = await asyncio.gather(*map(info.context.gateway.metering.ReportSpend, requests))
    return WorkspaceSummary(
        month=f"{first_day:%Y-%m}",
        active_projects=projects.row_count,
        active_agents=agents.row_count,
        spend=projects.total,
    )


@field(Connection[Call], BREAKDOWNS)
async def calls(
    info: Info,
    project_id: strawberry.ID,
    session_id: strawberry.ID | None = None,
    task_id: strawberry.ID | None = None,
    first: int = 50,
    after: str | None = None,
) -> Connection[Call]:
    """A project's ledger, oldest first."""
    request = metering.ListCallsRequest(
        scope=info.context.scope(project_id),
        page=page(first, after),
        session_id=session_id or "",
        task_id=task_id or "",
    )
    found = await info.context.gateway.metering.ListCalls(request)
    return connection(found.calls, found.next_cursor)


QUERIES = [spend, my_spend, workspace_summary, calls]
