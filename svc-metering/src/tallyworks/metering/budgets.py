"""Setting and reading budgets. Holds and settlements move their sums."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from tallyworks.core.database import Database, Queries, Transaction
from tallyworks.core.errors import Refusal, not_found
from tallyworks.core.names import enum_names
from tallyworks.core.records import MAX_PAGE
from tallyworks.metering.ledger import ledger, project_days
from tallyworks.metering.reports.sums import rollup
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

FIRST_THRESHOLD_PERCENT = 70
KINDS = enum_names(pb.BudgetKind.DESCRIPTOR)
POLICIES = enum_names(pb.BudgetPolicy.DESCRIPTOR)

_MONEY = ("limit_micros", "spent_micros", "held_micros", "lent_micros", "added_micros")
_OTHERS = "project_id subject workspace_id policy time_zone renews_at refused stopped is_default"
budgets = sa.table(
    "budgets", *(sa.column(name, sa.BigInteger) for name in _MONEY), *map(sa.column, _OTHERS.split())
)


def key(kind: int, subject_id: str) -> str:
    return f"{KINDS[kind]}:{subject_id}"


def subject_of(subject_key: str) -> pb.BudgetSubject:
    kind, _, subject_id = subject_key.partition(":")
    return pb.BudgetSubject(kind=pb.BudgetKind.Value(f"BUDGET_KIND_{kind.upper()}"), id=subject_id)


def covering(call: pb.Call) -> list[str]:
    """The keys of all that a call is charged to, the project's first."""
    subjects = {
        pb.BUDGET_KIND_RUN: call.session_id,
        pb.BUDGET_KIND_AREA: call.area,
        pb.BUDGET_KIND_TICKET: call.ticket_id,
        pb.BUDGET_KIND_GATES: call.ticket_id if call.for_gates else "",
        pb.BUDGET_KIND_ROUND: call.round_id,
    }
    others = (key(kind, subject_id) for kind, subject_id in subjects.items() if subject_id)
    return [key(pb.BUDGET_KIND_PROJECT, call.project_id), *others]


def state_of(limit_micros: int, spent_micros: int, stopped: bool) -> pb.BudgetState.ValueType:
    if stopped or spent_micros >= limit_micros:
        return pb.BUDGET_STATE_EXHAUSTED
    if spent_micros * 100 >= limit_micros * FIRST_THRESHOLD_PERCENT:
        return pb.BUDGET_STATE_THRESHOLD_REACHED
    return pb.BUDGET_STATE_FINE


def _load(row: sa.Row[Any]) -> pb.Budget:
    subject = subject_of(row.subject)
    return pb.Budget(
        project_id=row.project_id,
        kind=subject.kind,
        subject_id=subject.id,
        limit_micros=row.limit_micros,
        spent_micros=row.spent_micros,
        held_micros=row.held_micros,
        policy=pb.BUDGET_POLICY_BLOCK if row.policy == "block" else pb.BUDGET_POLICY_ALLOW,
        state=state_of(row.limit_micros, row.spent_micros, row.stopped),
        time_zone=row.time_zone,
        renews_at=row.renews_at,
    )


def _of(scope: common.Scope) -> sa.ColumnElement[bool]:
    return (budgets.c.project_id == scope.project_id) & (budgets.c.workspace_id == scope.workspace_id)


async def renew(db: Queries, *where: sa.ColumnElement[bool]) -> None:
    """Begins the new month wherever one is due."""
    due = sa.select(budgets.c.project_id).where(budgets.c.renews_at <= sa.func.now(), *where)
    for project_id in (await db.execute(due)).scalars():
        await db.execute(sa.select(sa.func.lock_project(project_id)))


async def _read(db: Queries, scope: common.Scope, *where: sa.ColumnElement[bool]) -> list[pb.Budget]:
    await renew(db, _of(scope))
    query = budgets.select().where(_of(scope), budgets.c.limit_micros.is_not(None), *where)
    return [_load(row) for row in await db.execute(query.order_by(budgets.c.subject))]


async def get(db: Queries, request: pb.GetBudgetsRequest) -> list[pb.Budget]:
    keys = [key(subject.kind, subject.id) for subject in request.subjects]
    found = await _read(db, request.scope, budgets.c.subject == sa.any_(sa.literal(keys, sa.ARRAY(sa.Text))))
    places = {subject_key: place for place, subject_key in enumerate(keys)}
    return sorted(found, key=lambda budget: places[key(budget.kind, budget.subject_id)])


