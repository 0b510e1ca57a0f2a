"""Deciding on stories."""

from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.options import ProjectHere, ask_here, group
from tallyworks.cli.output import Json, Problem

STANDING = "state proposed archived missing returned_because: returnedBecause"
RESULTS = f"{{ warnings results {{ reference error {{ code message }} story {{ key title {STANDING} }} }} }}"

Story = Annotated[str, typer.Argument(metavar="STORY", help="Its key, such as S3, or its title.")]

app = typer.Typer()
story = group(app, "story", "Show, promote, return and archive stories.")


def standing(found: Any) -> str:
    marks = {
        "archived": found["archived"],
        "proposed": found["proposed"],
        "returned": found["returned_because"],
    }
    return next((mark for mark, holds in marks.items() if holds), output.words(found["state"]))


def _line(found: Any) -> str:
    return f"{found['key']} ({standing(found)}): {found['title']}"


def _report(as_json: bool, outcome: Any) -> None:
    for warning in outcome["warnings"]:
        output.note(warning)
    lines = [
        each["error"]["message"] if each["error"] else _line(each["story"]) for each in outcome["results"]
    ]
    output.result(as_json, outcome, "\n".join(lines) or "There are no drafts.")
    if any(each["error"] for each in outcome["results"]):
        raise typer.Exit(output.FELL_SHORT)


@story.command()
def show(name: Story, project: ProjectHere = None, as_json: Json = False) -> None:
    """Show a story, its tickets and what it lacks."""
    query = f"""query($project: ID!, $story: String!) {{ story(projectId: $project, story: $story) {{
        key title epic requirements rules: ruleKeys modules {STANDING}
        definition_of_ready: definitionOfReady definition_of_done: definitionOfDone
        tickets {{ key title description module state blocked {{ reason }} }}
    }} }}"""
    found = ask_here(project, query, story=name)
    sections = {
        "Returned because": [found["returned_because"]],
        "Lacks": found["missing"],
        "Epic": [found["epic"]],
        "Rules": [", ".join(found["rules"])],
        "Requirements": found["requirements"],
        "Ready when": [found["definition_of_ready"]],
        "Done when": [found["definition_of_done"]],
        "Tickets": [
            f"{each['key']} ({each['module'] or 'no module'}, "
            f"{'blocked' if each['blocked'] else output.words(each['state'])}): {each['title']}"
            for each in found["tickets"]
        ],
    }
    parts = (
        "\n".join([f"{name}:", *lines]).replace("\n", "\n  ")
        for name, lines in sections.items()
        if any(lines)
    )
    output.result(as_json, found, "\n".join([_line(found), *parts]))


@story.command()
def promote(
    names: Annotated[list[str] | None, typer.Argument(metavar="STORY", help="Keys or titles.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every draft.")] = False,
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Make drafts ready. Each succeeds or fails alone."""
    if bool(names) == every:
        raise Problem("Name the stories, or give --all. `tallyworks backlog` lists them.")
    query = f"""mutation($project: ID!, $stories: [String!]) {{
        promoteStories(projectId: $project, stories: $stories) {RESULTS}
    }}"""
    _report(as_json, ask_here(project, query, stories=names or None))


@story.command()
def assign(
    name: Annotated[str, typer.Argument(metavar="STORY_OR_TICKET", help="Its key or its title.")],
    module: Annotated[str, typer.Argument(help="From `architecture`.")],
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Give a module to a story's tickets, or to one ticket."""
    query = f"""mutation($project: ID!, $assignment: AssignmentInput!) {{
        assignModules(projectId: $project, assignments: [$assignment]) {RESULTS}
    }}"""
    _report(as_json, ask_here(project, query, assignment={"reference": name, "module": module}))


@story.command("return")
def send_back(name: Story, reason: str, project: ProjectHere = None, as_json: Json = False) -> None:
    """Send a ready or proposed story back to the product owner agent, with the reason."""
    query = f"""mutation($project: ID!, $story: String!, $reason: String!) {{
        returnStory(projectId: $project, story: $story, reason: $reason) {{ key title {STANDING} }}
    }}"""
    found = ask_here(project, query, story=name, reason=reason)
    output.result(as_json, found, _line(found))


@story.command()
def archive(name: Story, project: ProjectHere = None, as_json: Json = False) -> None:
    """Take a draft out of the backlog for good."""
    query = f"""mutation($project: ID!, $story: String!) {{
        archiveStory(projectId: $project, story: $story) {{ key title {STANDING} }}
    }}"""
    found = ask_here(project, query, story=name)
    output.result(as_json, found, _line(found))
