"""`up`, `down`, `status` and `doctor`. Each imports the launcher itself, so other commands start faster."""

import signal
from dataclasses import asdict
from typing import Annotated

import typer

from tallyworks.cli import output
from tallyworks.cli.local import Home
from tallyworks.cli.output import Json

app = typer.Typer()

Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return once it is up, and leave it running.")]
Port = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="The gateway's port; 0 picks one. By default the last given, or 7420."
    ),
]


@app.command()
def up(detach: Detach = False, port: Port = None, as_json: Json = False) -> None:
    """Start the platform on this machine, and print a sign-in link."""
    from tallyworks.cli.local import launcher

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)

    home = Home.default()
    connection, started = launcher.up(home, port)
    stays = started and not detach

    def report() -> None:
        if port and not connection.url.endswith(f":{port}"):
            output.note(f"It is already running on another port. To use {port}, run `tallyworks down` first.")
        text = (
            f"Tallyworks is {'running' if started else 'already running'} at {connection.url}\n"
            f"Sign in (the link works once): {connection.sign_in_link()}\n"
            f"{'Ctrl-C' if stays else '`tallyworks down`'} stops it."
        )
        if as_json:
            output.note(text)
        output.result(as_json, asdict(connection), text)

    if not stays:
        report()
    elif not launcher.attend(home, report):
        output.note(f"The supervisor was ended, so everything is stopped. See {home.log('supervisor')}.")
        raise typer.Exit(output.FELL_SHORT)


@app.command()
def down(as_json: Json = False) -> None:
    """Stop the platform. Its data stays."""
    from tallyworks.cli.local import launcher

    stopped = launcher.down(Home.default())
    output.result(
        as_json, {"stopped": stopped}, f"Tallyworks {'is stopped' if stopped else 'was not running'}."
    )


@app.command()
def status(as_json: Json = False) -> None:
    """Show each process of the platform, and whether it is healthy."""
    from tallyworks.cli.local import health, launcher

    home = Home.default()
    with launcher.explained(home):
        statuses, supervised = health.statuses(home), home.is_supervised()
    rows = [
        (s.name, s.pid, "healthy" if s.healthy else "unhealthy" if s.pid else "stopped") for s in statuses
    ]
    table = output.table(("Process", "Pid", "State"), rows)
    output.result(as_json, {"processes": [asdict(each) for each in statuses]}, table)
    if supervised and all(each.healthy for each in statuses):
        if url := home.recall("url"):
            output.note(f"Tallyworks is running at {url}")
        return
    if supervised:
        output.note(f"The logs are in {home.path / 'logs'}.")
    elif any(each.pid for each in statuses):
        output.note("The supervisor is gone, so nothing is restarted. `tallyworks up` starts afresh.")
    else:
        output.note("Tallyworks is not running. `tallyworks up` starts it.")
    raise typer.Exit(output.FELL_SHORT)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check that this machine can run the platform and its sandboxes."""
    from tallyworks.cli.local.doctor import examine

    checks = examine(Home.default())
    rows = [(c.name, "ok" if c.ok else "FAILED" if c.required else "warning", c.detail) for c in checks]
    table = output.table(("Check", "Result", "Detail"), rows)
    output.result(as_json, {"checks": [asdict(check) for check in checks]}, table)
    if any(check.required and not check.ok for check in checks):
        raise typer.Exit(output.WRONG_USAGE)
