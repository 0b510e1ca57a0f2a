"""Looking at sandboxes, and into the project's own."""

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, project_here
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
    client = connect()
    found = list(client.nodes(query, project=project_here(client, project)))
    rows = (
        [
            each["kind"].lower(),
            each["name"],
            each["recorded"].lower(),
            each["observed"].lower() if each["observed"] else f"unknown: {each['unobserved_reason']}",
        ]
        for each in found
    )
    text = output.table(["Kind", "Name", "Recorded", "Observed"], rows)
    output.result(as_json, {"sandboxes": found}, text if found else "The project has no sandboxes now.")


@app.command()
def terminal(project: ProjectHere = None) -> None:
    """Open a shell in the project's own sandbox. Exits with the shell's status."""
    from tallyworks.cli.terminal import attach

    client = connect()
    raise typer.Exit(attach(client, project_here(client, project)))
