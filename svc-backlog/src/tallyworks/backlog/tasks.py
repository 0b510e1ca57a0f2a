"""Finding and moving tasks."""

import sqlalchemy as sa

from tallyworks.backlog import changes, gates, promotion, questions, replies
from tallyworks.backlog.tables import among, tasks
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal, conflict
from tallyworks.core.names import new_id
from tallyworks.core.records import now
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

ABANDONED = common.Failure(origin=common.ORIGIN_POLICY, reason="Its run ended before an agent took it up.")


async def find(db: Database, scope: common.Scope, reference: str) -> pb.Task:
    names = (tasks.c.id, sa.func.right(tasks.c.id, 8), tasks.c.key, tasks.c.branch, tasks.c.title)
    named = sa.func.lower(reference).in_([sa.func.lower(name) for name in names])
    found = await tasks.fetch(db, tasks.select(tasks.c.project_id == scope.project_id, named).limit(5))
    if not found:
        message = f"The project has no ticket {reference!r}. `tallyworks tickets list` shows their ids."
        raise Refusal(common.ERROR_CODE_NOT_FOUND, message)
    if len(found) > 1:
        ids = ", ".join(task.id[-8:] for task in found)
        raise conflict(f"Several tickets fit {reference!r}. Use one's id: {ids}.")
    return found[0]


async def search(db: Database, request: pb.ListTasksRequest) -> pb.ListTasksResponse:
    where = [tasks.c.project_id == request.scope.project_id]
    if request.ids:
        where.append(among(tasks.c.id, request.ids))
    else:
        where.append(~tasks.c.archived)
    if request.under_way:
        where += [tasks.c.session_id != "", tasks.c.state != pb.TASK_STATE_DONE]
    found, next_cursor = await tasks.page(db, request.page, *where)
    return pb.ListTasksResponse(tasks=found, next_cursor=next_cursor)


async def move(db: Database, request: pb.MoveTaskRequest) -> pb.Task:
    scope = request.scope
    async with db.transaction() as tx:
        if reply := await replies.earlier(tx, request.request_id, pb.Task):
            return reply
        change = await changes.begin(tx, scope)
        task = await tasks.get(tx, tasks.c.project_id == scope.project_id, tasks.c.id == scope.task_id)
        if task.session_id != scope.session_id:
            raise conflict("Another run has taken this task over.")
        task.branch = request.branch or task.branch
        match request.WhichOneof("move"):
            case "submit":
                gates.submit(task, request.submit)
            case "judge":
                gates.judge(task, request.judge, new_id())
                if task.question_id:
                    await questions.ask_at_gate(change, task, request.judge)
            case "block":
                gates.block(task, request.block)
            case "merge":
                gates.merge(task, request.merge)
                task.merged_at.CopyFrom(now())
        await tasks.save(tx, task)
        if request.HasField("merge"):
            await promotion.follow(change, task)
        return await replies.remember(tx, request.request_id, task)


async def release(db: Database, scope: common.Scope) -> None:
    held = tasks.select(tasks.c.session_id == scope.session_id, tasks.c.state == pb.TASK_STATE_IN_PROGRESS)
    async with db.transaction() as tx:
        await changes.begin(tx, scope)
        for task in await tasks.fetch(tx, held):
            gates.block(task, ABANDONED)
            await tasks.save(tx, task)
