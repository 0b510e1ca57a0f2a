"""Searching what a project has written down."""

import textwrap
from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import output
from tallyworks.cli.options import ProjectHere, ask_here, change_here, enum
from tallyworks.cli.output import Json

app = typer.Typer()

EXCERPT_CHARACTERS = 300
_SEARCH = """query($project: ID!, $text: String!, $limit: Int!, $mode: SearchMode) {
    search(projectId: $project, text: $text, limit: $limit, mode: $mode) {
        id degraded results { id kind source position heading text helpful unhelpful }
    }
}"""
Mode = Literal["both", "words", "meaning"]


def _shown(result: Any) -> str:
    place = result["source"] if result["kind"] == "RECORD" else f"{result['source']}:{result['position']}"
    excerpt = textwrap.fill(" ".join(result["text"].split())[:EXCERPT_CHARACTERS], 100)
    where = f"chat {place}" if result["kind"] == "CHAT" else place
    return f"{where}  {result['heading']}  [{result['id']}]\n{textwrap.indent(excerpt, '    ')}"


@app.command()
def search(
    text: Annotated[str, typer.Argument(help="A question, or some words.")],
    count: Annotated[int, typer.Option(help="How many results.")] = 5,
    by: Annotated[Mode, typer.Option(help="`words` calls no model.")] = "both",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Search the project's docs, decision records, rules and chats."""
    found = ask_here(project, _SEARCH, text=text, limit=count, mode=enum(by))
    for sentence in found["degraded"]:
        output.note(sentence)
    output.result(as_json, found, "\n\n".join(map(_shown, found["results"])) or "Nothing was found.")


@app.command()
def rate(
    result: Annotated[str, typer.Argument(metavar="ID", help="From `search`.")],
    helpful: Annotated[bool, typer.Option("--helpful/--unhelpful", help="Whether it helped.")] = True,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Say whether a search's result helped."""
    change_here(project, "rateResult", id=result, helpful=helpful)
    output.result(as_json, {"id": result, "helpful": helpful}, "Noted.")
