"""A project's repository: creating, adopting and cloning it, and importing its issues."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import actors, following, options, output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.commands import browse, run, tickets
from tallyworks.cli.commands.models import prepare_model
from tallyworks.cli.commands.projects import create_project, update_project
from tallyworks.cli.commands.providers import save_git_token
from tallyworks.cli.options import (
    NewProject,
    ProjectHere,
    RunModel,
    ask_here,
    enum,
    group,
    project_here,
)
from tallyworks.cli.output import Json, Problem

Branching = Literal["trunk", "staged"]
Host = Literal["github", "gitlab", "plain"]
Policy = Annotated[Branching | None, typer.Option(help="One trunk, or dev and qa before it.")]
Plan = Annotated[str, typer.Argument(help="Its id, from `repo adopt`.")]
HostOption = Annotated[Host | None, typer.Option(help="What a self-hosted URL runs.")]

_STEPS = "steps { kind state description error files { path text } }"
_REPOSITORY = f"""{{
    location host provenance state branching plan_id: planId clone_url: cloneUrl notes {_STEPS}
}}"""

app = typer.Typer()
repo = group(app, "repo", "Create, adopt, clone and read a project's repository.")
repo.add_typer(browse.commands)


def _bare(location: str) -> str:
    """A host serves a repository with these endings and without."""
    return location.rstrip("/").removesuffix(".git") if "://" in location else location


def _issue_number(text: str) -> int:
    if not (found := re.fullmatch(r"#?([0-9]{1,9})", text)):
        raise Problem(f"{text!r} is no issue's number, such as 12 or '#12'.")
    return int(found[1])


def _step(step: Any) -> list[str]:
    error = [textwrap.indent(step["error"], " " * 16)] if step["error"] else []
    return [f"  {output.words(step['state']):<14}{step['description']}", *error]


def _what_next(found: Any, project: str | None) -> list[str]:
    named = f" --project {shlex.quote(project)}" if project else ""
    if found["state"] == "PLANNED":
        return [
            "Nothing has been changed. `repo show --files` prints what the files would hold.",
            f"To run all of it:     tallyworks repo approve {found['plan_id']}{named}",
            f"To take it as it is:  tallyworks repo decline {found['plan_id']}{named}",
        ]
    if found["state"] == "READY":
        return [f"To clone it:  tallyworks repo clone{named}"] if found["clone_url"] else []
    unprotected = any((step["kind"], step["state"]) == ("PROTECTION", "FAILED") for step in found["steps"])
    passing = [f"To go on without that protection:  tallyworks repo resume --acknowledge{named}"]
    return [f"To try again:  tallyworks repo resume{named}", *passing * unprotected]


def _show(found: Any, project: str | None, as_json: bool, *, files: bool = False) -> None:
    facts = ", ".join(output.words(found[name]) for name in ("provenance", "host", "branching", "state"))
    lines = [f"{found['clone_url'] or found['location']} ({facts})"]
    for step in found["steps"]:
        lines += _step(step)
        for file in step["files"] if files else ():
            lines += [f"    {file['path']}:", textwrap.indent(file["text"], " " * 6)]
    if found["state"] == "PLANNED" and not found["steps"]:
        lines.append("  It lacks nothing that a plan could add.")
    output.result(as_json, found, "\n".join([*lines, *found["notes"], *_what_next(found, project)]))


def _finish(found: Any, project: str | None, as_json: bool) -> None:
    _show(found, project, as_json)
    if found["state"] == "UNFINISHED":
        raise typer.Exit(output.FELL_SHORT)


def _project(client: Client, name: str | None, location: str = "") -> str:
    if name and not client.find_project(name=name):
        create_project(client, name, location, None, made_by_run=False)
        output.note(f"Created the project {name}.")
    return project_here(client, name)


def _load(client: Client, project_id: str) -> Any:
    query = f"query($project: ID!) {{ repository(projectId: $project) {_REPOSITORY} }}"
    if found := client.ask(query, project=project_id):
        return found
    raise Problem("The project has no repository yet. `tallyworks repo create` makes one.")


@repo.command()
def create(
    url: Annotated[
        str, typer.Argument(help="Where it will be on GitHub or GitLab. Without, it is kept here.")
    ] = "",
    project: NewProject = None,
    branching: Policy = None,
    host: HostOption = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it on its host.")] = False,
    as_json: Json = False,
) -> None:
    """Make a repository, with a pull request template, a branching policy and protected branches."""
    client = connect()
    save_git_token(client, url)
    query = f"""mutation(
        $project: ID!, $url: String!, $policy: Branching, $host: HostKind, $public: Boolean!
    ) {{
        createRepository(projectId: $project, url: $url, branching: $policy, host: $host, public: $public)
        {_REPOSITORY}
    }}"""
    chosen = {"url": url, "policy": enum(branching), "host": enum(host), "public": public}
    _finish(client.ask(query, project=_project(client, project), **chosen), project, as_json)


@repo.command()
def adopt(
    location: Annotated[
        str, typer.Argument(metavar="[PATH_OR_URL]", help="The default is the project's.")
    ] = "",
    project: NewProject = None,
    branching: Policy = None,
    host: HostOption = None,
    as_json: Json = False,
) -> None:
    """Show a plan of what a repository lacks. It changes nothing there."""
    client = connect()
    location = location and options.repository(location)
    if project:
        found = client.find_project(name=project)
        location = location or (found and found["repository"]) or options.repository(".")
    else:
        location = location or options.repository(".")
        found = client.find_project(repository=location)
        if not found:
            raise Problem(f"No project works on {location}. Name one, which may be new, with --project NAME.")
    if found and _bare(found["repository"] or location) != _bare(location):
        raise Problem(
            f"The project {found['name']!r} works on {found['repository']}. Name another project, "
            f"or move it: tallyworks project set --project {shlex.quote(found['name'])} --repo ADDRESS"
        )
    save_git_token(client, location)
    project_id = found["id"] if found else _project(client, project, location)
    if found and not found["repository"]:
        update_project(client, project_id, repository=location)
    query = f"""mutation($project: ID!, $policy: Branching, $host: HostKind) {{
        adoptRepository(projectId: $project, branching: $policy, host: $host) {_REPOSITORY}
    }}"""
    planned = client.ask(query, project=project_id, policy=enum(branching), host=enum(host))
    _show(planned, found["name"] if found else project, as_json)


def _decide(plan: str, project: str | None, as_json: bool, *, approve: bool) -> None:
    query = f"""mutation($project: ID!, $plan: ID!, $approve: Boolean!) {{
        decideAdoption(projectId: $project, planId: $plan, approve: $approve) {_REPOSITORY}
    }}"""
    _finish(ask_here(project, query, plan=plan, approve=approve), project, as_json)


@repo.command()
def approve(plan: Plan, project: ProjectHere = None, as_json: Json = False) -> None:
    """Run the whole of a plan that `repo adopt` showed."""
    _decide(plan, project, as_json, approve=True)


@repo.command()
def decline(plan: Plan, project: ProjectHere = None, as_json: Json = False) -> None:
    """Run none of a plan, and take the repository as it is."""
    _decide(plan, project, as_json, approve=False)


@repo.command()
def resume(
    project: ProjectHere = None,
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="Go on without the protection that failed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Go on with steps that stopped short."""
    query = f"""mutation($project: ID!, $acknowledge: Boolean!) {{
        resumeRepository(projectId: $project, acknowledge: $acknowledge) {_REPOSITORY}
    }}"""
    _finish(ask_here(project, query, acknowledge=acknowledge), project, as_json)


