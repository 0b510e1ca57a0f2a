"""The `tallyworks` command."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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

# By the heading that the help and the reference list their commands under.
FEATURES = {
    "Work": [demo, run, chat],
    "Steering": [steer],
    "The backlog": [tickets, backlog, stories, search],
    "Projects": [projects, repo, sandboxes, locations, webhooks],
    "Agents": [policy, instructions, learning],
    "Models and money": [providers, models, spend, budgets],
    "People": [team],
    "This machine": [platform, backups],
}


def sections() -> dict[str, list[Any]]:
    return {
        heading: [each for one in features for each in typer.main.get_group(one.app).commands.values()]
        for heading, features in FEATURES.items()
    }


class Sectioned(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, commands in sections().items():
            with formatter.section(heading):
                formatter.write_dl([(each.name, each.get_short_help_str(200)) for each in commands])


app = typer.Typer(
    cls=Sectioned,
    help="Turns tickets, or an idea, into tested pull requests, under a spending cap that holds.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for features in FEATURES.values():
    for feature in features:
        app.add_typer(feature.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tallyworks {version('tallyworks')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="tallyworks")
    except output.Problem as problem:
        output.note(str(problem))
        if "--json" in sys.argv:
            output.result(True, {"error": str(problem)}, "")
        sys.exit(output.WRONG_USAGE)
