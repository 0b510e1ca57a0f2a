"""`chat`: from an idea to a plan, and on to its run."""

import re
from typing import Annotated, Any

import typer

from tallyworks.cli import following, options, output, reports
from tallyworks.cli.client import Client, connect
from tallyworks.cli.commands.models import prepare_model
from tallyworks.cli.commands.projects import create_project
from tallyworks.cli.commands.providers import save_git_token
from tallyworks.cli.commands.run import free_name
from tallyworks.cli.following import Follower
from tallyworks.cli.options import ProjectHere, RunModel, list_here, project_here
from tallyworks.cli.output import Json, Problem
from tallyworks.cli.talking import HELP, Talk

app = typer.Typer()

NAME_WORDS = 4
_CHATS = """query($project: ID!, $open: Boolean!, $after: String) {
    chats(projectId: $project, openOnly: $open, first: 200, after: $after) {
        nodes { id created_at: createdAt state agent title reason } pageInfo { endCursor }
    }
}"""


@app.command()
def chat(
    text: Annotated[
        str | None, typer.Argument(help="Starts a chat. Without it, the open one goes on.")
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Made if --budget is given.")] = None,
    budget: Annotated[
        str | None, typer.Option(parser=options.usd, metavar="USD", help="Makes a project with this cap.")
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="PATH_OR_URL", help="For a new project. By default one is made.")
    ] = None,
    model: RunModel = None,
    agent: Annotated[str, typer.Option(help="Whom to start with. `assistant` is only a model.")] = "ideation",
    advisory: Annotated[bool, typer.Option("--advisory", help="Only talk: start no work.")] = False,
    chat_id: Annotated[str | None, typer.Option("--chat", metavar="ID", help="Go on with this one.")] = None,
) -> None:
    """Take an idea to a plan with the team, and follow the work."""
    # Gives the prompt line editing and history.
    import readline  # noqa: F401

    if (budget or repo) and not (text and budget):
        raise Problem('A new project needs an idea and a cap: tallyworks chat "A link shortener" --budget 20')
    client = connect()
    if text:
        project_id = (
            _new_project(client, text, project, repo, budget) if budget else _existing(client, project)
        )
        talk = start(
            client,
            project_id,
            text,
            prepare_model(client, model, project_id),
            agent=agent,
            advisory=advisory,
            bindingsFirst=not model,
        )
    else:
        talk = _resumed(client, project_here(client, project), chat_id)
    output.note(HELP)
    ended = talk.until_over(started=bool(text))
    if ended["state"] == "ACTIVE":
        output.note(f"\nThe chat stays open. `tallyworks chat --chat {talk.chat_id}` goes on.")
    elif ended["runId"]:
        output.note("Ctrl-C leaves the work running, and `tallyworks stop` ends it.")
        following.finish(follow_work(talk, ended["runId"]), as_json=False)
    else:
        output.note(ended["reason"])


def start(client: Client, project_id: str, text: str, model: str, **more: object) -> Talk:
    after = following.cursor(client, project_id)
    started = client.change(project_id, "startChat", "{ id }", text=text, model=model, **more)
    output.note(f"With the model {model}, under the project's budget.")
    return Talk(client, project_id, started["id"], after)


def follow_work(talk: Talk, run_id: str) -> Any:
    follower = Follower(talk.client, talk.project_id, run_id, talk.after, name_tickets=True)
    return follower.until_rest()


def _existing(client: Client, name: str | None) -> str:
    try:
        return project_here(client, name)
    except Problem as problem:
        raise Problem(f"{problem} For a new one, give its cap with --budget USD.") from None


def _new_project(client: Client, idea: str, name: str | None, repo: str | None, budget: str) -> str:
    repository = options.repository(repo) if repo else ""
    save_git_token(client, repository)
    words = "-".join(re.findall(r"\w{3,20}", idea.lower())[:NAME_WORDS])
    created = create_project(
        client, name or free_name(client, repository or words or "idea"), repository, budget, False
    )
    output.note(f"Created the project {created['name']}, with a cap of ${budget}.")
    return str(created["id"])


def _resumed(client: Client, project_id: str, chat_id: str | None) -> Talk:
    still_open = [] if chat_id else list(client.nodes(_CHATS, project=project_id, open=True))
    if not chat_id and not still_open:
        building = " `tallyworks follow` shows the work." if reports.working(client, project_id) else ""
        raise Problem(f'No chat is open.{building} Start one: tallyworks chat "What you want built"')
    talk = Talk(client, project_id, chat_id or still_open[-1]["id"], following.cursor(client, project_id))
    talk.recall()
    return talk


@app.command()
def chats(project: ProjectHere = None, as_json: Json = False) -> None:
    """List a project's chats."""
    found = list_here(project, _CHATS, open=False)
    rows = (
        [each["id"], each["state"].lower(), each["agent"], each["title"], each["reason"]] for each in found
    )
    output.listing(as_json, "chats", found, ["Id", "State", "Agent", "Title", "Reason"], rows)
