"""Finding and moving tickets."""

import sqlalchemy as sa

from tallyworks.backlog import changes, chores, gates, promotion, questions, replies
from tallyworks.backlog.tables import among, tickets
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal, conflict
from tallyworks.core.names import new_id
from tallyworks.core.records import now
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

ABANDONED = common.Failure(origin=common.ORIGIN_POLICY, reason="Its run ended before an agent took it up.")


async def find(db: Database, scope: common.Scope, reference: str) -> pb.Ticket:
    names = (tickets.c.id, sa.func.right(tickets.c.id, 8), tickets.c.key, tickets.c.branch, tickets.c.title)
    named = sa.func.lower(reference).in_([sa.func.lower(name) for name in names])
    found = await tickets.fetch(db, tickets.select(tickets.c.project_id == scope.project_id, named).limit(5))
    if not found:
        message = f"The project has no ticket {reference!r}. `tallyworks tickets list` shows their ids."
        raise Refusal(common.ERROR_CODE_NOT_FOUND, message)
    if len(found) > 1:
        ids = ", ".join(ticket.id[-8:] for ticket in found)
        raise conflict(f"Several tickets fit {reference!r}. Use one's id: {ids}.")
    return found[0]


async def search(db: Database, request: pb.ListTicketsRequest) -> pb.ListTicketsResponse:
    where = [tickets.c.project_id == request.scope.project_id]
    if request.ids:
        where.append(among(tickets.c.id, request.ids))
    else:
        where.append(~tickets.c.archived)
    if request.decision_records:
        where.append(chores.IS_DECISION)
    if request.under_way:
        where += [tickets.c.run_id != "", tickets.c.state != pb.TICKET_STATE_DONE]
    found, next_cursor = await tickets.page(db, request.page, *where)
    return pb.ListTicketsResponse(tickets=found, next_cursor=next_cursor)


async def move(db: Database, request: pb.MoveTicketRequest) -> pb.Ticket:
    scope = request.scope
    async with db.transaction() as tx:
        if reply := await replies.earlier(tx, request.request_id, pb.Ticket):
            return reply
        change = await changes.begin(tx, scope)
        ticket = await tickets.get(
            tx, tickets.c.project_id == scope.project_id, tickets.c.id == scope.ticket_id
        )
        if ticket.run_id != scope.session_id:
            raise conflict("Another run has taken this ticket over.")
        ticket.branch = request.branch or ticket.branch
        match request.WhichOneof("move"):
            case "submit":
                gates.submit(ticket, request.submit)
            case "judge":
                gates.judge(ticket, request.judge, new_id())
                if ticket.question_id:
                    await questions.ask_at_gate(change, ticket, request.judge)
            case "block":
                gates.block(ticket, request.block)
            case "merge":
                gates.merge(ticket, request.merge)
                ticket.merged_at.CopyFrom(now())
        await tickets.save(tx, ticket)
        if request.HasField("merge"):
            await promotion.follow(change, ticket)
        return await replies.remember(tx, request.request_id, ticket)


async def release(db: Database, scope: common.Scope) -> None:
    held = tickets.select(
        tickets.c.run_id == scope.session_id, tickets.c.state == pb.TICKET_STATE_IN_PROGRESS
    )
    async with db.transaction() as tx:
        await changes.begin(tx, scope)
        for ticket in await tickets.fetch(tx, held):
            gates.block(ticket, ABANDONED)
            await tickets.save(tx, ticket)
