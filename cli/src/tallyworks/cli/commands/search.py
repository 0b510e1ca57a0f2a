"""Searching what a project has written down."""

import textwrap
from enum import StrEnum
from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, project_here
from tallyworks.cli.output import Json

app = typer.Typer()

EXCERPT_CHARACTERS = 300
_SEARCH = """query($project: ID!, $text: String!, $limit: Int!, $mode: SearchMode) {
    search(projectId: $project, text: $text, limit: $limit, mode: $mode) {
        id degraded results { id kind source position heading text helpful unhelpful }
    }
}"""


class Mode(StrEnum):
    BOTH = "both"
    WORDS = "words"
    MEANING = "meaning"


def _shown(result: Any) -> str:
    place = result["source"] if result["kind"] == "RECORD" else f"{result['source']}:{result['position']}"
    excerpt = textwrap.fill(" ".join(result["text"].split())[:EXCERPT_CHARACTERS], 100)
    where = f"chat {place}" if result["kind"] == "CONVERSATION" else place
    return f"{where}  {result['heading']}  [{result['id']}]\n{textwrap.indent(excerpt, '    ')}"


@app.command()
def search(
    text: Annotated[str, typer.Argument(help="A question, or some words.")],
    count: Annotated[int, typer.Option(help="How many results.")] = 5,
    by: Annotated[Mode, typer.Option(help="`words` calls no model.")] = Mode.BOTH,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Search the project's docs, decision records, rules and chats."""
    client = connect()
    found = client.ask(_SEARCH, project=project_here(client, project), text=text, limit=count, mode=by.name)
    for sentence in found["degraded"]:
        output.note(sentence)
    output.result(as_json, found, "\n\n".join(map(_shown, found["results"])) or "Nothing was found.")


@app.command()
def rate(
    result: Annotated[str, typer.Argument(metavar="ID", help="From `search`.")],
    helpful: Annotated[bool, typer.Option("--helpful/--unhelpful")] = True,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Say whether a search's result helped."""
    client = connect()
    client.change(project_here(client, project), "rateResult", "", id=result, helpful=helpful)
    output.result(as_json, {"id": result, "helpful": helpful}, "Noted.")
