"""What a person does while a run goes on, and after it."""

import textwrap
from typing import Annotated, Any

import typer

from tallyworks.cli import options, output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import ProjectHere, RunId, project_here
from tallyworks.cli.output import Json, Problem

app = typer.Typer()

Ticket = Annotated[str, typer.Argument(help="Its id, key, branch or title.")]
Which = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="From `inbox`. Needed if there are several.")
]
GOING_ON = "`tallyworks follow` shows its progress."
_TYPES = {"runId": "ID", "id": "ID!", "amountUsd": "Money!", str: "String!", bool: "Boolean!", int: "Int!"}


def _mutate(client: Client, project_id: str, name: str, selection: str, **arguments: Any) -> Any:
    declared = "".join(
        f", ${key}: {_TYPES.get(key) or _TYPES[type(value)]}" for key, value in arguments.items()
    )
    passed = "".join(f", {key}: ${key}" for key in arguments)
    query = f"mutation($project: ID!{declared}) {{ {name}(projectId: $project{passed}) {selection} }}"
    return client.ask(query, project=project_id, **arguments)


def _steer(project: str | None, as_json: bool, done: str, name: str, **arguments: Any) -> None:
    client = connect()
    output.result(as_json, _mutate(client, project_here(client, project), name, "{ id }", **arguments), done)


@app.command()
def stop(project: ProjectHere = None, run_id: RunId = None, as_json: Json = False) -> None:
    """Stop a run. The work so far goes onto its branches."""
    _steer(project, as_json, "Stopping. `tallyworks resume` goes on.", "stopRun", runId=run_id)


@app.command()
def resume(project: ProjectHere = None, run_id: RunId = None, as_json: Json = False) -> None:
    """Go on with a run after a stop, an outage or a mended key."""
    _steer(project, as_json, f"Resumed. {GOING_ON}", "resumeRun", runId=run_id)


@app.command()
def rearm(project: ProjectHere = None, run_id: RunId = None, as_json: Json = False) -> None:
    """Go on with a run that halted after too many blocked tickets in a row."""
    _steer(project, as_json, f"Rearmed. {GOING_ON}", "rearmRun", runId=run_id)


@app.command("top-up")
def top_up(
    amount: Annotated[str, typer.Argument(parser=options.usd, metavar="USD")],
    project: ProjectHere = None,
    run_id: RunId = None,
    as_json: Json = False,
) -> None:
    """Add to a run's budget, and go on with what the money stopped."""
    _steer(project, as_json, f"Added ${amount}. {GOING_ON}", "topUpRun", runId=run_id, amountUsd=amount)


