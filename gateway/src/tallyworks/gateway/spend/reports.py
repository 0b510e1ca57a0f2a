"""Metering's reports, with what only other services know: names, and which keys still exist."""

from collections.abc import Iterable, Sequence

from strawberry import Parent

from tallyworks.gateway.accounts import accounts
from tallyworks.gateway.context import Context
from tallyworks.v1 import reports_pb2 as pb
from tallyworks.v1.backlog_pb2 import ListProjectsRequest
from tallyworks.v1.catalog_service_pb2 import ListKeysRequest
from tallyworks.v1.common_pb2 import Page


async def project_names(context: Context) -> dict[str, str]:
    names: dict[str, str] = {}
    request = ListProjectsRequest(scope=context.scope(), page=Page())
    while True:
        found = await context.gateway.backlog.ListProjects(request)
        names |= {project.id: project.name for project in found.projects}
        if not found.next_cursor:
            return names
        request.page.after = found.next_cursor


async def people_names(context: Context, ids: Iterable[str]) -> dict[str, str]:
    wanted = set(ids) - {""}
    found = await accounts.all(context.gateway.db, accounts.c.id.in_(wanted)) if wanted else []
    return {account.id: account.name for account in found}


async def report(context: Context, request: pb.ReportSpendRequest) -> pb.SpendReport:
    found: pb.SpendReport = await context.gateway.metering.ReportSpend(request)
    names = await people_names(context, (row.key_owner_id or row.actor_id for row in found.rows))
    if request.by == pb.SPEND_DIMENSION_PROJECT:
        names = await project_names(context)
    for row in found.rows:
        named = row.key_owner_id or row.actor_id or row.project_id
        row.name = names.get(named, named) or row.model or row.host or row.provider or row.day
    await _mark_deleted_keys(context, [row for row in found.rows if row.key_id])
    return found


async def _mark_deleted_keys(context: Context, rows: Sequence[pb.SpendRow]) -> None:
    if not rows:
        return
    request = ListKeysRequest(scope=context.scope(), owner_ids={row.key_owner_id for row in rows})
    kept = {key.id for key in (await context.gateway.catalog.ListKeys(request)).keys}
    for row in rows:
        row.key_deleted = row.key_id not in kept


def cache_share(spend: Parent[pb.Spend]) -> float | None:
    known = spend.cache_known_input_tokens
    return spend.cached_tokens / known if known else None


def reasoning_share(spend: Parent[pb.Spend]) -> float | None:
    known = spend.reasoning_known_output_tokens
    return spend.reasoning_tokens / known if known else None
