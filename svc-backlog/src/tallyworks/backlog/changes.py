"""One change to a project. Changes take turns on the project's row, so none has to lock anything else."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from google.protobuf.message import Message
from sqlalchemy.dialects.postgresql import insert

from tallyworks.backlog import projects, replies
from tallyworks.backlog.tables import among, count, tickets
from tallyworks.core.database import Database, Transaction
from tallyworks.v1.backlog_pb2 import Project
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, Scope
from tallyworks.v1.planning_pb2 import PlanningChanged

M = TypeVar("M", bound=Message)

_counters = sa.table("counters", sa.column("project_id"), sa.column("name"), sa.column("last"))


@dataclass(frozen=True)
class Change:
    tx: Transaction
    scope: Scope
    project: Project

    @property
    def by_agent(self) -> bool:
        return self.scope.actor.kind == ACTOR_KIND_AGENT

    async def announce(self, text: str) -> None:
        event = PlanningChanged(project_id=self.project.id, actor=self.scope.actor, text=text)
        await self.tx.publish(event, self.project.id)

    async def numbers(self, counter: str, how_many: int = 1, above: int = 0) -> range:
        adding = insert(_counters).values(project_id=self.project.id, name=counter, last=above + how_many)
        counting = adding.on_conflict_do_update(
            index_elements=["project_id", "name"],
            set_={"last": sa.func.greatest(_counters.c.last, above) + how_many},
        )
        last = (await self.tx.execute(counting.returning(_counters.c.last))).scalar_one()
        return range(last - how_many + 1, last + 1)

    async def key(self, letter: str) -> str:
        return f"{letter}{(await self.numbers(letter))[0]}"

    async def ticket_keys(self, how_many: int) -> list[str]:
        """Passes over the numbers that imported tickets have."""
        while True:
            keys = [f"T{number}" for number in await self.numbers("T", how_many)]
            taken = among(sa.func.lower(tickets.c.key), map(str.lower, keys))
            if not await count(self.tx, tickets, tickets.c.project_id == self.project.id, taken):
                return keys


async def begin(tx: Transaction, scope: Scope) -> Change:
    return Change(tx, scope, await projects.get(tx, scope, lock=True))


async def make(db: Database, request: Any, work: Callable[[Change, Any], Awaitable[M]]) -> M:
    async with db.transaction() as tx:
        return await work(await begin(tx, request.scope), request)


def reply_id(request: Any) -> str:
    """One step of an agent may make several kinds of request under one id."""
    return f"{request.scope.project_id}/{request.DESCRIPTOR.name}/{request.request_id}"


async def make_once(
    db: Database, request: Any, kind: type[M], work: Callable[[Change, Any], Awaitable[M]]
) -> M:
    """A request that has an id gets its first answer when it is repeated."""
    if not request.request_id:
        return await make(db, request, work)
    async with db.transaction() as tx:
        change = await begin(tx, request.scope)
        earlier = await replies.stored(tx, reply_id(request), kind)
        return earlier or await replies.remember(tx, reply_id(request), await work(change, request))