@app.command()
def unblock(
    ticket: Ticket,
    note: Annotated[str, typer.Option(help="What the developer should know.")] = "",
    start_over: Annotated[bool, typer.Option("--start-over", help="Begin again, on a new branch.")] = False,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Try a blocked ticket again."""
    _steer(
        project,
        as_json,
        f"Unblocked. {GOING_ON}",
        "unblockTicket",
        ticket=ticket,
        note=note,
        startOver=start_over,
    )


@app.command()
def update(ticket: Ticket, project: ProjectHere = None, as_json: Json = False) -> None:
    """Bring a ready branch up to date with its base, and gate it again."""
    _steer(project, as_json, f"Updating. {GOING_ON}", "updateBranch", ticket=ticket)


@app.command()
def comment(
    ticket: Ticket,
    text: Annotated[str | None, typer.Argument()] = None,
    cancel: Annotated[int | None, typer.Option(metavar="NUMBER", help="Take back an unread comment.")] = None,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Tell a ticket's developer something. A finished branch goes back to it."""
    if (text is None) == (cancel is None):
        raise Problem("Give the comment's text, or --cancel with its number.")
    client = connect()
    project_id = project_here(client, project)
    if cancel is not None:
        _mutate(client, project_id, "cancelComment", "", ticket=ticket, number=cancel)
        output.result(as_json, {"number": cancel}, "Taken back.")
    else:
        number = _mutate(client, project_id, "comment", "", ticket=ticket, text=text)
        output.result(as_json, {"number": number}, f"Queued as comment {number}. {GOING_ON}")


def _actions(client: Client, project_id: str) -> Any:
    query = "query($project: ID!) { pendingActions(projectId: $project) { id ticket_id: ticketId what why } }"
    return client.ask(query, project=project_id)


def _questions(client: Client, project_id: str) -> Any:
    query = """query($project: ID!, $after: String) { questions(projectId: $project, after: $after) {
        nodes { id ticket_id: ticketId text suggestion } pageInfo { endCursor }
    } }"""
    return list(client.nodes(query, project=project_id))


def _only(waiting: list[Any], what: str) -> str:
    if len(waiting) != 1:
        raise Problem(f"{len(waiting)} {what} are waiting. `tallyworks inbox` lists them with their ids.")
    return str(waiting[0]["id"])


@app.command()
def inbox(project: ProjectHere = None, as_json: Json = False) -> None:
    """List the pending actions and the open questions."""
    client = connect()
    project_id = project_here(client, project)
    actions, questions = _actions(client, project_id), _questions(client, project_id)
    entries = [(each, each["what"], each["why"], "approve") for each in actions]
    entries += [
        (each, each["text"], f"Suggested: {each['suggestion'] or 'nothing'}", "answer") for each in questions
    ]
    text = "\n\n".join(
        f"[{each['ticket_id'][-8:]}] tallyworks {verb} {each['id']}\n"
        + textwrap.indent(f"{output.exact(what)}\n{why}", "  ")
        for each, what, why, verb in entries
    )
    output.result(
        as_json, {"actions": actions, "questions": questions}, text or "Nothing is waiting for you."
    )


def _decide(project: str | None, action: str | None, **arguments: Any) -> Any:
    client = connect()
    project_id = project_here(client, project)
    action = action or _only(_actions(client, project_id), "actions")
    return _mutate(client, project_id, "decideAction", "", id=action, **arguments)


@app.command()
def approve(
    action: Which = None,
    always: Annotated[bool, typer.Option("--always", help="Also add an allow rule for it.")] = False,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Let a pending action run."""
    rules = _decide(project, action, approve=True, always=always)
    added = f" Now always allowed: {', '.join(rules)}." if rules else " No rule can cover it." * always
    output.result(as_json, {"added_rules": rules}, f"Approved.{added}")


@app.command()
def deny(
    action: Which = None,
    reason: Annotated[str, typer.Option(help="What the agent is told.")] = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Refuse a pending action."""
    _decide(project, action, approve=False, reason=reason)
    output.result(as_json, {}, "Denied.")


@app.command()
def answer(
    question: Annotated[str, typer.Argument(metavar="ID", help="From `inbox`.")],
    text: Annotated[str, typer.Argument(help="Leave it out to take the suggestion.")] = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Answer a question, which resumes the gate that asked."""
    _steer(project, as_json, f"Answered. {GOING_ON}", "answerQuestion", id=question, answer=text)


@app.command()
def pulls(project: ProjectHere = None, as_json: Json = False) -> None:
    """List the pull requests."""
    query = """query($project: ID!, $after: String) {
        pullRequests(projectId: $project, first: 200, after: $after) {
            nodes { ticket_id: ticketId state gated conflicts title summary branch commit target }
            pageInfo { endCursor }
        }
    }"""
    client = connect()
    found = list(client.nodes(query, project=project_here(client, project)))
    rows = ([each["ticket_id"][-8:], _standing(each), each["branch"], each["title"]] for each in found)
    text = output.table(["Ticket", "State", "Branch", "Title"], rows) if found else "No pull requests yet."
    output.result(as_json, {"pull_requests": found}, text)


def _standing(pull_request: Any) -> str:
    if pull_request["state"] == "MERGED":
        return "merged"
    return "conflicts" if pull_request["conflicts"] else "ready" if pull_request["gated"] else "not gated"


@app.command()
def merge(
    ticket: Ticket,
    commit: Annotated[str, typer.Option(help="Only if this is still its commit.")] = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Merge a ticket's gated commit into the branch that it started from."""
    client = connect()
    selection = "{ branch commit target }"
    merged = _mutate(client, project_here(client, project), "merge", selection, ticket=ticket, commit=commit)
    output.result(as_json, merged, f"Merged {merged['branch']} into {merged['target']}.")
