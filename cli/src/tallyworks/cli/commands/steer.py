"""What a person does while a run goes on, and after it."""

import sys
import textwrap
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from tallyworks.cli import merging, options, output, reports, waiting
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import ProjectHere, RunId, Ticket, change_here, list_here, project_here
from tallyworks.cli.output import Json, Problem

app = typer.Typer()

Which = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="From `inbox`. Without it, the only one is shown first.")
]


def _hint(client: Client, project_id: str, command: str, run_id: str | None) -> str:
    """The command for that run, which must be named unless it is the latest."""
    latest = client.ask("query($project: ID!) { run(projectId: $project) { id } }", project=project_id)
    return f"`tallyworks {command}{'' if run_id in (None, latest['id']) else f' --run {run_id}'}`"


def _going_on(client: Client, project_id: str, ticket: str) -> str:
    run_id = client.ticket(project_id, ticket)["runId"]
    if run_id is None:
        return "Its developer reads it when the ticket starts."
    return f"{_hint(client, project_id, 'follow', run_id)} shows its progress."


def _steer(project: str | None, as_json: bool, done: str, name: str, **arguments: Any) -> None:
    client = connect()
    project_id = project_here(client, project)
    run = client.change(project_id, name, "{ id }", **arguments)
    output.result(
        as_json, run, f"{done} {_hint(client, project_id, 'follow', run['id'])} shows its progress."
    )


