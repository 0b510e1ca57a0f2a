"""What was spent: reports, a person's own share, and the ledger's rows."""

import asyncio
from datetime import UTC, date, datetime
from typing import Any

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp

from tallyworks.gateway.api.bindings import Routing
from tallyworks.gateway.api.failures import ErrorCode
from tallyworks.gateway.api.fields import Count, Money, about, enum
from tallyworks.gateway.api.models import Rates
from tallyworks.gateway.api.paging import Connection, PageInfo, Paging, connection, connection_with
from tallyworks.gateway.api.resolvers import query
from tallyworks.gateway.api.scopes import ProjectScope, WorkspaceScope
from tallyworks.gateway.context import Context, Gateway
from tallyworks.gateway.spend import reports
from tallyworks.gateway.spend.visibility import BREAKDOWNS, MY_SPEND
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as metering
from tallyworks.v1 import reports_pb2 as pb

ActorKind: Any = enum(common.ActorKind, "A person, an agent or the platform itself.")
CostSource: Any = enum(metering.CostSource, "Where a call's cost comes from.")
SpendDimension: Any = enum(
    pb.SpendDimension, "What a report groups by. PERSON and AGENT are two views of ACTOR."
)
MySpendDimension: Any = enum(pb.MySpendDimension, "What your own spend is grouped by.")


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
    day: str | None = about("Like 2026-07-31, in UTC.")
    month: str | None = about("Like 2026-07, in UTC.")
    project_id: strawberry.ID | None = about("By PROJECT.")
    provider: str | None = about("By PROVIDER, HOST and KEY.")
    host: str | None = about("Who served the calls behind a hub, or else the provider again.")
    model: str | None = about("Without its provider.")
    actor_kind: ActorKind | None = about("By ACTOR, PERSON, AGENT and KEY.")
    actor_id: strawberry.ID | None = about("An account's id, or an agent's name.")
    key_id: strawberry.ID | None = about("Null also for a provider that takes no key.")
    key_owner_id: strawberry.ID | None = about("The account whose key paid.")
    key_deleted: bool | None = about("Whether the key has since been deleted or replaced.")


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
    day: str | None = about("Like 2026-07-31, in UTC.")
    session_id: strawberry.ID | None = about("Null also for calls through /v1.")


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
    spend: Spend = about("The month's sums so far.")


@strawberry.type(description="A row of the ledger: one attempt that may have been billed.")
class Call:
    id: strawberry.ID
    call_id: strawberry.ID = about("Shared by the attempts of one call.")
    settled_at: Timestamp = about("When it was booked.")
    latency_ms: Count | None = about("Null if the process that made the call was lost.")
    error: ErrorCode | None = about("Why the attempt failed.")
    session_id: strawberry.ID | None = about("Null for calls through /v1.")
    ticket_id: strawberry.ID | None = about("The ticket that it was for.")
    for_gates: bool = about("Whether a gate's agent made it.")
    area: str | None = about("The agent's area.")
    actor_kind: ActorKind = about("Whether a person, an agent or the platform made it.")
    actor_id: strawberry.ID = about("An account's id, or an agent's name.")
    key_id: strawberry.ID | None = about("Null for a provider that takes no key.")
    key_owner_id: strawberry.ID | None = about("The account whose key paid.")
    provider: str = about("The provider that it was sent to.")
    model: str = about("The model asked for, without its provider.")
    served_model: str | None = about("The name that the provider answered with.")
    generation_id: str | None = about("The provider's id for its answer.")
    host: str | None = about("Who served the call behind a hub.")
    routing: Routing | None = about("The preference that was sent to a hub.")
    input_tokens: Count = about("All input, cached or not.")
    output_tokens: Count = about("All output, reasoning included.")
    cached_tokens: Count | None = about("Input read from cache. Null if not said.")
    cache_write_tokens: Count | None = about("Input written to cache. Null if not said.")
    cache_write_hour_tokens: Count | None = about("The writes kept for an hour.")
    reasoning_tokens: Count | None = about("Output that was reasoning. Null if not said.")
    estimated: bool = about("Whether some count did not come from the provider.")
    cost_micros: Money = about("What was booked against its budgets.", name="costUsd")
    cost_source: CostSource = about("Where that cost comes from.")
    catalog_cost_micros: Money | None = about("The counts at `rates`.", name="catalogCostUsd")
    rates: Rates | None = about("Null for a model without a price.")
    held_micros: Money = about("What was set aside before it was sent.", name="heldUsd")
    over_hold: bool = about("Whether the provider billed more than was held.")


def _period(since: date | None, until: date | None) -> pb.Period:
    return pb.Period(since=str(since or ""), until=str(until or ""))


@query(SpendReport, BREAKDOWNS)
async def spend(
    context: Context,
    page: Paging,
    by: SpendDimension,
    project_id: strawberry.ID | None = None,
    since: date | None = None,
    until: date | None = None,
) -> SpendReport:
    """The spend of the workspace or of one project. Days are in UTC, and both ends are included."""
    request = pb.ReportSpendRequest(
        scope=context.scope(project_id or ""), by=by, period=_period(since, until), page=page
    )
    found = await reports.report(context, request)
    return connection_with(SpendReport, found.rows, found.next_cursor, total=found.total)


@query(MySpend, MY_SPEND)
async def my_spend(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    by: MySpendDimension,
    since: date | None = None,
    until: date | None = None,
) -> MySpend:
    """What your own calls in a project have used. The agents that you started are not in it."""
    request = pb.ReportMySpendRequest(scope=scope, by=by, period=_period(since, until), page=page)
    found = await gateway.metering.ReportMySpend(request)
    return connection_with(MySpend, found.rows, found.next_cursor, total=found.total)


@query(WorkspaceSummary, BREAKDOWNS)
async def workspace_summary(gateway: Gateway, scope: WorkspaceScope) -> WorkspaceSummary:
    """This month at a glance."""
    first_day = datetime.now(UTC).date().replace(day=1)
    requests = (
        pb.ReportSpendRequest(scope=scope, by=by, period=_period(first_day, None), page=common.Page(size=1))
        for by in (pb.SPEND_DIMENSION_PROJECT, pb.SPEND_DIMENSION_AGENT)
    )
    projects, agents = await asyncio.gather(*map(gateway.metering.ReportSpend, requests))
    total: Any = projects.total
    return WorkspaceSummary(
        month=f"{first_day:%Y-%m}",
        active_projects=projects.row_count,
        active_agents=agents.row_count,
        spend=total,
    )


@query(Connection[Call], BREAKDOWNS)
async def calls(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    session_id: strawberry.ID | None = None,
    ticket_id: strawberry.ID | None = None,
    since: date | None = None,
    until: date | None = None,
) -> Connection[Call]:
    """A project's ledger, oldest first."""
    request = metering.ListCallsRequest(
        scope=scope,
        page=page,
        session_id=session_id or "",
        ticket_id=ticket_id or "",
        period=_period(since, until),
    )
    found = await gateway.metering.ListCalls(request)
    return connection(found.calls, found.next_cursor)
