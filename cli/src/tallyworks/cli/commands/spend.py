"""What was spent."""

from typing import Annotated

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectName
from tallyworks.cli.output import Json
from tallyworks.core.money import format_usd, parse_usd

app = typer.Typer()

CALLS = """query($id: ID!, $after: String) {
    calls(projectId: $id, first: 200, after: $after) {
        nodes {
            cost_usd: costUsd input_tokens: inputTokens output_tokens: outputTokens
            cached_tokens: cachedTokens cache_write_tokens: cacheWriteTokens estimated
        }
        pageInfo { endCursor }
    }
}"""


@app.command()
def spend(
    project: ProjectName,
    calls: Annotated[bool, typer.Option("--calls", help="List each call, oldest first.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a project has spent."""
    client = connect()
    found = list(client.nodes(CALLS, id=client.project_id(project)))
    total = format_usd(sum(parse_usd(call["cost_usd"]) for call in found))
    text = f"Total: US$ {total}"
    if calls:
        header = ["US$", "Input", "Output", "Cached", "Cache written", "Estimated"]
        text = f"{output.table(header, (list(call.values()) for call in found))}\n{text}"
    output.result(as_json, {"total_usd": total} | ({"calls": found} if calls else {}), text)
