"""`run`, and looking at runs."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from tallyworks.cli import actors, following, options, output, reports
from tallyworks.cli.client import Client, connect
from tallyworks.cli.commands import tickets
from tallyworks.cli.commands.locations import runner_of
from tallyworks.cli.commands.models import prepare_model
from tallyworks.cli.commands.projects import create_project, update_project
from tallyworks.cli.commands.providers import save_git_token
from tallyworks.cli.commands.tickets import Encoding, TitleColumn
from tallyworks.cli.following import Follower
from tallyworks.cli.options import (
    Image,
    NewProject,
    ProjectHere,
    RunId,
    RunModel,
    Setup,
    Test,
    list_here,
    project_here,
)
from tallyworks.cli.output import Json, Problem

app = typer.Typer()

_START = """mutation(
    $project: ID!, $tickets: [ID!]!, $budget: Money!, $each: Money, $model: String!, $first: Boolean!
) {
    startRun(
        projectId: $project, ticketIds: $tickets, budgetUsd: $budget, ticketBudgetUsd: $each,
        model: $model, bindingsFirst: $first
    ) { id }
}"""


@app.command()
def run(
    budget: Annotated[
        str, typer.Option(parser=options.usd, metavar="USD", help="The most that it may spend.")
    ],
    text: Annotated[str | None, typer.Argument(help="One ticket, in a sentence or more.")] = None,
    file: Annotated[
        Path | None, typer.Option("--tickets", metavar="FILE", help="Markdown, CSV or JSON.")
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="PATH_OR_URL", help="The default is this folder's.")
    ] = None,
    project: NewProject = None,
    model: RunModel = None,
    setup: Setup = None,
    test: Test = None,
    image: Image = "",
    ticket_budget: Annotated[
        str | None, typer.Option(parser=options.usd, metavar="USD", help="The most for one ticket.")
    ] = None,
    title_column: TitleColumn = "",
    encoding: Encoding = "",
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once it has started.")] = False,
    as_json: Json = False,
) -> None:
    """Turn tickets into gated branches. Starts the platform if it is not up."""
    if (file is None) == (not (text or "").strip()):
        raise Problem(
            'Give one ticket as text, as in tallyworks run "Fix the totals", or many with --tickets FILE.'
        )
    source = {"file": tickets.upload(file, title_column, encoding)} if file else {"text": text}
    repository = options.repository(repo or ".") if repo or not project else None

    client = connect()
    if client.remote and not project and (repository or "").startswith("/"):
        raise Problem(f"You are signed in to {client.url}. Give --project, or --repo with a URL.")
    found = client.find_project(name=project) if project else client.find_project(repository=repository or "")
    if client.remote and not (repository or (found and found["repository"])):
        raise Problem(
            f"You have no project named {project!r} with a repository at {client.url}. "
            "Check `tallyworks project list`, or give --repo with a URL."
        )
    repository = repository or (found and found["repository"]) or options.repository(".")
    if found and found["repository"] not in (None, repository):
        raise Problem(
            f"The project {found['name']!r} works on {found['repository']}. Name another with --project."
        )
    if not client.remote:
        _look_at_checkout(repository)
    save_git_token(client, repository)
    chosen = prepare_model(client, model, found and found["id"])
    project_id = (found or _new_project(client, project, repository))["id"]
    # Only when there is something to change, because that needs a maintainer.
    if (setup, test, image) != (None, None, "") or (found and not found["repository"]):
        unset = None if found and found["repository"] else repository
        update_project(client, project_id, repository=unset, setup=setup, test=test, image=image)

    if repository == "runner" and not runner_of(client, project_id)["connected"]:
        output.note("The project's runner is not connected. The run waits for `tallyworks runner`.")

    imported = tickets.send(client, project_id, **source)["tickets"]
    if not imported:
        output.result(as_json, {"spent_usd": "0.00", "tickets": []}, "Every ticket in the file is finished.")
        return
    follower = start(client, project_id, imported, budget, chosen, each=ticket_budget, first=not model)
    if detach:
        output.result(as_json, {"id": follower.run_id}, "Started. `tallyworks follow` shows its progress.")
        return
    following.finish(following.follow_own(follower), as_json)


def start(
    client: Client, project_id: str, imported: list[Any], budget: str, model: str, **more: object
) -> Follower:
    after = following.cursor(client, project_id)
    ids = [ticket["id"] for ticket in imported]
    started = client.ask(_START, project=project_id, tickets=ids, budget=budget, model=model, **more)
    count = f"{len(ids)} tickets" if len(ids) > 1 else "1 ticket"
    output.note(f"{count}, at most ${budget}, with the model {model}. Checking the base first.")
    return Follower(client, project_id, started["id"], after, name_tickets=len(ids) > 1)


def _look_at_checkout(repository: str) -> None:
    folder = Path(repository)
    if not folder.is_absolute() or not folder.is_dir():
        return
    if options.git(folder, "rev-parse", "--quiet", "--verify", "HEAD").returncode:
        raise Problem(f"{folder} has no commit yet. Commit something there, then run again.")
    if options.git(folder, "status", "--porcelain", "--untracked-files=no").stdout:
        output.note("The checkout has uncommitted changes. Work starts from its last commit, without them.")


def free_name(client: Client, repository: str) -> str:
    stem = name = repository.rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2][-90:]
    copy = 1
    while client.find_project(name=name):
        copy += 1
        name = f"{stem}-{copy}"
    return name


def _new_project(client: Client, name: str | None, repository: str) -> Any:
    created = create_project(client, name or free_name(client, repository), repository, "0", made_by_run=True)
    output.note(f"Created the project {created['name']}.")
    return created


@app.command()
def follow(
    project: ProjectHere = None,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="The default is the latest that is working.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a run's progress until it rests, then its report. Ctrl-C leaves it running."""
    client = connect()
    project_id = project_here(client, project)
    after = following.cursor(client, project_id)
    run_id = run_id or next(reversed(reports.working(client, project_id)), None)
    found = reports.load(client, project_id, run_id)
    if not found["resting"]:
        several = len(found["tickets"]) > 1
        found = Follower(client, project_id, found["id"], after, name_tickets=several).until_rest()
    following.finish(found, as_json)