async def search(db: Queries, request: pb.ListBudgetsRequest) -> pb.ListBudgetsResponse:
    size = request.page.size or MAX_PAGE
    page = sa.select(budgets.c.subject).where(
        _of(request.scope), budgets.c.limit_micros.is_not(None), budgets.c.subject > request.page.after
    )
    if request.kinds:
        kinds = [KINDS.get(kind, "") for kind in request.kinds]
        page = page.where(sa.func.split_part(budgets.c.subject, ":", 1).in_(kinds))
    page = page.order_by(budgets.c.subject).limit(size + 1).correlate(None)
    found = await _read(db, request.scope, budgets.c.subject.in_(page))
    next_cursor = key(found[size - 1].kind, found[size - 1].subject_id) if len(found) > size else ""
    return pb.ListBudgetsResponse(budgets=found[:size], next_cursor=next_cursor)


async def of_projects(db: Queries, among: common.ProjectIds) -> list[pb.Budget]:
    theirs = budgets.c.project_id.in_(among.ids)
    await renew(db, theirs)
    own = budgets.c.subject == sa.literal(key(pb.BUDGET_KIND_PROJECT, "")) + budgets.c.project_id
    query = budgets.select().where(theirs, own).order_by(budgets.c.project_id)
    return [_load(row) for row in await db.execute(query)]


async def waiting(db: Queries, among: common.ProjectIds) -> common.ProjectIds:
    standing = budgets.c.subject.like("project:%") | budgets.c.subject.like("area:%")
    query = budgets.select().where(budgets.c.project_id.in_(among.ids), standing, budgets.c.limit_micros > 0)
    found = map(_load, await db.execute(query))
    return common.ProjectIds(ids={each.project_id for each in found if each.state != pb.BUDGET_STATE_FINE})


class Locked:
    """A project's budgets, which nothing else changes meanwhile."""

    def __init__(self, tx: Transaction, scope: common.Scope) -> None:
        self.tx = tx
        self.scope = scope

    async def row(self, subject_key: str) -> sa.Row[Any]:
        query = budgets.select().where(_of(self.scope), budgets.c.subject == subject_key)
        row = (await self.tx.execute(query)).first()
        if row is None:
            row = (await self.tx.execute(_adding(self.scope, subject_key, None).returning(budgets))).one()
        return row

    async def change(self, subject_key: str, **values: Any) -> sa.Row[Any]:
        update = budgets.update().where(_of(self.scope), budgets.c.subject == subject_key)
        return (await self.tx.execute(update.values(values).returning(budgets))).one()


def _adding(scope: common.Scope, subject_key: str, limit_micros: int | None) -> sa.Insert:
    row = {"project_id": scope.project_id, "workspace_id": scope.workspace_id, "subject": subject_key}
    return insert(budgets).values(**row, limit_micros=limit_micros).on_conflict_do_nothing()


@asynccontextmanager
async def _locked(db: Database, scope: common.Scope) -> AsyncIterator[Locked]:
    async with db.transaction() as tx:
        if (
            await tx.execute(sa.select(sa.func.lock_project(scope.project_id)))
        ).scalar() != scope.workspace_id:
            raise not_found("project")
        yield Locked(tx, scope)


async def set_budget(db: Database, request: pb.SetBudgetRequest) -> pb.Budget:
    scope, subject = request.scope, request.subject
    subject_key = key(subject.kind, subject.id)
    changes: dict[str, Any] = {"limit_micros": request.limit_micros, "is_default": request.as_default}
    if request.policy:
        changes["policy"] = POLICIES[request.policy]
    zone = await _zone(db, request.time_zone) if request.time_zone else None
    if subject.kind == pb.BUDGET_KIND_PROJECT:
        if subject.id != scope.project_id:
            raise not_found("project")
        await db.execute(_adding(scope, subject_key, request.limit_micros))
    elif zone:
        raise Refusal(common.ERROR_CODE_INVALID, "Only a project's own budget can renew each month.")
    async with _locked(db, scope) as locked:
        row = await locked.row(subject_key)
        if request.as_default and row.limit_micros is not None and not row.is_default:
            return _load(row)
        if request.HasField("time_zone") and zone != row.time_zone:
            changes |= _period(scope, zone)
        return _load(await locked.change(subject_key, **changes))


async def _zone(db: Queries, name: str) -> str:
    known = sa.text("SELECT name FROM pg_timezone_names WHERE lower(name) = lower(:name)")
    zone: str | None = (await db.execute(known, {"name": name.strip()})).scalar()
    if zone is None:
        message = f"{name[:60]!r} is not a time zone. Give a name such as UTC or Asia/Tokyo."
        raise Refusal(common.ERROR_CODE_INVALID, message)
    return zone


