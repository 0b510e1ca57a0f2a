"""Reading a project's repository without a clone."""

from typing import Annotated, Any

import typer

from tallyworks.cli import output
from tallyworks.cli.options import ProjectHere, Ticket, ask_here
from tallyworks.cli.output import Json

Ref = Annotated[str, typer.Option(help="A branch, tag or commit. The default is where work starts.")]
Within = Annotated[str, typer.Argument(help="Only this file or folder.")]

commands = typer.Typer()


def _ask(project: str | None, name: str, selection: str, **texts: str) -> Any:
    declared = "".join(f", ${each}: String!" for each in texts)
    passed = "".join(f", {each}: ${each}" for each in texts)
    query = f"query($project: ID!{declared}) {{ {name}(projectId: $project{passed}) {{ cut {selection} }} }}"
    return ask_here(project, query, **texts)


def _print(found: Any, lines: list[str], as_json: bool, if_cut: str) -> None:
    output.result(as_json, found, "\n".join(lines))
    if found["cut"]:
        output.note(f"This was cut short. {if_cut}")


@commands.command("ls")
def list_folder(path: Within = "", ref: Ref = "", project: ProjectHere = None, as_json: Json = False) -> None:
    """List a folder."""
    selection = "commit entries { path kind size_bytes: sizeBytes }"
    found = _ask(project, "repositoryTree", selection, path=path, ref=ref)
    lines = [each["path"] + "/" * (each["kind"] == "FOLDER") for each in found["entries"]]
    _print(found, lines, as_json, "The folder has more.")


@commands.command("cat")
def print_file(
    path: Annotated[str, typer.Argument(help="From the repository's root.")],
    ref: Ref = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Print a file."""
    found = _ask(project, "repositoryFile", "commit text binary size_bytes: sizeBytes", path=path, ref=ref)
    size = f"It has {found['size_bytes']:,} bytes."
    text = f"The file is binary. {size}" if found["binary"] else found["text"].removesuffix("\n")
    _print(found, [text], as_json, size)


@commands.command()
def search(
    text: Annotated[str, typer.Argument(help="Plain text, not a pattern.")],
    path: Within = "",
    ref: Ref = "",
    project: ProjectHere = None,
    as_json: Json = False,
) -> None:
    """Find the lines that hold a text, in any case."""
    selection = "commit matches { path line text } scanned_files: scannedFiles skipped_files: skippedFiles"
    found = _ask(project, "repositorySearch", selection, text=text, path=path, ref=ref)
    lines = [f"{each['path']}:{each['line']}:{each['text']}" for each in found["matches"]]
    _print(found, lines or ["No line holds that."], as_json, "Give a longer text, or a folder.")
    output.note(
        f"Searched {found['scanned_files']:,} files. Binary or too large: {found['skipped_files']:,}."
    )


@commands.command()
def branches(project: ProjectHere = None, as_json: Json = False) -> None:
    """List the branches, starting with the one that work starts from."""
    found = _ask(project, "repositoryBranches", "base total branches { name commit }")
    lines = [f"{each['commit'][:12]}  {each['name']}" for each in found["branches"]]
    _print(found, lines, as_json, f"There are {found['total']:,}.")


@commands.command()
def diff(ticket: Ticket, path: Within = "", project: ProjectHere = None, as_json: Json = False) -> None:
    """Show what a ticket's pull request changes."""
    files = "path old_path: oldPath status insertions deletions binary cut hunks { header lines }"
    found = _ask(project, "pullRequestDiff", f"base commit files {{ {files} }}", ticket=ticket, path=path)
    lines = []
    for file in found["files"]:
        name = " → ".join(filter(None, (file["old_path"], file["path"])))
        size = "binary" if file["binary"] else f"+{file['insertions']} -{file['deletions']}"
        lines.append(f"{name} ({file['status'].lower()}, {size}{', cut' * file['cut']})")
        lines += [line for hunk in file["hunks"] for line in (hunk["header"], *hunk["lines"])]
    _print(found, lines, as_json, "Give one file's path to see more of it.")
