"""What agents may do without asking, and how many work at once."""

from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.options import ProjectHere, ask_here, enum, group, usd
from tallyworks.cli.output import Json

app = typer.Typer()
policy = group(app, "policy", "See and set what agents may do without asking.")

_FIELDS = """{
    policy { autonomy allow deny }
    dev_ceiling: devCeiling qa_ceiling: qaCeiling infra_ceiling: infraCeiling
    blocked_limit: blockedLimit step_limit: stepLimit ticket_budget_usd: ticketBudgetUsd
    retrospective profiler
}"""
Autonomy = Literal["sandboxed", "ask"]


def _show(settings: Any, as_json: bool) -> None:
    flat = settings.pop("policy") | settings
    flat["autonomy"] = flat["autonomy"].lower()
    output.result(as_json, flat, output.facts(flat))


@policy.command()
def check(
    command: Annotated[str, typer.Argument(help="A line of bash, in quotes.")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Use this project's policy.")] = None,
    as_json: Json = False,
) -> None:
    """Say what ask mode's starting rules decide about a command, and why."""
    client = connect()
    query = """query($command: String!, $project: ID) {
        checkCommand(command: $command, projectId: $project) { ruling reason }
    }"""
    answer = client.ask(query, command=command, project=project and client.project_id(project))
    decision = answer["ruling"].lower()
    output.result(
        as_json, {"decision": decision, "reason": answer["reason"]}, f"{decision}: {answer['reason']}"
    )


@policy.command()
def show(project: ProjectHere = None, as_json: Json = False) -> None:
    """Show a project's mode, rules and limits."""
    query = f"query($project: ID!) {{ workSettings(projectId: $project) {_FIELDS} }}"
    _show(ask_here(project, query), as_json)


@policy.command("set")
def change(
    autonomy: Annotated[Autonomy | None, typer.Option(help="In ask mode, only allowed commands run.")] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Add an allow rule.")] = None,
    deny: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Add a deny rule.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Remove a rule.")] = None,
    dev_ceiling: Annotated[int | None, typer.Option(help="Tickets that a run works on at once.")] = None,
    qa_ceiling: Annotated[int | None, typer.Option(help="Tickets at the gates at once.")] = None,
    infra_ceiling: Annotated[int | None, typer.Option(help="Infra agents that work at once.")] = None,
    ticket_budget: Annotated[
        str | None, typer.Option(parser=usd, metavar="USD", help="The most for one ticket of a plan.")
    ] = None,
    retrospective: Annotated[bool | None, typer.Option(help="Look back on each closed session.")] = None,
    profiler: Annotated[bool | None, typer.Option(help="Rate people's skills from their words.")] = None,
    blocked_limit: Annotated[
        int | None, typer.Option(help="Blocked tickets in a row that stop a developer.")
    ] = None,
    step_limit: Annotated[int | None, typer.Option(help="Model calls that an agent gets in a turn.")] = None,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Change a project's mode, rules or limits."""
    query = f"""mutation(
        $project: ID!, $autonomy: Autonomy, $allow: [String!], $deny: [String!], $remove: [String!],
        $dev: Int, $qa: Int, $blocked: Int, $steps: Int, $infra: Int, $ticket: Money,
        $retro: Boolean, $profiler: Boolean
    ) {{ updateWorkSettings(
        projectId: $project, autonomy: $autonomy, allow: $allow, deny: $deny, removeRules: $remove,
        devCeiling: $dev, qaCeiling: $qa, blockedLimit: $blocked, stepLimit: $steps,
        infraCeiling: $infra, ticketBudgetUsd: $ticket, retrospective: $retro, profiler: $profiler
    ) {_FIELDS} }}"""
    rules = {"autonomy": enum(autonomy), "allow": allow, "deny": deny, "remove": remove}
    limits = {"dev": dev_ceiling, "qa": qa_ceiling, "blocked": blocked_limit, "steps": step_limit}
    more = {"infra": infra_ceiling, "ticket": ticket_budget, "retro": retrospective, "profiler": profiler}
    _show(ask_here(project, query, **rules, **limits, **more), as_json)