def _period(scope: common.Scope, zone: str | None) -> dict[str, Any]:
    """The columns of a project's budget that counts this month in a zone, or else all time."""
    days = sa.select(sa.func.coalesce(sa.func.sum(rollup.c.cost_micros), 0)).where(*project_days(scope))
    if not zone:
        return {"time_zone": None, "renews_at": None, "spent_micros": days.scalar_subquery()}
    # The rollup's days are in UTC. The part of the month before the first whole one comes from the ledger.
    start = sa.func.month_start(sa.func.now(), zone, 0)
    midnight = sa.func.date_trunc("day", start + sa.text("interval '1 day -1 microsecond'"))
    hours = sa.select(sa.func.coalesce(sa.func.sum(ledger.c.cost_micros), 0)).where(
        *project_days(scope),
        rollup.c.day == sa.cast(start, sa.Date),
        ledger.c.project_id == scope.project_id,
        ledger.c.id.between(rollup.c.first_id, rollup.c.last_id),
        ledger.c.settled_at >= start,
        ledger.c.settled_at < midnight,
    )
    spent = days.where(rollup.c.day >= midnight).scalar_subquery() + hours.scalar_subquery()
    renews_at = sa.func.month_start(sa.func.now(), zone, 1)
    return {"time_zone": zone, "renews_at": renews_at, "spent_micros": spent}


async def remove(db: Database, request: pb.RemoveBudgetRequest) -> None:
    if request.subject.kind == pb.BUDGET_KIND_PROJECT:
        message = "A project always has a budget. Raise it, or set its policy to allow."
        raise Refusal(common.ERROR_CODE_INVALID, message)
    subject_key = key(request.subject.kind, request.subject.id)
    async with _locked(db, request.scope) as locked:
        await locked.row(subject_key)
        await locked.change(subject_key, limit_micros=None, policy="block")


async def _run_and_project(locked: Locked) -> tuple[sa.Row[Any], sa.Row[Any]]:
    if not locked.scope.session_id:
        raise Refusal(common.ERROR_CODE_INVALID, "A run's budget needs the run's session.")
    run = await locked.row(key(pb.BUDGET_KIND_RUN, locked.scope.session_id))
    return run, await locked.row(key(pb.BUDGET_KIND_PROJECT, locked.scope.project_id))


async def open_run(db: Database, request: pb.OpenRunBudgetRequest) -> pb.Budget:
    async with _locked(db, request.scope) as locked:
        run, project = await _run_and_project(locked)
        limit_micros = request.limit_micros if request.HasField("limit_micros") else run.limit_micros or 0
        added = request.added_micros if request.HasField("added_micros") else run.added_micros
        limit_micros = max(0, limit_micros + added - run.added_micros)
        unspent = max(0, limit_micros - run.spent_micros)
        lent = run.lent_micros
        if request.extends_project:
            lent = run.spent_micros + unspent
            limit = max(project.limit_micros + lent - (run.lent_micros or 0), project.spent_micros + unspent)
            await locked.change(project.subject, limit_micros=limit)
        elif (
            project.policy == "block"
            and not request.may_exceed_project
            and unspent > max(0, project.limit_micros - project.spent_micros)
        ):
            raise Refusal(
                common.ERROR_CODE_BUDGET,
                "What is left of the project's budget cannot cover this run. "
                "Give the run a smaller budget, or raise the project's.",
            )
        return _load(
            await locked.change(run.subject, limit_micros=limit_micros, lent_micros=lent, added_micros=added)
        )


async def close_run(db: Database, request: pb.CloseRunBudgetRequest) -> pb.Budget:
    async with _locked(db, request.scope) as locked:
        run, project = await _run_and_project(locked)
        if run.limit_micros is None:
            raise not_found("run budget")
        if run.lent_micros is not None:
            kept = min(run.lent_micros, run.spent_micros + run.held_micros)
            limit = max(0, project.limit_micros - run.lent_micros + kept)
            await locked.change(project.subject, limit_micros=limit)
            await locked.change(run.subject, lent_micros=kept)
        return _load(run)


async def note_refusal(db: Database, scope: common.Scope, subject_key: str, unspent_micros: int) -> None:
    """Marks a budget as having stopped a call, unless it has gained room since."""
    async with _locked(db, scope) as locked:
        row = await locked.row(subject_key)
        if row.limit_micros is not None and row.limit_micros - row.spent_micros <= unspent_micros:
            await locked.change(subject_key, refused=True, stopped=True)
