"""Merging one ticket, or all that are ready."""

from typing import Any

from tallyworks.cli.client import Client
from tallyworks.cli.output import Problem


def merge(client: Client, project_id: str, ticket: str, commit: str) -> Any:
    return client.change(project_id, "merge", "{ branch commit target }", ticket=ticket, commit=commit)


def said(merged: Any) -> str:
    return f"Merged {merged['branch']} into {merged['target']}."


def merge_ready(client: Client, project_id: str, run: Any) -> tuple[list[Any], dict[str, str]]:
    """Returns the merges, and by title why the others were refused."""
    left = [ticket for ticket in run["tickets"] if ticket["outcome"] == "READY"]
    done: list[Any] = []
    # A ticket may be listed before one that it builds on, so the refused get another round.
    while True:
        refused = {}
        for ticket in left:
            try:
                done.append(merge(client, project_id, ticket["ticketId"], ticket["commit"]))
            except Problem as problem:
                if problem.code != "CONFLICT":
                    raise
                refused[ticket["ticketId"]] = str(problem)
        if len(refused) in (0, len(left)):
            return done, {each["title"]: refused[each["ticketId"]] for each in left if refused}
        left = [ticket for ticket in left if ticket["ticketId"] in refused]
