"""What several commands share: their options, and the project and repository that these name."""

import subprocess
from pathlib import Path
from typing import Annotated, Any

import typer

from tallyworks.cli.client import Client, connect
from tallyworks.cli.output import Problem
from tallyworks.core.money import format_usd, parse_usd

# In the git settings of a clone that `repo clone` made: its project's id.
PROJECT_SETTING = "tallyworks.project"

ProjectHere = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="The default is this folder's.")
]
ProjectOrWorkspace = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="The default is the workspace.")
]
NewProject = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="Made if it does not exist.")
]
RunModel = Annotated[str | None, typer.Option("--model", metavar="PROVIDER/NAME", help="For every agent.")]
Ticket = Annotated[str, typer.Argument(help="Its id, key, branch or title.")]
Area = Annotated[str | None, typer.Option(metavar="dev|qa|infra", help="One area of the project.")]
RunId = Annotated[str | None, typer.Option("--run", metavar="ID", help="The default is the latest.")]
Setup = Annotated[str | None, typer.Option(metavar="CMD", help="Installs dependencies. Detected by default.")]
Test = Annotated[str | None, typer.Option(metavar="CMD", help="Runs the tests. Detected by default.")]
Image = Annotated[str, typer.Option("--image", metavar="IMAGE", help="For sandboxes that use an image.")]


def group(app: typer.Typer, name: str, summary: str) -> typer.Typer:
    """Adds a command that has commands of its own."""
    commands = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(commands, name=name)
    return commands


def enum(choice: str | None) -> str | None:
    """A choice as the API spells it."""
    return choice and choice.upper().replace("-", "_")


def usd(text: str) -> str:
    """A parser for amounts, so that a slip is reported before anything starts."""
    try:
        return format_usd(parse_usd(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """For looking at the user's own checkout. It takes no lock there and changes nothing."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise Problem("git is not installed. Install it with your package manager.") from None


def repository(location: str) -> str:
    """A URL as it is, or the root of the repository that holds a path."""
    if "://" in location or location.startswith("git@"):
        return location
    folder = Path(location).expanduser().resolve()
    if not folder.is_dir():
        raise Problem(f"There is no folder {folder}. Give the path of a git repository.")
    for question in ("--show-toplevel", "--absolute-git-dir"):
        answer = git(folder, "rev-parse", question)
        if answer.returncode == 0:
            return answer.stdout.removesuffix("\n")
    if "not a git repository" not in answer.stderr:
        raise Problem(f"git cannot read {folder}: {answer.stderr.strip()}")
    raise Problem(f"{folder} is not a git repository. Run `git init` and commit there, or name another.")


def project_here(client: Client, name: str | None) -> str:
    """The id of the named project, or else of this folder's, or else of the only one."""
    if name:
        return client.project_id(name)
    root = git(Path.cwd(), "rev-parse", "--show-toplevel").stdout.removesuffix("\n")
    if project := client.find_project(repository=root or "-"):
        return str(project["id"])
    if cloned := git(Path.cwd(), "config", "--get", PROJECT_SETTING).stdout.strip():
        return cloned
    some = client.ask("{ projects(first: 2) { nodes { id } } }")["nodes"]
    if len(some) != 1:
        raise Problem("Say which project, with --project NAME. `tallyworks project list` shows the names.")
    return str(some[0]["id"])


def ask_here(project: str | None, query: str, /, **variables: object) -> Any:
    """For a command that makes one request. The query takes `$project`."""
    client = connect()
    return client.ask(query, project=project_here(client, project), **variables)


def list_here(project: str | None, query: str, /, **variables: object) -> list[Any]:
    client = connect()
    return list(client.nodes(query, project=project_here(client, project), **variables))


def change_here(project: str | None, name: str, selection: str = "", /, **arguments: object) -> Any:
    client = connect()
    return client.change(project_here(client, project), name, selection, **arguments)
