"""Stories with their tasks, which have a table of their own."""

from collections.abc import Collection, Iterable, Sequence

from tallyworks.backlog import references, story_states, versions
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import among, current, stories, tasks
from tallyworks.core.database import Queries
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.backlog_pb2 import Task


async def module_names(db: Queries, project_id: str) -> list[str]:
    return [module.name for module in (await versions.latest(db, project_id, versions.MAP)).map.modules]


async def fill(db: Queries, found: Sequence[pb.Story], modules: Collection[str]) -> None:
    """Gives stories their tasks, and says what each lacks."""
    by_id = {story.id: story for story in found}
    for task in await tasks.all(db, among(tasks.c.story_id, by_id)):
        if by_id[task.story_id].archived or not task.archived:
            by_id[task.story_id].tasks.append(task)
    for story in found:
        story.missing[:] = story_states.missing(story, modules)


async def save(change: Change, changed: Iterable[pb.Story]) -> None:
    """Leaves their tasks as they are stored."""
    rows = []
    for story in changed:
        row = pb.Story()
        row.CopyFrom(story)
        row.ClearField("tasks")
        row.ClearField("missing")
        rows.append(row)
    await stories.save_all(change.tx, rows)


async def save_versions(change: Change, written: Collection[pb.Story]) -> None:
    """For a change to what stories or their tasks say."""
    for story in written:
        story.provenance.CopyFrom(versions.following(change, story.provenance))
    await save(change, written)
    await tasks.save_all(change.tx, [task for story in written for task in story.tasks])
    await versions.append(
        change, *(pb.Version(artifact=each.key, provenance=each.provenance, story=each) for each in written)
    )


async def save_retired(change: Change, retired: Sequence[Task]) -> list[str]:
    """Nothing may go on waiting for a task that will never be done. Returns the keys of those that did."""
    if not retired:
        return []
    await tasks.save_all(change.tx, retired)
    gone = {task.id for task in retired}
    waiting = await tasks.all(
        change.tx, current(tasks, change.project.id), tasks.c.depends_on.overlap(list(gone))
    )
    for task in waiting:
        task.depends_on[:] = [each for each in task.depends_on if each not in gone]
    await tasks.save_all(change.tx, waiting)
    return [task.key for task in waiting]


async def get(db: Queries, project_id: str, reference: str, modules: Collection[str]) -> pb.Story:
    story = await references.get(db, stories, project_id, reference)
    await fill(db, [story], modules)
    return story