@repo.command()
def promote(
    into: Annotated[str, typer.Argument(metavar="qa|main")],
    commit: Annotated[str, typer.Option(help="Only if this is still the latest of the branch below.")] = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """In a kept, staged repository, move qa up to dev, or main up to qa."""
    query = """mutation($project: ID!, $into: String!, $commit: String!) {
        promoteBranch(projectId: $project, into: $into, commit: $commit) { name commit }
    }"""
    moved = ask_here(project, query, into=into, commit=commit)
    output.result(as_json, moved, f"{moved['name']} is at {moved['commit'][:12]}.")


@repo.command()
def show(
    project: ProjectHere = None,
    files: Annotated[bool, typer.Option("--files", help="Also print the files that its steps add.")] = False,
    as_json: Json = False,
) -> None:
    """Show the repository, and its plan or its steps."""
    client = connect()
    _show(_load(client, project_here(client, project)), project, as_json, files=files)


@repo.command()
def history(project: ProjectHere = None, as_json: Json = False) -> None:
    """Show who decided what, and how each step went."""
    query = f"""query($project: ID!, $after: String) {{
        repositoryHistory(projectId: $project, after: $after) {{
            nodes {{ at kind actor location plan_id: planId {_STEPS} }} pageInfo {{ endCursor }}
        }}
    }}"""
    client = connect()
    project_id = project_here(client, project)
    found, lines = list(client.nodes(query, project=project_id)), []
    name = actors.namer(client, project_id)
    for event in found:
        lines.append(f"{output.minute(event['at'])}  {name(event['actor'])}  {output.words(event['kind'])}")
        lines += [line for step in event["steps"] for line in _step(step)]
    output.result(as_json, {"events": found}, "\n".join(lines) or "Nothing has been decided yet.")


@repo.command()
def clone(
    folder: Annotated[Path | None, typer.Argument(help="The default is what git chooses.")] = None,
    project: ProjectHere = None,
) -> None:
    """Clone a kept repository. The clone holds no token: `git pull` there asks this command for one."""
    client = connect()
    project_id = project_here(client, project)
    found = _load(client, project_id)
    if not found["clone_url"]:
        raise Problem(f"The platform does not keep that repository. Clone {found['location']} with git.")
    home = os.environ.get("TALLYWORKS_HOME")
    at_home = ["env", f"TALLYWORKS_HOME={Path(home).expanduser().resolve()}"] if home else []
    helper = shlex.join([*at_home, sys.executable, "-P", "-m", "tallyworks.cli", "repo", "credential"])
    # The empty one keeps the machine's own helpers from storing the token.
    settings = [f"--config=credential.{client.url}.helper={each}" for each in ("", f"!{helper}")]
    settings.append(f"--config={options.PROJECT_SETTING}={project_id}")
    url = f"{client.url}/git/{found['clone_url'].rpartition('/git/')[2]}"
    if subprocess.call(["git", "clone", *settings, "--", url, *([folder] if folder else [])]):
        raise typer.Exit(output.FELL_SHORT)


@repo.command(hidden=True)
def credential(operation: str) -> None:
    """A credential helper for git, which answers only for the installation in use."""
    asked = dict(line.rstrip("\n").partition("=")[::2] for line in sys.stdin)
    if operation == "get" and (client := connect()).url == f"{asked.get('protocol')}://{asked.get('host')}":
        print(f"username=token\npassword={client.token}")


@repo.command()
def issues(
    numbers: Annotated[list[str] | None, typer.Argument(help="The default is every open one.")] = None,
    project: ProjectHere = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", help="Only those with it. Repeatable.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(parser=options.usd, metavar="USD", help="Also run them, for at most this.")
    ] = None,
    model: RunModel = None,
    as_json: Json = False,
) -> None:
    """Import issues from GitHub or GitLab as tickets."""
    wanted = [_issue_number(each) for each in numbers or ()]
    client = connect()
    project_id = project_here(client, project)
    save_git_token(client, _load(client, project_id)["location"])
    query = """mutation($project: ID!, $numbers: [Int!], $labels: [String!]) {
        importIssues(projectId: $project, numbers: $numbers, labels: $labels) {
            created finished notes tickets { id key title description }
        }
    }"""
    imported = tickets.noted(client.ask(query, project=project_id, numbers=wanted, labels=labels))
    if budget is None or not imported["tickets"]:
        tickets.show(imported, as_json)
        return
    chosen = prepare_model(client, model, project_id)
    follower = run.start(client, project_id, imported["tickets"], budget, chosen, each=None, first=not model)
    following.finish(following.follow_own(follower), as_json)