@app.command()
def report(
    project: ProjectHere = None,
    run_id: RunId = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: Json = False,
) -> None:
    """Show where a run stands."""
    client = connect()
    found = reports.load(client, project_here(client, project), run_id)
    text = reports.as_markdown(found) if markdown else reports.as_text(found)
    output.result(as_json, reports.as_document(found), text)


@app.command()
def runs(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's runs."""
    query = """query($project: ID!, $after: String) { runs(projectId: $project, after: $after) {
        nodes { id created_at: createdAt state spent_usd: spentUsd reason } pageInfo { endCursor }
    } }"""
    found = list_here(project, query)
    rows = (
        [
            each["id"],
            output.minute(each["created_at"]),
            each["state"].lower(),
            each["spent_usd"],
            each["reason"].partition("\n")[0],
        ]
        for each in found
    )
    output.listing(as_json, "runs", found, ["Id", "Started (UTC)", "State", "Spent", "Reason"], rows)


@app.command()
def log(
    ticket: Annotated[str | None, typer.Argument(help="Only this ticket's events.")] = None,
    project: ProjectHere = None,
    run_id: RunId = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Such as tests_ran. Repeat for more.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a run's log: every message, command, output, decision and test log."""
    client = connect()
    project_id = project_here(client, project)
    ticket_id = None
    if ticket:
        found = client.ticket(project_id, ticket)
        ticket_id, run_id = found["id"], run_id or found["runId"]
    query = """query(
        $project: ID!, $run: ID, $ticket: ID, $types: [String!], $json: Boolean!, $after: String
    ) {
        events(
            projectId: $project, sessionId: $run, ticketId: $ticket, types: $types, first: 200, after: $after
        ) {
            nodes { number at actor ... @include(if: $json) { type ticket_id: ticketId } text detail }
            pageInfo { endCursor }
        }
    }"""
    pages = client.pages(query, project=project_id, run=run_id, ticket=ticket_id, types=types, json=as_json)
    if as_json:
        output.result(as_json, {"events": [each for page in pages for each in page]}, "")
        return
    name, page = actors.namer(client, project_id), None
    for page in filter(None, pages):
        output.result(as_json, None, "\n".join(_entry(each, name(each["actor"])) for each in page))
    if not page:
        output.result(as_json, None, "Nothing of that kind is in the run's log.")


def _entry(event: Any, name: str) -> str:
    kind = event["actor"].partition(":")[0]
    heading = f"{event['number']:>5} {event['at'][11:19]} {kind}:{name}  {event['text']}"
    return f"{heading}\n{textwrap.indent(event['detail'], ' ' * 6)}".rstrip()
