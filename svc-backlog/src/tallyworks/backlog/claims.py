"""Giving a task to a session."""

from sqlalchemy.dialects.postgresql import insert

from tallyworks.backlog import build_order, changes, gates, promotion, questions, replies, task_context
from tallyworks.backlog.tables import among, claimers, current, stories, tasks
from tallyworks.core.database import Database
from tallyworks.core.records import now
from tallyworks.v1 import backlog_pb2 as pb
from tallyworks.v1.planning_pb2 import Story


async def claim(db: Database, request: pb.ClaimTaskRequest) -> pb.ClaimTaskResponse:
    in_project = tasks.c.project_id == request.scope.project_id
    obstacles = {}
    async with db.transaction() as tx:
        if reply := await replies.earlier(tx, request.request_id, pb.ClaimTaskResponse):
            return reply
        change = await changes.begin(tx, request.scope)
        found = await tasks.all(tx, in_project, among(tasks.c.id, request.candidate_ids))
        await build_order.link(change, found)
        candidates = {task.id: task for task in found}
        needed = {task_id for task in found for task_id in task.depends_on}
        others = {task.id: task for task in await tasks.all(tx, in_project, among(tasks.c.id, needed))}
        theirs = await stories.all(tx, among(stories.c.id, {task.story_id for task in found}))
        story_of = {story.id: story for story in theirs}

        for task in filter(None, map(candidates.get, request.candidate_ids)):
            dependencies = [others[task_id] for task_id in task.depends_on]
            story = story_of.get(task.story_id)
            obstacles[task.id] = gates.obstacle(task, request.scope.session_id, dependencies, story)
            if not obstacles[task.id]:
                dependencies += await _build_on(change, task, request.builds_on.get(task.id, ""))
                reply = await _give(change, task, story)
                reply.dependencies.extend(dependencies)
                return await replies.remember(tx, request.request_id, reply)
    return pb.ClaimTaskResponse(obstacles=obstacles)


async def _build_on(change: changes.Change, task: pb.Task, other_id: str) -> list[pb.Task]:
    """Nothing that has passed can depend on a task that was never claimed, so this makes no cycle."""
    if not other_id or other_id in task.depends_on or task.HasField("started_at"):
        return []
    other = await tasks.find(change.tx, current(tasks, change.project.id), tasks.c.id == other_id)
    if not other or not gates.has_passed(other):
        return []
    task.depends_on.append(other_id)
    return [other]


async def _give(change: changes.Change, task: pb.Task, story: Story | None) -> pb.ClaimTaskResponse:
    tx = change.tx
    gates.claim(task, change.scope.session_id)
    if not task.HasField("started_at"):
        task.started_at.CopyFrom(now())
    await tasks.save(tx, task)
    claimer = {"project_id": task.project_id, "session_id": task.session_id}
    await tx.execute(insert(claimers).on_conflict_do_nothing(), claimer)
    await promotion.follow(change, task)

    touching = [task.key, story.key, *story.rule_keys] if story else [task.key]
    return pb.ClaimTaskResponse(
        task=task,
        decisions=await questions.decisions(tx, task.project_id, touching),
        context=await task_context.gather(tx, change.project, story, task) if story else "",
    )
