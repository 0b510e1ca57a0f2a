"""The `model` commands that choose which model is used where."""

from typing import Annotated, Any, Literal

import typer

from tallyworks.cli import output
from tallyworks.cli.client import connect
from tallyworks.cli.options import Area, ProjectOrWorkspace
from tallyworks.cli.output import Json, Problem

app = typer.Typer()

ALL_AGENTS = "*"
BINDING = "level subject model routing"

Routing = Literal["price", "throughput", "latency", "none"]
ModelId = Annotated[str, typer.Argument(metavar="PROVIDER/NAME")]
Agent = Annotated[str, typer.Option(metavar="NAME", help="One agent of the project.")]
AllAgents = Annotated[bool, typer.Option("--all-agents", help="Every agent of the project, at once.")]
Session = Annotated[str, typer.Option(metavar="ID", help="One session of the project.")]
Embedding = Annotated[bool, typer.Option("--embedding", help="The workspace's embedding model.")]


def _place(
    project: str | None, agent: str, all_agents: bool, area: str | None, session: str, embedding: bool
) -> Any:
    subjects = [("AGENT", agent), ("AGENT", ALL_AGENTS * all_agents), ("AREA", area), ("SESSION", session)]
    given = [(level, subject) for level, subject in subjects if subject]
    if len(given) > 1 or (embedding and (given or project)):
        raise Problem("Give only one of --agent, --all-agents, --area and --session, and --embedding alone.")
    if given and not project:
        raise Problem("Agents, areas and sessions belong to a project. Add --project NAME.")
    whole = "EMBEDDING" if embedding else "PROJECT" if project else "WORKSPACE"
    level, subject = given[0] if given else (whole, "")
    return {"level": level, "subject": subject}


def _label(binding: Any) -> str:
    if binding["subject"] == ALL_AGENTS:
        return "all agents"
    return f"{binding['level'].lower()} {binding['subject'] or ''}".strip()


def _model(binding: Any) -> str:
    return (binding["model"] or "") + (f" (by {binding['routing'].lower()})" if binding["routing"] else "")


@app.command("use")
def bind(
    name: ModelId,
    project: ProjectOrWorkspace = None,
    agent: Agent = "",
    all_agents: AllAgents = False,
    area: Area = None,
    session: Session = "",
    embedding: Embedding = False,
    routing: Annotated[Routing | None, typer.Option(help="What a hub should favour in a host.")] = None,
    as_json: Json = False,
) -> None:
    """Bind a model to the workspace, or to a project or a part of one."""
    variables = _place(project, agent, all_agents, area, session, embedding)
    if routing:
        variables["routing"] = None if routing == "none" else routing.upper()
    client = connect()
    query = f"""mutation(
        $level: BindingLevel!, $subject: String!, $id: ID, $name: String!, $routing: Routing
    ) {{
        bindModel(level: $level, subject: $subject, projectId: $id, model: $name, routing: $routing) {{
            {BINDING}
        }}
    }}"""
    bound = client.ask(query, id=project and client.project_id(project), name=name, **variables)
    output.result(as_json, bound, f"{_label(bound)}: {_model(bound)}")


@app.command("clear")
def unbind(
    project: ProjectOrWorkspace = None,
    agent: Agent = "",
    all_agents: AllAgents = False,
    area: Area = None,
    session: Session = "",
    embedding: Embedding = False,
    as_json: Json = False,
) -> None:
    """Delete a binding, so that its level inherits again."""
    place = _place(project, agent, all_agents, area, session, embedding)
    client = connect()
    query = """mutation($level: BindingLevel!, $subject: String!, $id: ID) {
        unbindModel(level: $level, subject: $subject, projectId: $id)
    }"""
    was_set = client.ask(query, id=project and client.project_id(project), **place)
    output.result(
        as_json, {"was_set": was_set}, f"{_label(place)}: {'cleared' if was_set else 'was not set'}"
    )


@app.command("bindings")
def list_bindings(project: ProjectOrWorkspace = None, as_json: Json = False) -> None:
    """List the bindings of the workspace, and of a project."""
    client = connect()
    query = f"query($id: ID) {{ bindings(projectId: $id) {{ {BINDING} }} }}"
    found = client.ask(query, id=project and client.project_id(project))
    rows = ([_label(each), _model(each)] for each in found)
    output.listing(as_json, "bindings", found, ["Level", "Model"], rows, "No model is bound.")


@app.command("which")
def which(
    project: ProjectOrWorkspace = None, agent: Agent = "", session: Session = "", as_json: Json = False
) -> None:
    """Show which model an agent gets, and why."""
    if (agent or session) and not project:
        raise Problem("Agents and sessions belong to a project. Add --project NAME.")
    client = connect()
    query = f"""query($id: ID, $agent: String!, $session: ID) {{
        modelChain(projectId: $id, agent: $agent, sessionId: $session) {{
            binding {{ {BINDING} }} state inherited_from: inheritedFrom reason {{ code message }}
        }}
    }}"""
    links = client.ask(query, id=project and client.project_id(project), agent=agent, session=session)
    rows = (
        [
            f"from {link['inherited_from']}" if link["inherited_from"] else _label(link["binding"]),
            _model(link["binding"]),
            output.words(link["state"]) + (f": {link['reason']['message']}" if link["reason"] else ""),
        ]
        for link in links
    )
    output.result(as_json, {"chain": links}, output.table(["Level", "Model", "State"], rows))
