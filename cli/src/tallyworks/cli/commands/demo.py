"""The demo: the real platform, with a scripted model."""

import os
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from tallyworks.cli import following, merging, options, output, reports, talking
from tallyworks.cli.client import Client
from tallyworks.cli.commands import chat, run, tickets
from tallyworks.cli.commands.projects import create_project
from tallyworks.cli.commands.providers import save_key
from tallyworks.cli.output import Json, Problem

app = typer.Typer()

MODEL = "scripted/demo"
PRICE = {"input": "3", "output": "15"}
NOTICE = (
    "This is a demo. The model is scripted and its prices are made up: it needs no key and costs nothing.\n"
    "The services, the sandboxes, git, the tests and the ledger are real."
)


@app.command()
def demo(
    idea: Annotated[bool, typer.Option("--idea", help="The whole team, from an idea to merges.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Stay up at the end, for the web client.")] = False,
    as_json: Json = False,
) -> None:
    """Run a sample with a scripted model. It needs no key, and leaves your own data alone."""
    from tallyworks.cli.local import Home, launcher
    from tallyworks.cli.samples import invoices, shortener
    from tallyworks.scripted import Model, ScriptedProvider

    output.note(NOTICE)
    folder = Path(tempfile.mkdtemp(prefix="tallyworks-demo-")).resolve()
    sample = shortener if idea else invoices
    repository = _commit_files(folder / ("links" if idea else "invoices"), sample.FILES)
    os.environ["TALLYWORKS_HOME"] = str(folder / "home")
    succeeded = False
    try:
        with ScriptedProvider(sample.script, {"demo": Model(PRICE["input"], PRICE["output"])}) as provider:
            connection, _ = launcher.up(Home.default(), port=0)
            client = Client(connection.url, connection.token)
            _add_model(client, provider.url("anthropic"), provider.key)
            if idea:
                report, steps = _play_idea(client, repository, shortener.IDEA)
            else:
                report, steps = _play_ticket(client, repository, invoices.TICKET)
            succeeded = all(ticket["outcome"] in reports.DONE for ticket in report["tickets"])
            if keep:
                link = client.ask("mutation { createSignInLink }")
                output.note(f"\nLook around at {link}\nEnter ends the demo.")
                sys.stdin.readline()
    finally:
        launcher.down(Home.default())
        if not succeeded and (logs := folder / "home" / "logs").exists():
            output.note(f"The demo's logs are kept in {logs.rename(folder / 'logs')}.")
        shutil.rmtree(folder / "home", ignore_errors=True)
    following.finish(report, as_json, steps)


def _play_ticket(client: Client, repository: Path, ticket: str) -> tuple[Any, list[str]]:
    project_id = create_project(client, repository.name, str(repository), "0", made_by_run=True)["id"]
    imported = tickets.send(client, project_id, text=ticket)["tickets"]
    report = following.follow_own(run.start(client, project_id, imported, "1.00", MODEL, first=False))
    return report, [
        f"Look: git -C {repository} log --patch -1 {report['tickets'][0]['branch'] or ''}",
        'Then, with an API key, in your own repository: tallyworks run "What to change" --budget 2',
    ]


def _play_idea(client: Client, repository: Path, idea: str) -> tuple[Any, list[str]]:
    project_id = create_project(client, repository.name, str(repository), "40", made_by_run=False)["id"]
    output.note(f"The person's part is played too: they agree to everything, and merge.\n\n> {idea}")
    talk = chat.start(client, project_id, idea, MODEL)
    talk.hear = _agree
    with redirect_stdout(sys.stderr):
        ended = talk.until_over(started=True)
    if ended["state"] == "ACTIVE":
        raise Problem("The demo's chat did not come to a plan.")
    merged, _ = merging.merge_ready(client, project_id, chat.follow_work(talk, ended["runId"]))
    for each in merged:
        output.note(merging.said(each))
    return reports.load(client, project_id, ended["runId"]), [
        f"Try it: cd {repository} && python3 -m web links.db 8000",
        'Then, with an API key: tallyworks chat "What you want built" --budget 20',
    ]


def _agree(prompt: str) -> str:
    if prompt == talking.FREE:
        raise EOFError
    said = "y" if prompt == talking.APPROVE else ""
    output.note(prompt + said)
    return said


def _commit_files(repository: Path, files: dict[str, str]) -> Path:
    repository.mkdir()
    for name, text in files.items():
        (repository / name).write_text(text)
    identity = ("-c", "user.name=Tallyworks", "-c", "user.email=tallyworks@localhost")
    commit = (*identity, "commit", "--no-verify", "--no-gpg-sign", "--message", "Start")
    for arguments in (("init", "--initial-branch=main"), ("add", "--force", "."), commit):
        if (done := options.git(repository, *arguments)).returncode:
            raise Problem(f"git could not make the sample repository: {done.stderr.strip()}")
    return repository


def _add_model(client: Client, url: str, key: str) -> None:
    provider = (
        'mutation($url: String!) { saveProvider(name: "scripted", dialect: ANTHROPIC, url: $url) { name } }'
    )
    client.ask(provider, url=url)
    save_key(client, "scripted", key)
    model = "mutation($model: String!, $facts: FactsInput) { addModel(model: $model, facts: $facts) { id } }"
    client.ask(model, model=MODEL, facts={"price": PRICE})
