"""What agents are told, and which tools they are offered."""

from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import ProjectHere, ask_here, group, project_here
from tallyworks.cli.output import Json, Problem

app = typer.Typer()
instructions = group(app, "instructions", "See and change what agents are told.")

Name = Annotated[str, typer.Argument(help="An agent or, with --prompt, a prompt.")]
Prompt = Annotated[bool, typer.Option("--prompt", help="The workspace's version of a packaged prompt.")]


def _versions(client: Client, project_id: str, name: str, prompt: bool) -> Any:
    query = """query($project: ID!, $name: String!, $prompt: Boolean!, $after: String) {
        instructionVersions(projectId: $project, name: $name, isPrompt: $prompt, after: $after) {
            nodes { hash at text } pageInfo { endCursor }
        }
    }"""
    return list(client.nodes(query, project=project_id, name=name, prompt=prompt))


def _propose(client: Client, project_id: str, name: str, prompt: bool, text: str, as_json: bool) -> None:
    session_id = client.change(project_id, "proposeInstructions", "", name=name, isPrompt=prompt, text=text)
    said = "Proposed. `tallyworks inbox` shows the diff, and a maintainer approves it."
    output.result(as_json, {"session_id": session_id}, said)


@instructions.command("list")
def list_all(project: ProjectHere = None, as_json: Json = False) -> None:
    """List the agents and the prompts, and say which have been changed."""
    query = "query($project: ID!) { instructions(projectId: $project) { name is_prompt: isPrompt hash at } }"
    found = ask_here(project, query)
    rows = (
        ["prompt" if each["is_prompt"] else "agent", each["name"], output.minute(each["at"])]
        for each in found
    )
    output.listing(as_json, "instructions", found, ["Kind", "Name", "Changed (UTC)"], rows)


@instructions.command()
def show(name: Name, prompt: Prompt = False, project: ProjectHere = None, as_json: Json = False) -> None:
    """Print the text in effect. With --json, every version."""
    client = connect()
    found = _versions(client, project_here(client, project), name, prompt)
    if not found[0]["text"]:
        output.note(f"The project adds nothing to the prompt of {name}.")
    output.result(as_json, {"versions": found}, found[0]["text"])


@instructions.command("set")
def change(
    name: Name,
    file: Annotated[
        typer.FileText, typer.Argument(encoding="utf-8-sig", help="The whole text, or - for stdin.")
    ],
    prompt: Prompt = False,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Propose a new text. An empty one goes back to what the product comes with."""
    try:
        text = file.read()
    except UnicodeDecodeError:
        raise Problem(f"{file.name} is not UTF-8. Save it as that.") from None
    client = connect()
    _propose(client, project_here(client, project), name, prompt, text, as_json)


@instructions.command()
def undo(name: Name, prompt: Prompt = False, project: ProjectHere = None, as_json: Json = False) -> None:
    """Propose the version before the one in effect."""
    client = connect()
    project_id = project_here(client, project)
    _, *earlier = _versions(client, project_id, name, prompt)
    if not earlier:
        raise Problem("It has never been changed.")
    _propose(client, project_id, name, prompt, earlier[0]["text"], as_json)


@app.command()
def router(
    model: Annotated[str | None, typer.Argument(metavar="[PROVIDER/NAME|off]")] = None, as_json: Json = False
) -> None:
    """Say whether the tool router is on, or set its model."""
    if model is None:
        on = connect().ask("{ toolRouter }")
    else:
        on = connect().ask(
            "mutation($m: String!) { setToolRouter(model: $m) }", m="" if model == "off" else model
        )
    output.result(as_json, {"on": on}, f"The tool router is {'on' if on else 'off'}.")
