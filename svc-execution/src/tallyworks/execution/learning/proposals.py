"""How what has been learned becomes a proposal, which a maintainer decides."""

import sqlalchemy as sa

from tallyworks.core.database import Queries, Transaction
from tallyworks.core.errors import conflict
from tallyworks.execution import log
from tallyworks.execution.actions import errands
from tallyworks.execution.settings import instructions
from tallyworks.execution.text import paragraphs
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import RULING_ALLOW, Proposal
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER, Scope
from tallyworks.v1.learning_pb2 import DecideHypothesisRequest

APPROVALS_TO_RAISE = 3


async def addition(db: Queries, scope: Scope, agent: str, sentence: str) -> Proposal | None:
    """Nothing if the agent's instructions have it."""
    before = (await instructions.Current.load(db, scope)).of(agent, is_prompt=False)
    if sentence in before.text:
        return None
    change = instructions.change_to(before, paragraphs(before.text, sentence))
    change.added = sentence
    return Proposal(instructions=change)


async def ceiling_may_rise(db: Queries, project_id: str, ceiling: int) -> bool:
    """Whether people have three times let a run go above this ceiling, and never refused."""
    columns, asked = log.events.c, log.events.alias()
    decisions = sa.select(asked.c.body, columns.body).where(
        asked.c.project_id == project_id,
        asked.c.once.between("asked/", "asked0"),
        asked.c.ticket_id == log.RUN,
        columns.session_id == asked.c.session_id,
        columns.once == sa.func.concat("decided/", asked.c.number),
    )
    rulings = []
    for row in await db.execute(decisions):
        proposed, decided = map(pb.SessionEvent.FromString, row)
        if (
            proposed.action_proposed.proposal.developer.wanted > ceiling
            and decided.actor.kind == ACTOR_KIND_USER
        ):
            rulings.append(decided.action_decided.decision.ruling)
    return len(rulings) >= APPROVALS_TO_RAISE and set(rulings) == {RULING_ALLOW}


async def decide_hypothesis(tx: Transaction, request: DecideHypothesisRequest) -> None:
    """It counts once. One that is accepted is proposed as an instruction."""
    scope, number = request.scope, request.hypothesis
    await log.take_turn(tx, scope.project_id)
    session = await log.session_of(tx, scope)
    supposed, judged = await log.settlement(tx, session.id, "supposed", "judged", number, "hypothesis")
    if judged and judged.hypothesis_decided.accepted != request.accept:
        raise conflict(f"That hypothesis has been {'dismissed' if request.accept else 'accepted'}.")
    if judged:
        return
    decided = pb.HypothesisDecided(hypothesis=number, accepted=request.accept)
    await log.append(tx, session, [log.event(decided, actor=scope.actor)])
    target, sentence = supposed.hypothesis.target, supposed.hypothesis.suggestion
    if request.accept and (proposal := await addition(tx, scope, target, sentence)):
        await errands.ask(tx, scope, request.role, proposal)
