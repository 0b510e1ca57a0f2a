"""Where a project lives, and the runner."""

import hashlib
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tallyworks.cli import options, output, remote
from tallyworks.cli.client import Client, connect
from tallyworks.cli.commands.projects import update_project
from tallyworks.cli.local import Home
from tallyworks.cli.options import ProjectHere, group, project_here
from tallyworks.cli.output import Json, Problem

app = typer.Typer()
location = group(app, "location", "See and change where a project lives.")

_LOCATION = """query($project: ID!) { location(projectId: $project) { kind runner {
    connected machine path notice mirror last_round: lastRound { state files reason ended_at: endedAt }
} } }"""
_SET_MIRROR = (
    "mutation($project: ID!, $path: String!) { setMirrorFolder(projectId: $project, path: $path) { path } }"
)
_FOLDER = "{ path exists is_repository: isRepository cut folders { path is_repository: isRepository } }"


def runner_of(client: Client, project_id: str) -> Any:
    """None unless the project lives on one."""
    return (client.ask(_LOCATION, project=project_id) or {}).get("runner")


def _show(client: Client, project_id: str, as_json: bool) -> None:
    found = client.ask(_LOCATION, project=project_id) or {"kind": None, "runner": None}
    facts = {"location": (found["kind"] or "").lower()}
    if runner := found["runner"]:
        last = runner["last_round"]
        rounds = {"NEVER": "never", "SYNCED": f"{last['files']} files changed", "FAILED": last["reason"]}
        facts |= {
            "machine": runner["machine"],
            "connected": runner["connected"],
            "folder": runner["path"],
            "mirror": runner["mirror"] and f"{runner['mirror']} (last copy: {rounds[last['state']]})",
        }
    output.result(as_json, found, output.facts(facts))


@location.command()
def show(project: ProjectHere = None, as_json: Json = False) -> None:
    """Show where the project lives, and whether its runner is connected."""
    client = connect()
    _show(client, project_here(client, project), as_json)


