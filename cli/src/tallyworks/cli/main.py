"""The `tallyworks` command."""

import sys

import typer

from tallyworks.cli import output
from tallyworks.cli.commands import (
    backlog,
    backups,
    budgets,
    chat,
    demo,
    instructions,
    learning,
    locations,
    models,
    platform,
    policy,
    project_sandbox,
    projects,
    providers,
    repo,
    run,
    sandboxes,
    search,
    spend,
    steer,
    stories,
    team,
    tickets,
    webhooks,
)

FEATURES = [
    run,
    chat,
    demo,
    steer,
    tickets,
    backlog,
    stories,
    search,
    instructions,
    learning,
    policy,
    platform,
    backups,
    projects,
    repo,
    providers,
    models,
    spend,
    budgets,
    team,
    webhooks,
    sandboxes,
    project_sandbox,
    locations,
]

app = typer.Typer(
    help="Turns tickets into tested branches, under a spending cap that holds.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for feature in FEATURES:
    app.add_typer(feature.app)


def main() -> None:
    try:
        app(prog_name="tallyworks")
    except output.Problem as problem:
        output.note(str(problem))
        if "--json" in sys.argv:
            output.result(True, {"error": str(problem)}, "")
        sys.exit(output.WRONG_USAGE)
