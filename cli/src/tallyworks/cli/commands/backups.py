"""`backup` and `restore`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from tallyworks.cli import output, remote
from tallyworks.cli.local import Home
from tallyworks.cli.output import Json

app = typer.Typer()
in_pod = typer.Typer(help="For operators, inside an execution pod on Kubernetes.", no_args_is_help=True)
app.add_typer(in_pod, name="cluster")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, such as tallyworks.tar.")],
    as_json: Json = False,
) -> None:
    """Save this machine's installation in one file, also while it works."""
    from tallyworks.cli.local import backups

    remote.require_local()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    backups.back_up(Home.default(), file.absolute())
    text = f"Saved {file}. It opens your provider keys, so keep it as you keep them."
    output.result(as_json, {"file": str(file.absolute()), "bytes": file.stat().st_size}, text)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `tallyworks backup`.")], as_json: Json = False
) -> None:
    """Make a new installation from a backup, in an empty TALLYWORKS_HOME."""
    from tallyworks.cli.local import backups

    home = Home.default()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    backups.restore(home, file)
    text = (
        f"Restored into {home.path}. `tallyworks up` starts it, and resumes the runs that were under way.\n"
        "Stop the original first, or both will work on them."
    )
    output.result(as_json, {"home": str(home.path)}, text)


@in_pod.command("backup")
def back_up_cluster() -> None:
    """Write a backup of the installation to standard output, also while it works."""
    from tallyworks.cli import cluster

    if sys.stdout.isatty():
        raise output.Problem("A terminal would spoil it. Leave out kubectl's -t, and redirect it to a file.")
    cluster.back_up(sys.stdout.buffer)


@in_pod.command("restore")
def restore_cluster() -> None:
    """Fill a release that was installed with restoring=true, from a backup on standard input."""
    from tallyworks.cli import cluster

    cluster.restore(sys.stdin.buffer)
    output.note("Restored. Stop the original, and then upgrade this release with restoring=false.")
