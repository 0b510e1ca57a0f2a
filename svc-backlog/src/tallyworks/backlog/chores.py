"""Tasks that belong to no story: documents, decision records, and the container and CI files."""

import re

from tallyworks.backlog import checks
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import current, tasks
from tallyworks.core.database import Queries
from tallyworks.core.errors import invalid
from tallyworks.core.names import new_id, path_name
from tallyworks.v1.backlog_pb2 import TASK_KIND_DOCUMENT, TASK_STATE_TO_DO, Task
from tallyworks.v1.planning_pb2 import AddChoreRequest

DECISIONS = "docs/decisions"
DECISIONS_LISTED = 200
MAX_TEXT = 30_000

# No part begins with a dot, so none is `..`, git's own folder, or a file that a tool would run.
_PATH = re.compile(r"(?=.{1,200}$)\w[\w.-]*(/\w[\w.-]*)*")


async def add(change: Change, request: AddChoreRequest) -> Task:
    is_document = request.kind == TASK_KIND_DOCUMENT
    task = Task(
        id=new_id(),
        project_id=change.project.id,
        key=(await change.task_keys(1))[0],
        kind=request.kind,
        state=TASK_STATE_TO_DO,
        title=checks.line("The title", request.title),
        description=checks.text("The text", request.description, MAX_TEXT, least=int(is_document)),
    )
    if is_document:
        task.description += "\n"
        task.path = request.path or await _decision_path(change, request, task.title)
        if not _PATH.fullmatch(task.path):
            raise invalid(
                f"{checks.cut(task.path, 200)!r} cannot be a document's path. Give a relative one such as "
                "docs/guide.md, of letters, digits, dashes and dots, in which no name begins with a dot."
            )
    await tasks.save(change.tx, task)
    await change.announce(f"Added task {task.key}: {task.title}")
    return task


async def _decision_path(change: Change, request: AddChoreRequest, title: str) -> str:
    (number,) = await change.numbers("decisions", above=request.last_decision)
    folder = request.decisions_folder or DECISIONS
    return f"{folder}/{number:04}-{path_name(title, '').rstrip('-') or 'decision'}.md"


async def decisions(db: Queries, project_id: str) -> list[Task]:
    """The latest records, oldest first."""
    records = tasks.table.select().where(
        current(tasks, project_id), tasks.c.story_id == "", tasks.c.path.regexp_match(r"/\d{4,}-[^/]*$")
    )
    return (await tasks.fetch(db, records.order_by(tasks.c.id.desc()).limit(DECISIONS_LISTED)))[::-1]
