"""Reading what the team has planned: the backlog, the rules, the architecture and the metrics."""

from datetime import timedelta
from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.commands.stories import STANDING, standing
from tallyworks.cli.options import ProjectHere, ask_here, enum, list_here, project_here
from tallyworks.cli.output import Json, Problem

app = typer.Typer()


@app.command()
def backlog(
    project: ProjectHere = None,
    state: Annotated[
        Literal["draft", "proposed", "ready", "in-progress", "done", "archived"] | None,
        typer.Option(help="Only these stories."),
    ] = None,
    rule: Annotated[str, typer.Option(metavar="KEY", help="Only the stories that cite this rule.")] = "",
    epic: Annotated[str, typer.Option(metavar="TITLE", help="Only the stories of this epic.")] = "",
    as_json: Json = False,
) -> None:
    """List a project's stories."""
    query = f"""query(
        $project: ID!, $after: String, $states: [StoryState!], $rule: String!, $proposed: Boolean!,
        $archived: Boolean!, $epic: String!
    ) {{ stories(
        projectId: $project, first: 200, after: $after, states: $states, rule: $rule, proposedOnly: $proposed,
        archived: $archived, epic: $epic
    ) {{ nodes {{ key title epic modules {STANDING} tickets {{ state }} }} pageInfo {{ endCursor }} }} }}"""
    flags = {"proposed": state == "proposed", "archived": state == "archived"}
    states = [enum(state)] if state and state not in flags else None
    found = list_here(project, query, states=states, rule=rule, epic=epic, **flags)
    rows = (
        [each["key"], standing(each), _merged(each), ", ".join(each["modules"]), each["title"]]
        for each in found
    )
    output.listing(
        as_json, "stories", found, ["Story", "State", "Merged", "Modules", "Title"], rows, "No stories."
    )


def _merged(story: Any) -> str:
    return f"{sum(ticket['state'] == 'DONE' for ticket in story['tickets'])}/{len(story['tickets'])}"


@app.command()
def rules(
    project: ProjectHere = None,
    uncovered: Annotated[bool, typer.Option("--uncovered", help="Only those that no story cites.")] = False,
    as_json: Json = False,
) -> None:
    """List a project's business rules, and the stories that cover each."""
    query = """query($project: ID!, $after: String, $uncovered: Boolean!) {
        rules(projectId: $project, first: 200, after: $after, uncoveredOnly: $uncovered) {
            nodes { key title description story_keys: storyKeys story_count: storyCount }
            pageInfo { endCursor }
        }
    }"""
    found = list_here(project, query, uncovered=uncovered)
    table = output.table(
        ["Rule", "Stories", "Title"], ([each["key"], _cover(each), each["title"]] for each in found)
    )
    bare = sum(not each["story_count"] for each in found)
    text = f"{table}\n{bare} of {len(found)} uncovered." if found else "No rules."
    output.result(as_json, {"rules": found, "uncovered": bare}, text)


def _cover(rule: Any) -> str:
    named = rule["story_keys"][:4]
    more = rule["story_count"] - len(named)
    return (", ".join(named) or "none") + (f" +{more}" if more else "")


@app.command()
def architecture(
    project: ProjectHere = None,
    diagram: Annotated[
        Literal["context", "container"] | None, typer.Option(help="Print this C4 diagram, as Mermaid.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a project's modules, their contracts and its decision records."""
    query = """query($project: ID!) { architecture(projectId: $project) {
        modules { name purpose stack uses image }
        contracts { module offers { kind signature description } }
        orphaned_contracts: orphanedContracts { module offers { kind signature description } }
        context_diagram: contextDiagram container_diagram: containerDiagram
    } }"""
    records = """query($project: ID!, $after: String) { decisionRecords(projectId: $project, after: $after) {
        nodes { path title } pageInfo { endCursor }
    } }"""
    client = connect()
    project_id = project_here(client, project)
    found = client.ask(query, project=project_id)
    found["decisions"] = list(client.nodes(records, project=project_id))
    if diagram and not found["modules"]:
        raise Problem("There is no diagram until the architect has written a module map.")
    output.result(as_json, found, found[f"{diagram}_diagram"].rstrip() if diagram else _described(found))


def _described(found: Any) -> str:
    offers = {each["module"]: each["offers"] for each in found["contracts"]}
    parts = []
    for module in found["modules"]:
        facts = {"stack": module["stack"], "uses": ", ".join(module["uses"]), "image": module["image"]}
        lines = [f"{name}: {value}" for name, value in facts.items() if value]
        offered = [f"{each['kind'].lower()} {each['signature']}" for each in offers.get(module["name"], ())]
        parts.append([f"{module['name']}: {module['purpose']}", *lines, *(offered or ["no contract yet"])])
    if orphans := [each["module"] for each in found["orphaned_contracts"]]:
        parts.append(["Contracts of modules that have left the map:", *orphans])
    if found["decisions"]:
        parts.append(
            ["Decision records:", *(f"{each['path']}  {each['title']}" for each in found["decisions"])]
        )
    return "\n\n".join("\n  ".join(part) for part in parts) or "No module map yet."


@app.command()
def metrics(project: ProjectHere = None, as_json: Json = False) -> None:
    """Show how work gets from a claim to a merge, how fast, and at what cost."""
    query = """query($project: ID!) { deliveryMetrics(projectId: $project) {
        runs started committed pull_requests: pullRequests merged lead_time_s: leadTimeSeconds
        merges_per_day: mergesPerDay cost_per_merged_usd: costPerMergedUsd not_measured: notMeasured
    } }"""
    found = ask_here(project, query)
    lines = [
        f"Runs: {found['runs']}",
        f"Tickets: {found['started']} started, {found['committed']} committed, "
        f"{found['pull_requests']} in pull requests, {found['merged']} merged",
    ]
    if found["merged"]:
        lines.append(f"Median lead time: {timedelta(seconds=found['lead_time_s'])}")
        lines.append(f"Merges per day: {found['merges_per_day']:.2f}")
    if found["cost_per_merged_usd"] is not None:
        lines.append(f"Cost per merged ticket: ${found['cost_per_merged_usd']}")
    output.result(as_json, found, "\n".join([*lines, "\n  ".join(["Not measured:", *found["not_measured"]])]))
