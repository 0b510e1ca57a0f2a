"""Giving a ticket to a run."""

from sqlalchemy.dialects.postgresql import insert

from tallyworks.backlog import build_order, changes, gates, promotion, questions, replies, ticket_context
from tallyworks.backlog.tables import among, claimers, current, stories, tickets
from tallyworks.core.database import Database
from tallyworks.core.records import now
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.stories_pb2 import Story


async def claim(db: Database, request: pb.ClaimTicketRequest) -> pb.ClaimTicketResponse:
    in_project = tickets.c.project_id == request.scope.project_id
    obstacles = {}
    async with db.transaction() as tx:
        if reply := await replies.earlier(tx, request.request_id, pb.ClaimTicketResponse):
            return reply
        change = await changes.begin(tx, request.scope)
        found = await tickets.all(tx, in_project, among(tickets.c.id, request.candidate_ids))
        await build_order.link(change, found)
        candidates = {ticket.id: ticket for ticket in found}
        needed = {ticket_id for ticket in found for ticket_id in ticket.depends_on}
        others = {
            ticket.id: ticket for ticket in await tickets.all(tx, in_project, among(tickets.c.id, needed))
        }
        theirs = await stories.all(tx, among(stories.c.id, {ticket.story_id for ticket in found}))
        story_of = {story.id: story for story in theirs}

        for ticket in filter(None, map(candidates.get, request.candidate_ids)):
            dependencies = [others[ticket_id] for ticket_id in ticket.depends_on]
            story = story_of.get(ticket.story_id)
            obstacles[ticket.id] = gates.obstacle(ticket, request.scope.session_id, dependencies, story)
            if not obstacles[ticket.id]:
                dependencies += await _build_on(change, ticket, request.builds_on.get(ticket.id, ""))
                reply = await _give(change, ticket, story)
                reply.dependencies.extend(dependencies)
                return await replies.remember(tx, request.request_id, reply)
    return pb.ClaimTicketResponse(obstacles=obstacles)


async def _build_on(change: changes.Change, ticket: pb.Ticket, other_id: str) -> list[pb.Ticket]:
    """Nothing that has passed can depend on a ticket that was never claimed, so this makes no cycle."""
    if not other_id or other_id in ticket.depends_on or ticket.HasField("started_at"):
        return []
    other = await tickets.find(change.tx, current(tickets, change.project.id), tickets.c.id == other_id)
    if not other or not gates.has_passed(other):
        return []
    ticket.depends_on.append(other_id)
    return [other]


async def _give(change: changes.Change, ticket: pb.Ticket, story: Story | None) -> pb.ClaimTicketResponse:
    tx = change.tx
    gates.claim(ticket, change.scope.session_id)
    if not ticket.HasField("started_at"):
        ticket.started_at.CopyFrom(now())
    await tickets.save(tx, ticket)
    claimer = {"project_id": ticket.project_id, "run_id": ticket.run_id}
    await tx.execute(insert(claimers).on_conflict_do_nothing(), claimer)
    await promotion.follow(change, ticket)

    touching = [ticket.key, story.key, *story.rule_keys] if story else [ticket.key]
    return pb.ClaimTicketResponse(
        ticket=ticket,
        decisions=await questions.decisions(tx, ticket.project_id, touching),
        context=await ticket_context.gather(tx, change.project, story, ticket) if story else "",
    )
