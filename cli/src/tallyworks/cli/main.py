"""The `tallyworks` command."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tallyworks.cli import output

# The modules of `commands`, by the heading that the help and the reference list them under.
FEATURES = {
    "Work": "demo run chat",
    "Steering": "steer",
    "The backlog": "tickets backlog epics stories search",
    "Projects": "projects repo sandboxes locations webhooks",
    "Agents": "policy instructions learning",
    "Models and money": "providers models spend budgets",
    "People": "team",
    "The installation": "platform backups",
}


def _load(modules: str) -> Iterator[typer.Typer]:
    return (import_module(f"tallyworks.cli.commands.{name}").app for name in modules.split())


def _offers(feature: typer.Typer, command: str) -> bool:
    named = [each.name for each in feature.registered_groups] + [
        each.name or typer.main.get_command_name(getattr(each.callback, "__name__", ""))
        for each in feature.registered_commands
    ]
    return command in named


def sections() -> dict[str, list[Any]]:
    return {
        heading: [each for one in _load(modules) for each in typer.main.get_group(one).commands.values()]
        for heading, modules in FEATURES.items()
    }


class Sectioned(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, commands in sections().items():
            with formatter.section(heading):
                formatter.write_dl([(each.name, each.get_short_help_str(200)) for each in commands])


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tallyworks {version('tallyworks')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def build(command: str = "") -> typer.Typer:
    """With only the feature that has `command`, if one has it: to load them all takes a third of a start."""
    app = typer.Typer(
        cls=Sectioned,
        callback=_options,
        help="Turns tickets, or an idea, into tested pull requests, under a spending cap that holds.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    modules = " ".join(FEATURES.values())
    # Most commands are named after their module.
    likeliest_first = " ".join(sorted(modules.split(), key=lambda name: not name.startswith(command[:4])))
    wanted = next((feature for feature in _load(likeliest_first) if _offers(feature, command)), None)
    for feature in [wanted] if wanted else _load(modules):
        app.add_typer(feature)
    return app


def main() -> None:
    try:
        build(*sys.argv[1:2])(prog_name="tallyworks")
    except output.Problem as problem:
        output.note(str(problem))
        if "--json" in sys.argv:
            output.result(True, {"error": str(problem)}, "")
        sys.exit(output.WRONG_USAGE)
