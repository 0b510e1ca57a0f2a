"""Epics, and how far each has come."""

from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.options import ProjectHere, change_here, group, list_here
from tallyworks.cli.output import Json

FIELDS = """{
    title state story_count: storyCount done_stories: doneStories
    ticket_count: ticketCount merged_tickets: mergedTickets
}"""
HEADINGS = ["State", "Stories done", "Tickets merged", "Epic"]

app = typer.Typer()
epic = group(app, "epic", "List and rename epics.")


def _row(found: Any) -> list[str]:
    return [
        output.words(found["state"]),
        f"{found['done_stories']}/{found['story_count']}",
        f"{found['merged_tickets']}/{found['ticket_count']}",
        found["title"],
    ]


@epic.command("list")
def list_epics(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's epics, and how far each has come."""
    query = f"""query($project: ID!, $after: String) {{
        epics(projectId: $project, first: 200, after: $after) {{ nodes {FIELDS} pageInfo {{ endCursor }} }}
    }}"""
    found = list_here(project, query)
    output.listing(as_json, "epics", found, HEADINGS, map(_row, found), "No epics.")


@epic.command()
def rename(
    name: Annotated[str, typer.Argument(metavar="EPIC", help="Its title now.")],
    title: Annotated[str, typer.Argument(help="Another epic's title makes the two one.")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Give an epic a new title, in all of its stories."""
    found = change_here(project, "renameEpic", FIELDS, epic=name, title=title)
    output.result(as_json, found, output.table(HEADINGS, [_row(found)]))
