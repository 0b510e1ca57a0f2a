"""Budgets."""

from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import options, output
from tallyworks.cli.client import Client, connect
from tallyworks.cli.options import Area, ProjectHere, ask_here, enum, group, project_here
from tallyworks.cli.output import Json, Problem

app = typer.Typer()
budget = group(app, "budget", "See and change spending limits.")

BUDGET = """
    kind subject policy state notice time_zone: timeZone renews_at: renewsAt
    amounts { limit_usd: limitUsd spent_usd: spentUsd held_usd: heldUsd }
"""
# Widest first.
KINDS = ("PROJECT", "AREA", "RUN", "TICKET", "GATES", "ROUND")
NOTICES = {
    None: "fine",
    "REACHED_70": "70% reached",
    "REACHED_90": "90% reached",
    "REACHED_100": "exhausted",
    "REFUSED_A_CALL": "exhausted: refused a call",
}

Policy = Literal["block", "allow"]
Run = Annotated[str | None, typer.Option(metavar="ID", help="One run.")]
OneTicket = Annotated[str | None, typer.Option(metavar="TICKET", help="One ticket, by its id, key or title.")]
Gates = Annotated[str | None, typer.Option(metavar="TICKET", help="One ticket's gates.")]
Round = Annotated[str | None, typer.Option("--round", metavar="ID", help="One round of a learning agent.")]


def _covered(**subjects: str | None) -> dict[str, str]:
    given = [{"kind": kind.upper(), "subject": name} for kind, name in subjects.items() if name is not None]
    if len(given) > 1:
        raise Problem(
            "A budget covers one thing. Give only one of --area, --run, --ticket, --gates and --round."
        )
    return given[0] if given else {"kind": "PROJECT", "subject": ""}


def _flat(project: str, found: Any) -> Any:
    amounts = found.pop("amounts") or dict.fromkeys(("limit_usd", "spent_usd", "held_usd"))
    return {"project": project} | found | amounts


def _table(budgets: list[Any]) -> str:
    rows = (
        [
            each["project"],
            "project" if each["kind"] == "PROJECT" else f"{each['kind'].lower()} {each['subject']}",
            each["limit_usd"],
            each["spent_usd"],
            each["held_usd"],
            each["policy"].lower(),
            each["time_zone"] and f"monthly, {each['time_zone']}",
            NOTICES[each["notice"]],
        ]
        for each in budgets
    )
    return output.table(
        ["Project", "Covers", "Limit US$", "Spent", "Held", "Policy", "Renews", "State"], rows
    )


def _all_of(client: Client, project: str) -> list[Any]:
    query = f"""query($id: ID!, $after: String) {{
        budgets(projectId: $id, first: 200, after: $after) {{
            nodes {{ {BUDGET} }} pageInfo {{ endCursor }}
        }}
    }}"""
    found = client.nodes(query, id=client.project_id(project))
    return [_flat(project, each) for each in sorted(found, key=lambda each: KINDS.index(each["kind"]))]


def _own_of_each(client: Client) -> list[Any]:
    query = f"""query($after: String) {{
        projectBudgets(first: 200, after: $after) {{ nodes {{ {BUDGET} }} pageInfo {{ endCursor }} }}
    }}"""
    found = {each["subject"]: each for each in client.nodes(query)}
    return [_flat(each["name"], found[each["id"]]) for each in client.projects() if each["id"] in found]


@budget.command("list")
def list_budgets(
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="All of this project's budgets.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List each project's own budget, or all the budgets of one project."""
    client = connect()
    found = _all_of(client, project) if project else _own_of_each(client)
    output.result(as_json, {"budgets": found}, _table(found) if found else "No projects yet.")


@budget.command("set")
def set_budget(
    limit: Annotated[
        str | None, typer.Argument(parser=options.usd, metavar="[USD]", help="The new limit.")
    ] = None,
    project: ProjectHere = None,
    area: Area = None,
    run: Run = None,
    ticket: OneTicket = None,
    gates: Gates = None,
    round_id: Round = None,
    policy: Annotated[
        Policy | None, typer.Option(help="Refuse calls past the limit, or only notify.")
    ] = None,
    monthly: Annotated[bool | None, typer.Option(help="Renew the project's budget each month.")] = None,
    time_zone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Renew monthly in this zone, such as Asia/Tokyo.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Change the budget of a project, or set one on a part of it. What is not given stays."""
    covered = _covered(area=area, run=run, ticket=ticket, gates=gates, round=round_id)
    terms = {"limit": limit, "policy": enum(policy), "monthly": monthly, "zone": time_zone}
    if all(term is None for term in terms.values()):
        raise Problem("Give a limit in US dollars, or --policy, --monthly, --no-monthly or --time-zone.")
    client = connect()
    query = f"""mutation(
        $id: ID!, $kind: BudgetKind!, $subject: String!,
        $limit: Money, $policy: BudgetPolicy, $monthly: Boolean, $zone: String
    ) {{
        setBudget(
            projectId: $id, kind: $kind, subject: $subject,
            limitUsd: $limit, policy: $policy, monthly: $monthly, timeZone: $zone
        ) {{ {BUDGET} }}
    }}"""
    project_id = project_here(client, project)
    name = client.ask("query($id: ID!) { project(projectId: $id) { name } }", id=project_id)["name"]
    changed = _flat(name, client.ask(query, id=project_id, **covered, **terms))
    output.result(as_json, changed, _table([changed]))


@budget.command("remove")
def remove_budget(
    project: ProjectHere = None,
    area: Area = None,
    gates: Gates = None,
    round_id: Round = None,
    as_json: Json = False,
) -> None:
    """Lift the limit of an area, of a ticket's gates or of a round."""
    covered = _covered(area=area, gates=gates, round=round_id)
    query = """mutation($project: ID!, $kind: BudgetKind!, $subject: String!) {
        removeBudget(projectId: $project, kind: $kind, subject: $subject)
    }"""
    ask_here(project, query, **covered)
    output.result(as_json, covered, "Removed.")
