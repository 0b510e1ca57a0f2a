"""The retrospective, the profiler, and a project's history."""

import textwrap
from typing import Annotated, Any

import typer

from tallyworks.cli import actors, following, output
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, RunId, change_here, group, list_here, project_here
from tallyworks.cli.output import Json

app = typer.Typer()
hypotheses = group(app, "hypothesis", "See and decide what retrospectives have found.")

Which = Annotated[str, typer.Argument(metavar="ID", help="From `hypothesis list`.")]


@app.command()
def retrospective(project: ProjectHere = None, run_id: RunId = None, as_json: Json = False) -> None:
    """Look in a run or a chat for what an instruction would have prevented."""
    client = connect()
    project_id = project_here(client, project)
    after = following.cursor(client, project_id)
    round_id = client.change(project_id, "runRetrospective", "", sessionId=run_id)
    failures = []

    def closing(event: Any) -> Any:
        if not event or event["sessionId"] != round_id:
            return None
        if event["type"] == "turn_ended" and event["failed"]:
            failures.append(event)
        return event["type"] == "session_closed" and event

    closed = following.watch(client, project_id, round_id, "type text failed", after, closing)
    output.result(as_json, {"id": round_id, "text": closed["text"]}, closed["text"].removeprefix("Closed. "))
    if failures:
        raise typer.Exit(output.FELL_SHORT)


@hypotheses.command("list")
def list_open(project: ProjectHere = None, as_json: Json = False) -> None:
    """List those that nobody has decided."""
    query = """query($project: ID!, $after: String) { hypotheses(projectId: $project, after: $after) {
        nodes { id target observation suggestion confidence session_id: sessionId evidence }
        pageInfo { endCursor }
    } }"""
    found = list_here(project, query)
    entries = (
        f"{each['id']}  {each['target']}, {each['confidence']:.0%} sure\n"
        + textwrap.indent(f"{each['observation']}\nSuggested: {each['suggestion']}\n", "  ")
        + f"  Events {', '.join(map(str, each['evidence']))} in `tallyworks log --run {each['session_id']}`"
        for each in found
    )
    output.result(as_json, {"hypotheses": found}, "\n\n".join(entries) or "None is open.")


@hypotheses.command()
def accept(hypothesis: Which, project: ProjectHere = None, as_json: Json = False) -> None:
    """Propose its suggestion as an instruction."""
    change_here(project, "decideHypothesis", id=hypothesis, accept=True)
    output.result(as_json, {}, "Accepted. `tallyworks inbox` shows the diff, and a maintainer approves it.")


@hypotheses.command()
def dismiss(hypothesis: Which, project: ProjectHere = None, as_json: Json = False) -> None:
    """Set it aside."""
    change_here(project, "decideHypothesis", id=hypothesis, accept=False)
    output.result(as_json, {}, "Dismissed.")


@app.command()
def profile(
    update: Annotated[bool, typer.Option("--update", help="Start the profiler on you now.")] = False,
    opt_out: Annotated[
        bool | None, typer.Option("--opt-out/--opt-in", help="Opting out deletes your profiles.")
    ] = None,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Show what the profiler has concluded about you."""
    client = connect()
    if opt_out is not None:
        client.ask("mutation($out: Boolean!) { setProfiling(optedOut: $out) }", out=opt_out)
        output.result(
            as_json,
            {"opted_out": opt_out},
            "Your profiles are deleted." if opt_out else "The profiler may rate you again.",
        )
        return
    project_id = project_here(client, project)
    if update:
        client.change(project_id, "runProfiler", "")
        output.note("The profiler has started. This is your profile so far.")
    query = """query($project: ID!) {
        myProfile(projectId: $project) { opted_out: optedOut at ratings { skill level reason } }
    }"""
    found = client.ask(query, project=project_id)
    rows = [list(each.values()) for each in found["ratings"]]
    nothing = "You have opted out." if found["opted_out"] else "It has not rated you."
    output.result(as_json, found, output.table(["Skill", "Of 5", "Why"], rows) if rows else nothing)


@app.command()
def history(
    count: Annotated[int, typer.Option(help="How many entries.")] = 30,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Show handoffs, how sessions ended, hypotheses and changed instructions, newest first."""
    client = connect()
    query = """query($project: ID!, $count: Int!) {
        history(projectId: $project, first: $count) {
            nodes { at actor type session_id: sessionId text detail }
        }
    }"""
    project_id = project_here(client, project)
    found = client.ask(query, project=project_id, count=count)["nodes"]
    name = actors.namer(client, project_id)
    rows = (
        [output.minute(each["at"]), name(each["actor"]), each["text"].partition("\n")[0]] for each in found
    )
    output.listing(as_json, "history", found, ["When (UTC)", "Who", "What"], rows)
