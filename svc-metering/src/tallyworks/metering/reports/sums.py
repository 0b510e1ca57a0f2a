"""Reports. They read only the daily rollup, so their time follows the groups and not the calls."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

import sqlalchemy as sa

from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal
from tallyworks.core.records import MAX_PAGE, Condition, EnumName
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import reports_pb2 as pb

SUMS = [field.name for field in pb.Spend.DESCRIPTOR.fields]
_TEXTS = "workspace_id grain project_id session_id provider host model actor_id key_id key_owner_id"
_actor_kind: Any = pb.SpendRow.DESCRIPTOR.fields_by_name["actor_kind"]

rollup = sa.table(
    "daily_spend",
    sa.column("day", sa.Date),
    sa.column("actor_kind", EnumName(_actor_kind)),
    *(sa.column(name, sa.Text) for name in (*_TEXTS.split(), "first_id", "last_id")),
    *(sa.column(name, sa.BigInteger) for name in SUMS),
)
_TIMES = {
    "day": sa.func.to_char(rollup.c.day, sa.literal_column("'YYYY-MM-DD'")).label("day"),
    "month": sa.func.to_char(rollup.c.day, sa.literal_column("'YYYY-MM'")).label("month"),
}


class Grouping(NamedTuple):
    columns: str
    # The narrowest grains of the rollup that have the columns, in a whole workspace and in one project.
    grain: str
    project_grain: str = "detail"
    # Lists only the actors of this kind.
    view: int | None = None


GROUPINGS = {
    pb.SPEND_DIMENSION_MODEL: Grouping("model", "model"),
    pb.SPEND_DIMENSION_PROVIDER: Grouping("provider", "key"),
    pb.SPEND_DIMENSION_HOST: Grouping("provider host", "key"),
    pb.SPEND_DIMENSION_PROJECT: Grouping("project_id", "project", "project"),
    pb.SPEND_DIMENSION_ACTOR: Grouping("actor_kind actor_id", "actor"),
    pb.SPEND_DIMENSION_PERSON: Grouping("actor_kind actor_id", "actor", view=common.ACTOR_KIND_USER),
    pb.SPEND_DIMENSION_AGENT: Grouping("actor_kind actor_id", "actor", view=common.ACTOR_KIND_AGENT),
    pb.SPEND_DIMENSION_DAY: Grouping("day", "model", "project"),
    pb.SPEND_DIMENSION_KEY: Grouping("month provider key_id key_owner_id actor_kind", "key"),
}
OWN_GROUPINGS = {
    pb.MY_SPEND_DIMENSION_SESSION: Grouping("session_id", "detail"),
    pb.MY_SPEND_DIMENSION_DAY: Grouping("day", "detail"),
}


async def report(db: Queries, request: pb.ReportSpendRequest) -> pb.SpendReport:
    return await _report(db, request, GROUPINGS[request.by])


async def report_own(db: Queries, request: pb.ReportMySpendRequest) -> pb.SpendReport:
    is_person = rollup.c.actor_kind == sa.literal_column("'user'")
    own = rollup.c.actor_id == request.scope.actor.id
    return await _report(db, request, OWN_GROUPINGS[request.by], is_person, own)


async def _report(
    db: Queries,
    request: pb.ReportSpendRequest | pb.ReportMySpendRequest,
    grouping: Grouping,
    *where: Condition,
) -> pb.SpendReport:
    scope, names = request.scope, grouping.columns.split()
    keys = [_TIMES[name] if name in _TIMES else rollup.c[name] for name in names]
    sums = {name: sa.cast(sa.func.sum(rollup.c[name]), sa.BigInteger).label(name) for name in SUMS}
    grain = grouping.project_grain if scope.project_id else grouping.grain
    query = sa.select(*sums.values(), *keys).where(
        rollup.c.workspace_id == scope.workspace_id,
        # Not a parameter, so that a prepared plan can use the index of one grain.
        rollup.c.grain == sa.literal(grain, literal_execute=True),
        rollup.c.day.between(*days(request.period)),
        *where,
    )
    if scope.project_id:
        query = query.where(rollup.c.project_id == scope.project_id)
    times = [key for key in keys if key.name in _TIMES]
    query = query.group_by(*keys).order_by(*times, sums["cost_micros"].desc(), *keys)
    groups = (await db.execute(query)).all()

    listed = [group for group in groups if grouping.view is None or group.actor_kind == grouping.view]
    start, end = _span(request.page) if request.HasField("page") else (0, len(listed))
    return pb.SpendReport(
        rows=[
            pb.SpendRow(spend=_total([group]), **{name: getattr(group, name) for name in names})
            for group in listed[start:end]
        ],
        next_cursor=str(end) if end < len(listed) else "",
        row_count=len(listed),
        total=_total(groups),
    )


def days(period: pb.Period) -> tuple[date, date]:
    """The first and the last."""
    try:
        since = date.fromisoformat(period.since) if period.since else date.min
        until = date.fromisoformat(period.until) if period.until else date.max
    except ValueError:
        raise Refusal(common.ERROR_CODE_INVALID, "Write a day like 2026-07-31.") from None
    if until < since:
        raise Refusal(common.ERROR_CODE_INVALID, f"The period ends on {until}, before it begins on {since}.")
    return since, until


def _total(groups: Sequence[sa.Row[Any]]) -> pb.Spend:
    columns = zip(*groups, strict=True)
    return pb.Spend(**{name: sum(column) for name, column in zip(SUMS, columns, strict=False)})


def _span(page: common.Page) -> tuple[int, int]:
    if not re.fullmatch("[0-9]*", page.after):
        raise Refusal(common.ERROR_CODE_INVALID, "That cursor is not from this report. Ask again without it.")
    start = int(page.after or 0)
    return start, start + (page.size or MAX_PAGE)