@app.command()
def stop(
    project: ProjectHere = None,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="The default is every run that is working.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stop the project's runs. The work so far goes onto their branches."""
    client = connect()
    project_id = project_here(client, project)
    working = [] if run_id else reports.working(client, project_id)
    chosen: Sequence[str | None] = working or [run_id]
    runs = [client.change(project_id, "stopRun", "{ id resting }", runId=each) for each in chosen]
    stopped = [run["id"] for run in runs if working or not run["resting"]]
    lines = [f"Stopping. {_hint(client, project_id, 'resume', each)} goes on." for each in stopped]
    output.result(as_json, {"stopped": stopped}, "\n".join(lines) or "There is nothing to stop.")


@app.command()
def resume(project: ProjectHere = None, run_id: RunId = None, as_json: Json = False) -> None:
    """Go on with a run after a stop, an outage or a mended key."""
    _steer(project, as_json, "Resumed.", "resumeRun", runId=run_id)


@app.command()
def rearm(
    developer: Annotated[str, typer.Argument(help="The default is all that have stopped.")] = "",
    project: ProjectHere = None,
    run_id: RunId = None,
    as_json: Json = False,
) -> None:
    """Let a developer go on after too many blocked tickets in a row."""
    _steer(project, as_json, "Rearmed.", "rearmRun", runId=run_id, developer=developer)


@app.command("top-up")
def top_up(
    amount: Annotated[str, typer.Argument(parser=options.usd, metavar="USD")],
    project: ProjectHere = None,
    run_id: RunId = None,
    as_json: Json = False,
) -> None:
    """Add to a run's budget, and go on with what the money stopped."""
    _steer(project, as_json, f"Added ${amount}.", "topUpRun", runId=run_id, amountUsd=amount)


@app.command()
def unblock(
    ticket: Ticket,
    note: Annotated[str, typer.Option(help="What the developer should know.")] = "",
    start_over: Annotated[bool, typer.Option("--start-over", help="Begin again, on a new branch.")] = False,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Try a blocked ticket again."""
    _steer(project, as_json, "Unblocked.", "unblockTicket", ticket=ticket, note=note, startOver=start_over)


@app.command()
def waive(
    ticket: Ticket,
    reason: Annotated[str, typer.Argument(help="Why the code is acceptable. The log keeps it.")],
    commit: Annotated[str, typer.Option(help="Only if this is still its commit.")] = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Accept the unsafe code that the scan found in a blocked ticket, and gate it again."""
    _steer(project, as_json, "Waived.", "waiveFindings", ticket=ticket, reason=reason, commit=commit)


@app.command()
def update(ticket: Ticket, project: ProjectHere = None, as_json: Json = False) -> None:
    """Bring a ready branch up to date with its base, and gate it again."""
    _steer(project, as_json, "Updating.", "updateBranch", ticket=ticket)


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
        client.change(project_id, "cancelComment", "", ticket=ticket, number=cancel)
        output.result(as_json, {"number": cancel}, "Taken back.")
    else:
        number = client.change(project_id, "comment", "", ticket=ticket, text=text)
        going_on = _going_on(client, project_id, ticket)
        output.result(as_json, {"number": number}, f"Queued as comment {number}. {going_on}")


def _confirmed(actions: list[Any], verb: str) -> str:
    """A command that is typed twice must not decide the next action, which nobody has seen."""
    if not actions:
        raise Problem("No action is waiting.")
    if len(actions) > 1:
        raise Problem(f"{len(actions)} actions are waiting. `tallyworks inbox` lists them with their ids.")
    (action,) = actions
    output.note(waiting.card(action))
    if not sys.stdin.isatty():
        raise Problem(f"To {verb} this, name it: `tallyworks {verb} {action['id']}`.")
    typer.confirm(f"{verb.capitalize()} this?", abort=True, err=True)
    return str(action["id"])


@app.command()
def inbox(project: ProjectHere = None, as_json: Json = False) -> None:
    """List the pending actions, the open questions and the offered handoffs."""
    client = connect()
    project_id = project_here(client, project)
    actions, questions = waiting.actions(client, project_id), waiting.questions(client, project_id)
    handoffs = waiting.handoffs(client, project_id)
    entries = [(each, "approve", waiting.card(each)) for each in actions]
    entries += [(each, "answer", waiting.asked(each)) for each in questions]
    entries += [(each, "accept", waiting.offered(each)) for each in handoffs]
    text = "\n\n".join(
        f"[{(each.get('ticket_id') or each.get('key') or 'team')[-8:]}] tallyworks {verb} {each['id']}\n"
        + textwrap.indent(shown, "  ")
        for each, verb, shown in entries
    )
    document = {"actions": actions, "questions": questions, "handoffs": handoffs}
    output.result(as_json, document, text or "Nothing is waiting for you.")


def _decide(project: str | None, action: str | None, **arguments: Any) -> Any:
    client = connect()
    project_id = project_here(client, project)
    action = action or _confirmed(
        waiting.actions(client, project_id), "approve" if arguments["approve"] else "deny"
    )
    return client.change(project_id, "decideAction", "", id=action, **arguments)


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
    """Answer a question, which resumes what waited for it."""
    client = connect()
    project_id = project_here(client, project)
    answered = client.change(project_id, "answerQuestion", "{ ticketId }", id=question, answer=text)
    going_on = _going_on(client, project_id, answered["ticketId"]) if answered["ticketId"] else ""
    output.result(as_json, {"id": question}, f"Answered. {going_on}".strip())


@app.command()
def accept(
    handoff: Annotated[str, typer.Argument(metavar="ID", help="From `inbox`.")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Accept a handoff, which starts the next agent."""
    selection = "{ warnings chat { id agent } }"
    accepted = change_here(project, "acceptHandoff", selection, id=handoff)
    joined = f"{accepted['chat']['agent']} has started. `tallyworks chat` goes on with it."
    output.result(as_json, accepted, "\n".join([*accepted["warnings"], joined]))


@app.command()
def pulls(project: ProjectHere = None, as_json: Json = False) -> None:
    """List the pull requests."""
    query = """query($project: ID!, $after: String) {
        pullRequests(projectId: $project, first: 200, after: $after) {
            nodes { ticket_id: ticketId state gated conflicts title summary branch commit target url }
            pageInfo { endCursor }
        }
    }"""
    found = list_here(project, query)
    rows = (
        [each["ticket_id"][-8:], _standing(each), each["url"] or each["branch"], each["title"]]
        for each in found
    )
    output.listing(as_json, "pull_requests", found, ["Ticket", "State", "Where", "Title"], rows)


def _standing(pull_request: Any) -> str:
    if pull_request["state"] != "OPEN":
        return str(pull_request["state"]).lower()
    return "conflicts" if pull_request["conflicts"] else "ready" if pull_request["gated"] else "not gated"


@app.command()
def merge(
    ticket: Annotated[str | None, typer.Argument(help="Its id, key, branch or title.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every ready ticket of the latest run.")] = False,
    commit: Annotated[str, typer.Option(help="Only if this is still its commit.")] = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Merge a ticket's gated commit into the branch that it started from."""
    if everything == bool(ticket):
        raise Problem("Name one ticket, or give --all.")
    client = connect()
    project_id = project_here(client, project)
    if ticket:
        merged = merging.merge(client, project_id, ticket, commit)
        output.result(as_json, merged, merging.said(merged))
        return
    done, refused = merging.merge_ready(client, project_id, reports.load(client, project_id, None))
    lines = [*map(merging.said, done), *(f"Not merged: {title}. {why}" for title, why in refused.items())]
    output.result(as_json, {"merged": done, "refused": refused}, "\n".join(lines) or "No ticket is ready.")
    if refused:
        raise typer.Exit(output.FELL_SHORT)
