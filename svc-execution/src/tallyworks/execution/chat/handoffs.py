"""One agent offers to hand over to the next, and a person accepts."""

from collections.abc import Mapping

from tallyworks.core.database import Queries, Transaction
from tallyworks.core.errors import conflict
from tallyworks.core.records import replaced
from tallyworks.execution import log, pages
from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.chat import outlines
from tallyworks.execution.chat.desk import Desk
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import Page, Scope
from tallyworks.v1.planning_pb2 import Overview

NO_RULE = "No rule has been recorded, and the product owner needs at least one."


def lacking(agent: str, overview: Overview, *, proved: bool) -> str:
    """What an agent must still do before it hands over, or nothing."""
    to_build = overview.draft_stories + overview.ready_stories + overview.started_stories
    without_contract = ", ".join(overview.modules_without_contract)
    needs: dict[str, list[tuple[object, str]]] = {
        "ideation": [(overview.rules, NO_RULE), (overview.brief.text, "Write the brief first.")],
        "product-owner": [(to_build, "There is no story to build. Write one first.")],
        "architect": [
            (overview.modules, "Save the modules first."),
            (not without_contract, f"These modules have no contract: {without_contract}."),
            (not overview.unassigned_stories, "Some tickets have no module. read_backlog shows which."),
        ],
        "infra-lead": [(proved, "Start the sandbox first, with commands that work.")],
    }
    return next((lack for met, lack in needs.get(agent, []) if not met), "")


async def open_offers(db: Queries, project_id: str) -> list[pb.SessionEvent]:
    return list((await pages.unsettled(db, project_id, "offered", "settled", Page())).events)


async def refuse_if_active(tx: Transaction, agents: Mapping[str, Agent], scope: Scope, target: str) -> None:
    for session, chat in await outlines.open_in(tx, agents, scope.project_id):
        here = session.id == scope.session_id
        if chat.leader == target if here else chat.is_active(target):
            where = (
                "this chat" if here else f"the chat {chat.title!r}, which a person can go on with or close"
            )
            raise conflict(f"{target} is already active in {where}.")


async def withdraw(tx: Transaction, offered: pb.SessionEvent, reason: str) -> None:
    chat = await log.session_of(tx, Scope(project_id=offered.project_id, session_id=offered.session_id))
    await log.append(tx, chat, [log.event(pb.HandoffSettled(offer=offered.number, reason=reason))])


async def offer(desk: Desk, target: str, summary: str) -> bool:
    """Replaces the project's open offer to that target, and the agent's own. False if it is the same."""
    if desk.request_id in desk.chat.offering_calls:
        return True
    session = desk.job.session
    offered = pb.HandoffOffered(target=target, summary=summary, cause=desk.request_id)
    async with desk.services.db.transaction() as tx:
        await log.take_turn(tx, session.project_id)
        await log.session_of(tx, session.scope, lock=True)
        await desk.job.confirm(tx)
        await refuse_if_active(tx, desk.chat.agents, session.scope, target)
        for earlier in await open_offers(tx, session.project_id):
            own = (earlier.session_id, earlier.actor) == (session.id, desk.agent.actor)
            if own and replaced(earlier.handoff_offered, cause=offered.cause) == offered:
                return False
            if own or earlier.handoff_offered.target == target:
                await withdraw(tx, earlier, "A newer offer has replaced it.")
        await log.append(tx, session, [log.event(offered, actor=desk.agent.actor)])
    return True
