"""Starts a round. Its window closes here, before any call, so no window is ever paid for twice."""

from datetime import UTC, datetime, timedelta

from tallyworks.core.database import Queries, Transaction
from tallyworks.core.errors import conflict
from tallyworks.core.records import now
from tallyworks.execution import log
from tallyworks.execution.learning import digest, profiles
from tallyworks.execution.learning.profiles import rounds
from tallyworks.execution.learning.program import PROFILER, RETROSPECTIVE
from tallyworks.execution.learning.proposals import ceiling_may_rise
from tallyworks.execution.run import budgets
from tallyworks.execution.services import Services
from tallyworks.execution.text import paragraphs
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.architecture_pb2 import GetArchitectureRequest
from tallyworks.v1.common_pb2 import Scope
from tallyworks.v1.execution_pb2 import PURPOSE_PROFILE, PURPOSE_RETROSPECTIVE, Session
from tallyworks.v1.learning_pb2 import Round
from tallyworks.v1.metering_pb2 import BUDGET_KIND_ROUND, BudgetSubject, SetBudgetRequest

FEW_EVENTS = 20
# A round's money, and the characters of log that it gets.
SMALL, LARGE = (50_000, 8_000), (300_000, 60_000)
INTERACTIONS = 5
ROUNDS_A_DAY = 4
LATEST_EVENTS = 2000
SKILLS = ("git", "agile", "architecture", "testing", "security", "infra")


async def _latest(db: Queries, project_id: str, subject: str) -> list[Round]:
    theirs = rounds.table.select().where(rounds.c.project_id == project_id, rounds.c.subject == subject)
    return await rounds.fetch(db, theirs.order_by(rounds.c.id.desc()).limit(ROUNDS_A_DAY))


async def _start(
    services: Services,
    tx: Transaction,
    session: Session,
    started: pb.RoundStarted,
    window: Round,
    lines: dict[int, digest.Line],
    notes: str = "",
) -> None:
    budget_micros, room = SMALL if len(lines) < FEW_EVENTS else LARGE
    shown = digest.fitted(lines.items(), room)
    started.shown.extend(shown)
    text = paragraphs(
        notes,
        f"{len(shown)} of {len(lines)} events:",
        "\n".join(f"{at} {each}" for at, each in shown.items()),
    )
    brief = pb.MessagePosted(agent=started.agent, text=text, pinned=True)
    worthwhile = any(line.notable for line in lines.values())
    skip = pb.SessionClosed(reason="Skipped: nothing new is worth analysing.")
    await log.create(tx, session, started, log.event(brief if worthwhile else skip))
    window.MergeFrom(
        Round(id=session.id, project_id=session.project_id, subject=started.subject, created_at=now())
    )
    await rounds.add(tx, window)
    if worthwhile:
        subject = BudgetSubject(kind=BUDGET_KIND_ROUND, id=session.id)
        limit = SetBudgetRequest(scope=session.scope, subject=subject, limit_micros=budget_micros)
        await services.metering.SetBudget(limit, timeout=budgets.IN_TRANSACTION_S)


async def retrospective(services: Services, subject: Session, *, if_grown: bool = False) -> Session:
    session = Session(
        purpose=PURPOSE_RETROSPECTIVE, scope=subject.scope, role=subject.role, choice=subject.choice
    )
    async with services.db.transaction() as tx:
        await log.take_turn(tx, subject.project_id)
        after = next((each.until_number for each in await _latest(tx, subject.project_id, subject.id)), 0)
        events = await log.read(tx, subject.id, after=after, limit=LATEST_EVENTS, latest=True)
        if if_grown and not events:
            raise conflict("The last retrospective has read all of it.")
        lines = dict(await digest.lines_of(tx, events))
        started = pb.RoundStarted(agent=RETROSPECTIVE.name, subject=subject.id)
        await _start(
            services, tx, session, started, Round(until_number=events[-1].number if events else after), lines
        )
    return session


async def profiler(services: Services, person: Scope, role: int) -> None:
    """Raises CONFLICT unless a round is due."""
    project_id, account_id = person.project_id, person.actor.id
    async with services.db.transaction() as tx:
        if (await profiles.locked(tx, person)).opted_out:
            raise conflict(profiles.OPTED_OUT)
        earlier = await _latest(tx, project_id, account_id)
        today = [
            each
            for each in earlier
            if each.created_at.ToDatetime(UTC) > datetime.now(UTC) - timedelta(days=1)
        ]
        if len(today) >= ROUNDS_A_DAY:
            raise conflict(f"The profiler runs at most {ROUNDS_A_DAY} times a day for one person.")
        since = (earlier[0] if earlier else Round()).until.ToDatetime(UTC)
        events = await log.by_person(tx, project_id, account_id, since, LATEST_EVENTS)
        lines = {at: line for at, (_, line) in enumerate(await digest.lines_of(tx, events), 1)}
        if len(lines) < INTERACTIONS:
            raise conflict(
                f"The profiler needs {INTERACTIONS} new messages or decisions, and there are {len(lines)}."
            )

        asked = GetArchitectureRequest(scope=person)
        modules = (await services.planning.GetArchitecture(asked, timeout=budgets.IN_TRANSACTION_S)).modules
        stacks = (part.strip().lower() for module in modules for part in module.stack.split(","))
        skills = list(dict.fromkeys(filter(None, (*SKILLS, *stacks))))
        ceiling = (await services.work_settings.get(project_id)).dev_ceiling
        may_rise = await ceiling_may_rise(tx, project_id, ceiling)
        notes = (
            f"Skills: {'; '.join(skills)}.\n" + f"The ceiling of {ceiling} developers may rise." * may_rise
        )
        # Not simply that of the last event: the session of a lone approval has no model.
        theirs = log.sessions.c.id.in_({each.session_id for each in events})
        worked_in = await log.sessions.all(tx, theirs, log.IS_RUN | log.IS_CHAT)
        last = max(worked_in, key=lambda each: each.id, default=Session())
        session = Session(purpose=PURPOSE_PROFILE, scope=person, role=role, choice=last.choice)  # type: ignore[arg-type]
        started = pb.RoundStarted(agent=PROFILER.name, subject=account_id, skills=skills)
        await _start(services, tx, session, started, Round(until=events[-1].at), lines, notes)
