"""A story's tasks, from the drafts that its author gives."""

from collections.abc import Sequence

import sqlalchemy as sa

from tallyworks.backlog import checks, references, story_states
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import current, tasks
from tallyworks.core.names import new_id
from tallyworks.v1 import planning_pb2 as pb
from tallyworks.v1.backlog_pb2 import TASK_STATE_DONE, TASK_STATE_TO_DO, Task

MAX_TASKS = 20
MAX_DESCRIPTION = 8000
MAX_DEPENDENCIES = 20


async def replace(change: Change, story: pb.Story, drafts: Sequence[pb.TaskDraft]) -> list[Task]:
    """Returns the tasks that the story drops. One that is merged stays, and stays as it is."""
    checks.amount("tasks in a story", drafts, MAX_TASKS)
    for place, draft in enumerate(drafts, 1):
        draft.title = checks.line(f"The title of task {place}", draft.title)
        what = f"The description of {draft.title!r}"
        draft.description = checks.text(what, draft.description, MAX_DESCRIPTION, least=0)
        checks.amount("dependencies of a task", draft.depends_on, MAX_DEPENDENCIES)
    checks.distinct("tasks", (draft.title for draft in drafts))

    before = {checks.folded(task.title): task for task in story.tasks}
    keys = iter(await change.task_keys(sum(checks.folded(draft.title) not in before for draft in drafts)))
    written = []
    for draft in drafts:
        task = before.pop(checks.folded(draft.title), None) or _new_task(story, next(keys))
        if task.state != TASK_STATE_DONE:
            task.title = draft.title
            task.description = draft.description or task.description
        written.append(task)
    for task in before.values():
        story_states.retire(task)
    await _link(change, story, written, drafts)

    kept = sorted([*written, *before.values()], key=lambda task: task.id)
    story.ClearField("tasks")
    story.tasks.extend(task for task in kept if not task.archived)
    return [task for task in kept if task.archived]


def _new_task(story: pb.Story, key: str) -> Task:
    return Task(
        id=new_id(),
        project_id=story.project_id,
        key=key,
        state=TASK_STATE_TO_DO,
        story_id=story.id,
        module=story.modules[0] if len(story.modules) == 1 else "",
    )


async def _link(change: Change, story: pb.Story, written: list[Task], drafts: Sequence[pb.TaskDraft]) -> None:
    tx, project_id = change.tx, change.project.id
    own = references.Index(written)
    outside = [name for draft in drafts for name in draft.depends_on if not own.find(name)]
    others = await references.index(tx, tasks, project_id, outside)
    dropped = {task.id for task in story.tasks if task.archived}
    for task, draft in zip(written, drafts, strict=True):
        needed = []
        for name in draft.depends_on:
            dependency = own.find(name) or others.find(name)
            if dependency is None or dependency.archived or dependency.id in dropped:
                valid = await references.choices(tx, project_id, tasks)
                here = "A task depends on other tasks: of this story by title, or of the project."
                raise references.unknown("task", name, f"{here} {valid}")
            needed.append(dependency.id)
        # A task that has begun has built on its dependencies.
        if task.state == TASK_STATE_TO_DO:
            task.depends_on[:] = dict.fromkeys(needed)

    graph: dict[str, Sequence[str]] = {}
    names = {}
    # Nothing outside can wait for a story that is new.
    if outside and story.provenance.version:
        waiting = sa.select(tasks.c.id, tasks.c.key, tasks.c.depends_on).where(
            current(tasks, project_id), tasks.c.state == TASK_STATE_TO_DO, tasks.c.story_id != story.id
        )
        for row in await tx.execute(waiting):
            graph[row.id], names[row.id] = row.depends_on, row.key
    for task in written:
        graph[task.id], names[task.id] = task.depends_on, repr(task.title)
    checks.refuse_cycle(graph, names, "These tasks would wait for each other")
