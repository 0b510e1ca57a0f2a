"""The demo: the real platform, with a scripted model."""

import os
import shutil
import tempfile
from pathlib import Path

import typer

from tallyworks.cli import following, options, output, reports
from tallyworks.cli.client import Client, connect
from tallyworks.cli.commands import run, tickets
from tallyworks.cli.commands.projects import create_project
from tallyworks.cli.output import Json, Problem

app = typer.Typer()

MODEL = "scripted/demo"
PRICE = {"input": "3", "output": "15"}
NOTICE = (
    "This is a demo. The model is scripted and its prices are made up: it needs no key and costs nothing.\n"
    "The services, the sandboxes, git, the tests and the ledger are real."
)


@app.command()
def demo(as_json: Json = False) -> None:
    """Run a sample ticket with a scripted model. It needs no key, and leaves your own data alone."""
    from tallyworks.cli import sample
    from tallyworks.cli.local import Home, launcher
    from tallyworks.scripted import Model, ScriptedProvider

    output.note(NOTICE)
    folder = Path(tempfile.mkdtemp(prefix="tallyworks-demo-")).resolve()
    repository = _commit_files(folder / "invoices", sample.FILES)
    os.environ["TALLYWORKS_HOME"] = str(folder / "home")
    succeeded = False
    try:
        with ScriptedProvider(sample.script, {"demo": Model(PRICE["input"], PRICE["output"])}) as provider:
            client = connect()
            _add_model(client, provider.url("anthropic"), provider.key)
            project_id = create_project(client, "invoices", str(repository), "0", made_by_run=True)["id"]
            imported = tickets.send(client, project_id, text=sample.TICKET)["tickets"]
            follower = run.start(client, project_id, imported, "1.00", MODEL, first=False)
            report = following.follow_own(follower)
            succeeded = report["tickets"][0]["outcome"] in reports.DONE
    finally:
        launcher.down(Home.default())
        if not succeeded and (logs := folder / "home" / "logs").exists():
            output.note(f"The demo's logs are kept in {logs.rename(folder / 'logs')}.")
        shutil.rmtree(folder / "home", ignore_errors=True)
    steps = [
        f"Look: git -C {repository} log --patch -1 {report['tickets'][0]['branch'] or ''}",
        'Then, with an API key, in your own repository: tallyworks run "What to change" --budget 2',
    ]
    following.finish(report, as_json, steps)


def _commit_files(repository: Path, files: dict[str, str]) -> Path:
    repository.mkdir()
    for name, text in files.items():
        (repository / name).write_text(text)
    identity = ("-c", "user.name=Tallyworks", "-c", "user.email=tallyworks@localhost")
    commit = (*identity, "commit", "--no-verify", "--no-gpg-sign", "--message", "Add invoice totals")
    for arguments in (("init", "--initial-branch=main"), ("add", "--force", "."), commit):
        if (done := options.git(repository, *arguments)).returncode:
            raise Problem(f"git could not make the sample repository: {done.stderr.strip()}")
    return repository


def _add_model(client: Client, url: str, key: str) -> None:
    provider = (
        'mutation($url: String!) { saveProvider(name: "scripted", dialect: ANTHROPIC, url: $url) { name } }'
    )
    client.ask(provider, url=url)
    client.ask('mutation($key: String!) { saveKey(provider: "scripted", key: $key) }', key=key)
    model = "mutation($model: String!, $facts: FactsInput) { addModel(model: $model, facts: $facts) { id } }"
    client.ask(model, model=MODEL, facts={"price": PRICE})
