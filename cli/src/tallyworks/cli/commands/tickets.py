"""Importing and listing tickets."""

import base64
from pathlib import Path
from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import ProjectHere, group, list_here, project_here
from tallyworks.cli.output import Json, Problem

MAX_FILE_BYTES = 10 * 1024 * 1024

TitleColumn = Annotated[
    str, typer.Option(metavar="NAME", help="The column with the titles, if it is unusual.")
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The file's encoding, if it is not UTF-8.")]

app = typer.Typer()
tickets = group(app, "tickets", "Import and list tickets.")


def upload(file: Path, title_column: str, encoding: str) -> dict[str, str]:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Problem(f"Cannot read {file}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise Problem(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB. Export fewer tickets or columns.")
    encoded = base64.b64encode(content).decode()
    return {"content": encoded, "filename": file.name, "titleColumn": title_column, "encoding": encoding}


def send(client: Client, project_id: str, **source: object) -> Any:
    """`source` is a `text` or a `file`."""
    query = """mutation($project: ID!, $text: String, $file: TicketFile) {
        importTickets(projectId: $project, text: $text, file: $file) {
            created finished notes tickets { id key title description }
        }
    }"""
    return noted(client.ask(query, project=project_id, **source))


def noted(imported: Any) -> Any:
    """Says aloud what was left out."""
    if imported["finished"]:
        output.note(f"Skipped {imported['finished']} already done, closed or cancelled.")
    for note in imported["notes"]:
        output.note(note)
    return imported


@tickets.command("import")
def import_file(
    file: Path,
    project: ProjectHere = None,
    title_column: TitleColumn = "",
    encoding: Encoding = "",
    as_json: Json = False,
) -> None:
    """Import tickets from Markdown, CSV or JSON, without running them."""
    content = upload(file, title_column, encoding)
    client = connect()
    show(send(client, project_here(client, project), file=content), as_json)


def show(imported: Any, as_json: bool) -> None:
    found = imported["tickets"]
    lines = [f"{each['id'][-8:]}  {each['title']}" for each in found]
    total = f"{imported['created']} new, {len(found) - imported['created']} already there."
    output.result(as_json, {"tickets": found, "skipped": imported["finished"]}, "\n".join([*lines, total]))


@tickets.command("list")
def list_tickets(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's tickets."""
    query = """query($project: ID!, $after: String) {
        tickets(projectId: $project, first: 200, after: $after) {
            nodes { id key title state gate branch blocked { origin reason } } pageInfo { endCursor }
        }
    }"""
    found = list_here(project, query)
    rows = ([each["id"][-8:], _state(each), each["title"]] for each in found)
    output.listing(as_json, "tickets", found, ["Id", "State", "Title"], rows)


def _state(ticket: Any) -> str:
    if ticket["blocked"]:
        return "blocked"
    if ticket["state"] == "DONE":
        return "merged"
    return "ready" if ticket["gate"] == "PERSON" else output.words(ticket["state"])
