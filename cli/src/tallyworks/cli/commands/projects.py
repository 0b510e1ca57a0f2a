"""Projects and their tokens."""

from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import options, output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import Image, ProjectHere, Setup, Test, ask_here, group, project_here
from tallyworks.cli.output import Json

app = typer.Typer()
project = group(app, "project", "Create, change and list projects.")
token = group(app, "token", "Make and revoke personal tokens.")


def create_project(client: Client, name: str, repository: str, budget: str | None, made_by_run: bool) -> Any:
    query = """mutation($name: String!, $repository: String!, $budget: Money, $byRun: Boolean!) {
        createProject(name: $name, repository: $repository, budgetUsd: $budget, madeByRun: $byRun) { id name }
    }"""
    return client.ask(query, name=name, repository=repository, budget=budget, byRun=made_by_run)


def update_project(client: Client, project_id: str, **changes: object) -> Any:
    query = """mutation(
        $id: ID!, $repository: String, $setup: String, $test: String, $image: String! = "", $network: Boolean,
        $language: String, $manual: Boolean
    ) { updateProject(
        projectId: $id, repository: $repository, setup: $setup, test: $test, image: $image,
        agentNetwork: $network, language: $language, manualPromotion: $manual
    ) { name repository agent_network: agentNetwork language manual_promotion: manualPromotion
        commands { setup test } } }"""
    return client.ask(query, id=project_id, **changes)


@project.command("create")
def create(
    name: str,
    repo: Annotated[str, typer.Option(metavar="PATH_OR_URL", help="Its git repository.")] = "",
    budget: Annotated[
        str | None,
        typer.Option(parser=options.usd, metavar="USD", help="The most it may spend; 20 by default."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Create a project with a blocking budget."""
    repository = repo and options.repository(repo)
    created = create_project(connect(), name, repository, budget, made_by_run=False)
    output.result(as_json, {"id": created["id"]}, f"Created the project {created['name']}.")


@project.command("set")
def change(
    project: ProjectHere = None,
    repo: Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help="Its git repository.")] = None,
    setup: Setup = None,
    test: Test = None,
    image: Image = "",
    network: Annotated[bool | None, typer.Option(help="Let agents' commands reach the network.")] = None,
    language: Annotated[
        str | None, typer.Option(metavar="NAME", help="What agents write in. Empty means the idea's.")
    ] = None,
    promotion: Annotated[
        Literal["auto", "manual"] | None, typer.Option(help="With manual, agents only propose stories.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Change a project, and show it."""
    changes = {"repository": repo and options.repository(repo), "setup": setup, "test": test, "image": image}
    planning = {"language": language, "manual": promotion and promotion == "manual"}
    client = connect()
    changed = update_project(client, project_here(client, project), network=network, **changes, **planning)
    facts = {
        "repository": changed["repository"],
        **changed["commands"],
        "agent network": changed["agent_network"],
        "language": changed["language"],
        "promotion": "manual" if changed["manual_promotion"] else "auto",
    }
    output.result(as_json, changed, output.facts(facts))


@project.command("list")
def list_projects(as_json: Json = False) -> None:
    """List the projects."""
    found = connect().projects()
    rows = ([each["name"], each["repository"]] for each in found)
    output.listing(as_json, "projects", found, ["Name", "Repository"], rows)


@token.command("create")
def create_token(
    project: ProjectHere = None,
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    days: Annotated[int | None, typer.Option(help="Let it expire after this many days.")] = None,
    as_json: Json = False,
) -> None:
    """Make a personal token for one project. It is shown this once."""
    query = """mutation($project: ID!, $name: String!, $days: Int) {
        createToken(projectId: $project, name: $name, expiresInDays: $days) { token }
    }"""
    created = ask_here(project, query, name=name, days=days)
    output.result(as_json, created, created["token"])


@token.command("list")
def list_tokens(
    project: Annotated[str | None, typer.Option(metavar="NAME", help="All of this project's tokens.")] = None,
    as_json: Json = False,
) -> None:
    """List your tokens and sign-ins, or as a maintainer all the tokens of a project."""
    query = """query($project: ID, $after: String) {
        tokens(projectId: $project, first: 200, after: $after) {
            nodes { id kind name project_id: projectId created_at: createdAt expires_at: expiresAt }
            pageInfo { endCursor }
        }
    }"""
    client = connect()
    found = list(client.nodes(query, project=project and client.project_id(project)))
    names = {each["id"]: each["name"] for each in client.projects()}
    rows = (
        [
            each["id"],
            output.words(each["kind"]),
            each["name"],
            names.get(each["project_id"]),
            output.minute(each["created_at"]),
            output.minute(each["expires_at"]),
        ]
        for each in found
    )
    output.listing(as_json, "tokens", found, ["Id", "Kind", "Name", "Project", "Made (UTC)", "Expires"], rows)


@token.command("revoke")
def revoke_token(
    token_id: Annotated[str, typer.Argument(metavar="ID", help="From `token list` or `member list`.")],
    as_json: Json = False,
) -> None:
    """End a token, a sign-in or an invitation at once."""
    connect().ask("mutation($id: ID!) { revokeToken(id: $id) }", id=token_id)
    output.result(as_json, {"id": token_id}, "Revoked.")
