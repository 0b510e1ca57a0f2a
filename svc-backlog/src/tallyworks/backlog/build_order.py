"""The order in which tickets are built, and which one is the first of its module.

A module's other tickets wait for its first. That link is stored at a ticket's first claim. Until then it is
derived, so that another ticket can take the place of a first one whose story has gone back to draft.
"""

import graphlib
import heapq
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import among, current, stories, tickets
from tallyworks.core.database import Queries
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.backlog_pb2 import TICKET_STATE_DONE, TICKET_STATE_TO_DO, Ticket
from tallyworks.v1.stories_pb2 import STORY_STATE_DRAFT

DEFAULT_LIMIT = 200


class Waiting(NamedTuple):
    """A ticket that is still to do."""

    id: str
    module: str
    depends_on: Sequence[str]
    first: bool
    # Its story is ready or in progress.
    buildable: bool


def arrange(waiting: Sequence[Waiting], begun: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The buildable tickets in order, and the first ticket of each module that has not begun.

    A module's first is its earliest in an order that respects every dependency, so waiting for it makes
    no cycle. One that was chosen before is kept for as long as it can come before the others.
    """
    by_id = {ticket.id: ticket for ticket in waiting}
    chosen = {ticket.module: ticket.id for ticket in waiting if ticket.first and ticket.buildable}
    sorter = graphlib.TopologicalSorter({ticket.id: by_id.keys() & ticket.depends_on for ticket in waiting})
    sorter.prepare()
    order: list[str] = []
    firsts: dict[str, str] = {}
    free: list[str] = []
    drafts: list[str] = []
    held: dict[str, list[str]] = {}
    while sorter.is_active():
        for ticket in map(by_id.__getitem__, sorter.get_ready()):
            if not ticket.buildable:
                drafts.append(ticket.id)
            elif (
                ticket.module in begun
                or ticket.module in firsts
                or chosen.get(ticket.module, ticket.id) == ticket.id
            ):
                heapq.heappush(free, ticket.id)
            else:
                held.setdefault(ticket.module, []).append(ticket.id)
        if free:
            ticket = by_id[heapq.heappop(free)]
        elif held:
            ticket = by_id[min(map(min, held.values()))]
            held[ticket.module].remove(ticket.id)
        else:
            sorter.done(*drafts)
            drafts.clear()
            continue
        if ticket.module not in begun:
            firsts.setdefault(ticket.module, ticket.id)
        for ticket_id in held.pop(ticket.module, []):
            heapq.heappush(free, ticket_id)
        order.append(ticket.id)
        sorter.done(ticket.id)
    return order, firsts


async def _begun(db: Queries, project_id: str, modules: Collection[str]) -> set[str]:
    """The modules whose first ticket has been claimed, or that have merged work and need none."""
    claimed = sa.select(tickets.c.module).where(
        tickets.c.project_id == project_id, tickets.c.first_in_module, tickets.c.state != TICKET_STATE_TO_DO
    )
    merged = sa.select(tickets.c.module).where(
        tickets.c.project_id == project_id,
        among(tickets.c.module, modules),
        tickets.c.state == TICKET_STATE_DONE,
    )
    return set((await db.execute(claimed.union(merged))).scalars())


async def _choose_firsts(change: Change) -> list[str]:
    """Stores the choice, so that a claim finds what the plan showed. Returns the order."""
    tx, project_id = change.tx, change.project.id
    promoted = sa.select(stories.c.id).where(
        current(stories, project_id), stories.c.state != STORY_STATE_DRAFT
    )
    columns = (
        tickets.c.id,
        tickets.c.module,
        tickets.c.depends_on,
        tickets.c.first_in_module,
        tickets.c.story_id.in_(promoted),
    )
    to_do = sa.select(*columns).where(current(tickets, project_id), tickets.c.state == TICKET_STATE_TO_DO)
    waiting = list(map(Waiting._make, await tx.execute(to_do)))
    order, firsts = arrange(waiting, await _begun(tx, project_id, {ticket.module for ticket in waiting}))
    if flipped := {ticket.id for ticket in waiting if ticket.first} ^ set(firsts.values()):
        flip = tickets.table.update().values(first_in_module=~tickets.c.first_in_module)
        await tx.execute(flip.where(among(tickets.c.id, flipped)))
    return order


async def _unmerged_firsts(db: Queries, project_id: str) -> dict[str, str]:
    found = sa.select(tickets.c.module, tickets.c.id).where(
        tickets.c.project_id == project_id, tickets.c.first_in_module, tickets.c.state != TICKET_STATE_DONE
    )
    return {row.module: row.id for row in await db.execute(found)}


def _link(found: Collection[Ticket], firsts: Mapping[str, str]) -> None:
    for ticket in found:
        if ticket.state == TICKET_STATE_TO_DO:
            first = firsts.get(ticket.module)
            ticket.first_in_module = first == ticket.id
            if first and first != ticket.id and first not in ticket.depends_on:
                ticket.depends_on.append(first)


async def link(change: Change, candidates: Collection[Ticket]) -> None:
    """Makes the candidates of a claim depend on the first tickets of their modules."""
    modules = {ticket.module for ticket in candidates if ticket.module and ticket.state == TICKET_STATE_TO_DO}
    if modules:
        if modules - await _begun(change.tx, change.project.id, modules):
            await _choose_firsts(change)
        _link(candidates, await _unmerged_firsts(change.tx, change.project.id))


async def buildable(change: Change, request: pb.ListBuildableRequest) -> pb.ListBuildableResponse:
    order = await _choose_firsts(change)
    shown = order[: request.limit or DEFAULT_LIMIT]
    found = {ticket.id: ticket for ticket in await tickets.all(change.tx, among(tickets.c.id, shown))}
    _link(found.values(), await _unmerged_firsts(change.tx, change.project.id))
    for ticket in found.values():
        ticket.ClearField("description")
    return pb.ListBuildableResponse(tickets=[found[ticket_id] for ticket_id in shown], total=len(order))
