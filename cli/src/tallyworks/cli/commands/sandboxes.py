"""A project's sandboxes, and working its own by hand."""

from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import following, output, waiting
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, enum, list_here, project_here
from tallyworks.cli.output import Json

app = typer.Typer()


@app.command()
def sandboxes(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's sandboxes, as recorded and as observed."""
    query = """query($project: ID!, $after: String) {
        sandboxes(projectId: $project, first: 200, after: $after) {
            nodes { kind name recorded observed unobserved_reason: unobservedReason notice }
            pageInfo { endCursor }
        }
    }"""
    found = list_here(project, query)
    rows = (
        [
            each["kind"].lower(),
            each["name"],
            each["recorded"].lower(),
            each["observed"].lower() if each["observed"] else f"unknown: {each['unobserved_reason']}",
        ]
        for each in found
    )
    output.listing(
        as_json,
        "sandboxes",
        found,
        ["Kind", "Name", "Recorded", "Observed"],
        rows,
        "The project has no sandboxes now.",
    )


@app.command()
def sandbox(
    operation: Annotated[
        Literal["start", "stop", "remove"], typer.Argument(help="`remove` waits for `approve`.")
    ],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Start, stop or remove the project's own sandbox. A start proves the setup and the tests."""
    query = """mutation($project: ID!, $operation: SandboxOperation!) {
        operateSandbox(projectId: $project, operation: $operation)
    }"""
    client = connect()
    project_id = project_here(client, project)
    after = following.cursor(client, project_id)
    session_id = client.ask(query, project=project_id, operation=enum(operation))

    def take(event: Any) -> Any:
        if not event or event["sessionId"] != session_id:
            return None
        if event["type"] == "action_proposed":
            for action in waiting.actions(client, project_id):
                if action["session_id"] == session_id:
                    return {
                        "text": f"{action['why']}\n`tallyworks approve {action['id']}` does.",
                        "failed": False,
                    }
        return event["type"] in ("sandbox_changed", "failed") and event

    ended = following.watch(client, project_id, session_id, "type text detail failed", after, take)
    text = f"{ended['text']}\n{ended['detail']}".strip() if ended["failed"] else ended["text"]
    output.result(as_json, {"id": session_id, "failed": ended["failed"], "text": text}, text)
    if ended["failed"]:
        raise typer.Exit(output.FELL_SHORT)


@app.command()
def terminal(project: ProjectHere = None) -> None:
    """Open a shell in the project's own sandbox. Exits with the shell's status."""
    from tallyworks.cli.terminal import attach

    client = connect()
    raise typer.Exit(attach(client, project_here(client, project)))
