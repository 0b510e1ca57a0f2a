"""The order in which tasks are built, and which one is the first of its module.

A module's other tasks wait for its first. That link is stored when a task is first claimed. Until then it is
derived, so that another task can take the place of a first one whose story has gone back to draft.
"""

import graphlib
import heapq
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import among, current, stories, tasks
from tallyworks.core.database import Queries
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.backlog_pb2 import TASK_STATE_DONE, TASK_STATE_TO_DO, Task

DEFAULT_LIMIT = 200


class Waiting(NamedTuple):
    """A task that is still to do."""

    id: str
    module: str
    depends_on: Sequence[str]
    first: bool
    # Its story is ready or in progress.
    buildable: bool


def arrange(waiting: Sequence[Waiting], begun: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The buildable tasks in order, and the first task of each module that has not begun.

    A module's first task is its earliest in an order that respects every dependency, so waiting for it makes
    no cycle. One that was chosen before is kept for as long as it can come before the others.
    """
    by_id = {task.id: task for task in waiting}
    chosen = {task.module: task.id for task in waiting if task.first and task.buildable}
    sorter = graphlib.TopologicalSorter({task.id: by_id.keys() & task.depends_on for task in waiting})
    sorter.prepare()
    order: list[str] = []
    firsts: dict[str, str] = {}
    free: list[str] = []
    drafts: list[str] = []
    held: dict[str, list[str]] = {}
    while sorter.is_active():
        for task in map(by_id.__getitem__, sorter.get_ready()):
            if not task.buildable:
                drafts.append(task.id)
            elif task.module in begun or task.module in firsts or chosen.get(task.module, task.id) == task.id:
                heapq.heappush(free, task.id)
            else:
                held.setdefault(task.module, []).append(task.id)
        if free:
            task = by_id[heapq.heappop(free)]
        elif held:
            task = by_id[min(map(min, held.values()))]
            held[task.module].remove(task.id)
        else:
            sorter.done(*drafts)
            drafts.clear()
            continue
        if task.module not in begun:
            firsts.setdefault(task.module, task.id)
        for task_id in held.pop(task.module, []):
            heapq.heappush(free, task_id)
        order.append(task.id)
        sorter.done(task.id)
    return order, firsts


async def _begun(db: Queries, project_id: str, modules: Collection[str]) -> set[str]:
    """The modules whose first task has been claimed, or that have merged work and need none."""
    claimed = sa.select(tasks.c.module).where(
        tasks.c.project_id == project_id, tasks.c.first_in_module, tasks.c.state != TASK_STATE_TO_DO
    )
    merged = sa.select(tasks.c.module).where(
        tasks.c.project_id == project_id, among(tasks.c.module, modules), tasks.c.state == TASK_STATE_DONE
    )
    return set((await db.execute(claimed.union(merged))).scalars())


async def _choose_firsts(change: Change) -> list[str]:
    """Stores the choice, so that a claim finds what the plan showed. Returns the order."""
    tx, project_id = change.tx, change.project.id
    promoted = sa.select(stories.c.id).where(
        current(stories, project_id), stories.c.state != pb.STORY_STATE_DRAFT
    )
    columns = (
        tasks.c.id,
        tasks.c.module,
        tasks.c.depends_on,
        tasks.c.first_in_module,
        tasks.c.story_id.in_(promoted),
    )
    to_do = sa.select(*columns).where(current(tasks, project_id), tasks.c.state == TASK_STATE_TO_DO)
    waiting = list(map(Waiting._make, await tx.execute(to_do)))
    order, firsts = arrange(waiting, await _begun(tx, project_id, {task.module for task in waiting}))
    if flipped := {task.id for task in waiting if task.first} ^ set(firsts.values()):
        flip = tasks.table.update().values(first_in_module=~tasks.c.first_in_module)
        await tx.execute(flip.where(among(tasks.c.id, flipped)))
    return order


async def _unmerged_firsts(db: Queries, project_id: str) -> dict[str, str]:
    found = sa.select(tasks.c.module, tasks.c.id).where(
        tasks.c.project_id == project_id, tasks.c.first_in_module, tasks.c.state != TASK_STATE_DONE
    )
    return {row.module: row.id for row in await db.execute(found)}


def _link(found: Collection[Task], firsts: Mapping[str, str]) -> None:
    for task in found:
        if task.state == TASK_STATE_TO_DO:
            first = firsts.get(task.module)
            task.first_in_module = first == task.id
            if first and first != task.id and first not in task.depends_on:
                task.depends_on.append(first)


async def link(change: Change, candidates: Collection[Task]) -> None:
    """Makes the candidates of a claim depend on the first tasks of their modules."""
    modules = {task.module for task in candidates if task.module and task.state == TASK_STATE_TO_DO}
    if modules:
        if modules - await _begun(change.tx, change.project.id, modules):
            await _choose_firsts(change)
        _link(candidates, await _unmerged_firsts(change.tx, change.project.id))


async def buildable(change: Change, request: pb.ListBuildableRequest) -> pb.ListBuildableResponse:
    order = await _choose_firsts(change)
    shown = order[: request.limit or DEFAULT_LIMIT]
    found = {task.id: task for task in await tasks.all(change.tx, among(tasks.c.id, shown))}
    _link(found.values(), await _unmerged_firsts(change.tx, change.project.id))
    for task in found.values():
        task.ClearField("description")
    return pb.ListBuildableResponse(tasks=[found[task_id] for task_id in shown], total=len(order))
