"""Starting, stopping and removing a project's own sandbox by hand."""

from enum import StrEnum
from typing import Any

import typer

from tallyworks.cli import following, output, waiting
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, project_here
from tallyworks.cli.output import Json

app = typer.Typer()

_OPERATE = """mutation($project: ID!, $operation: SandboxOperation!) {
    operateSandbox(projectId: $project, operation: $operation)
}"""
_EVENTS = """subscription($project: ID!, $after: Count) {
    projectEvents(projectId: $project, after: $after) { type runId text detail failed }
}"""


class Operation(StrEnum):
    START = "start"
    STOP = "stop"
    REMOVE = "remove"


@app.command()
def sandbox(operation: Operation, project: ProjectHere = None, as_json: Json = False) -> None:
    """Start, stop or remove the project's own sandbox. A start proves the setup and the tests."""
    client = connect()
    project_id = project_here(client, project)
    after = following.cursor(client, project_id)
    session_id = client.ask(_OPERATE, project=project_id, operation=operation.name)

    def take(event: Any) -> Any:
        if not event or event["runId"] != session_id:
            return None
        if event["type"] == "action_proposed":
            for action in (
                each for each in waiting.actions(client, project_id) if each["run_id"] == session_id
            ):
                return {
                    "text": f"{action['why']}\n`tallyworks approve {action['id']}` does.",
                    "failed": False,
                }
        return event["type"] in ("sandbox_changed", "failed") and event

    ended = following.watch(lambda: client.subscribe(_EVENTS, project=project_id, after=after), take)
    text = f"{ended['text']}\n{ended['detail']}".strip() if ended["failed"] else ended["text"]
    output.result(as_json, {"id": session_id, "failed": ended["failed"], "text": text}, text)
    if ended["failed"]:
        raise typer.Exit(output.FELL_SHORT)