@location.command("set")
def move(
    place: Annotated[str, typer.Argument(metavar="runner|FOLDER")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Move the project to a runner, or to a folder on the platform's machine, which need not exist yet."""
    client = connect()
    project_id = project_here(client, project)
    if place != "runner" and not client.remote:
        place = str(Path(place).expanduser().resolve())
    update_project(client, project_id, repository=place)
    _show(client, project_id, as_json)


@location.command()
def folders(
    path: Annotated[str, typer.Argument(help="The default is the top of what may be listed.")] = "",
    project: Annotated[str | None, typer.Option(metavar="NAME", help="List its runner's folders.")] = None,
    as_json: Json = False,
) -> None:
    """List folders in which a project could live."""
    client = connect()
    if project:
        query = "query($project: ID!, $path: String!) { runnerFolder(projectId: $project, path: $path)"
        query += f" {_FOLDER} }}"
        found = client.ask(query, project=client.project_id(project), path=path)
    else:
        found = client.ask(f"query($path: String!) {{ mountedFolder(path: $path) {_FOLDER} }}", path=path)
    lines = [each["path"] + "  (repository)" * each["is_repository"] for each in (found, *found["folders"])]
    lines += ["There are more."] * found["cut"]
    output.result(as_json, found, "\n".join(lines) if found["exists"] else f"{found['path']} does not exist.")


@location.command()
def pick(
    path: Annotated[str, typer.Argument(help="From `location folders --project NAME`.")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Pick the project's repository among the folders that your runner shows."""
    client = connect()
    project_id = project_here(client, project)
    query = "mutation($id: ID!, $path: String!) { chooseRunnerFolder(projectId: $id, path: $path) { path } }"
    client.ask(query, id=project_id, path=str(Path(path).expanduser().absolute()))
    _show(client, project_id, as_json)


@location.command()
def mirror(
    path: Annotated[str, typer.Argument(help='On the runner\'s machine. "" for none.')],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Name the folder to which the runner copies each commit's files."""
    client = connect()
    project_id = project_here(client, project)
    client.ask(_SET_MIRROR, project=project_id, path=path)
    _show(client, project_id, as_json)


@location.command()
def release(project: ProjectHere = None, as_json: Json = False) -> None:
    """Forget the project's machine, so that another runner can take it."""
    client = connect()
    project_id = project_here(client, project)
    client.ask("mutation($id: ID!) { releaseRunner(projectId: $id) }", id=project_id)
    _show(client, project_id, as_json)


@app.command()
def runner(
    project: ProjectHere = None,
    path: Annotated[Path | None, typer.Option(help="The repository. The default is this folder's.")] = None,
    browse: Annotated[Path | None, typer.Option(help="Pick the repository later, below this folder.")] = None,
    mirror: Annotated[Path | None, typer.Option(help="Copy each commit's files to this folder.")] = None,
    machine: Annotated[str, typer.Option(help="This machine's name. The default is its host name.")] = "",
) -> None:
    """Keep a project's repository and sandboxes on this machine, until interrupted."""
    # Imported late, since other commands need none of what these bring in.
    from tallyworks.cli import device_key
    from tallyworks.cli.local import jobs

    if path and browse:
        raise Problem("Give --path or --browse, not both.")
    if browse and not browse.expanduser().is_dir():
        raise Problem(f"There is no folder {browse} to browse.")
    home = Home.default()
    if not remote.current() and not home.secrets_file.exists():
        # Otherwise a whole platform would be started here, with no project to serve.
        raise Problem("Sign in to the installation that has the project first: tallyworks login URL")
    client, machine = connect(), machine or socket.gethostname()
    project_id = project_here(client, project)
    known = _on_runner(client, project_id)
    repository = "" if browse else options.repository(str(path or "."))
    if not path and repository and known["machine"] == machine and known["path"] not in (None, repository):
        raise Problem(
            f"The project lives in {known['path']}. Start the runner there, or move it with --path."
        )
    target = mirror and str(mirror.expanduser().resolve())

    home.create()
    who = client.ask("{ me { id workspace { id } } }")
    folder = home.path / "runner"
    folder.mkdir(mode=0o700, exist_ok=True)
    key_file = folder / f"key-{hashlib.sha256(repr((who, machine)).encode()).hexdigest()[:16]}.json"
    way_in = (
        {"key_file": key_file} if device_key.ensure(client, key_file, machine) else {"token": client.token}
    )
    settings = way_in | {
        "url": client.url.rstrip("/"),
        "project_id": project_id,
        "machine": machine,
        "home": home.path,
        "folder": folder / hashlib.sha256(project_id.encode()).hexdigest()[:16],
        "path": repository,
        "browse": browse and browse.expanduser().resolve(),
        "mirror": target,
    }
    variables = {f"TALLYWORKS_RUNNER_{name.upper()}": str(value or "") for name, value in settings.items()}
    variables = os.environ | variables | jobs.sandbox_programs()[0] | {"TALLYWORKS_HOME": str(home.path)}
    command = [sys.executable, "-P", "-m", "tallyworks.broker.runner"]
    if target and target != known["mirror"]:
        # The project must not be given a folder that the runner then refuses.
        if subprocess.run([*command, "check"], env=variables).returncode:
            raise typer.Exit(output.WRONG_USAGE)
        client.ask(_SET_MIRROR, project=project_id, path=target)
    os.execve(sys.executable, command, variables)


def _on_runner(client: Client, project_id: str) -> Any:
    """A project that has no repository yet is moved there. Any other is left where it is."""
    if not client.ask(_LOCATION, project=project_id):
        update_project(client, project_id, repository="runner")
    if known := runner_of(client, project_id):
        return known
    raise Problem("The project lives elsewhere. A maintainer can move it: tallyworks location set runner")
