"""A whole installation in a home of its own, driven as a user drives it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tallyworks.cli.client import Client

COMMAND = Path(sys.executable).with_name("tallyworks")
# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Installation:
    def __init__(self, home):
        self.home = home
        # A developer's own keys must never reach a test.
        inherited = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        self.environment = inherited | {"TALLYWORKS_HOME": str(home)}

    def start(self, *arguments, env=None, **options):
        command = [COMMAND, *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.environment | (env or {}), text=True, **pipes | options)

    def run(self, *arguments, status=0, **options):
        """Runs the command to its end and checks its exit status."""
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate()
            finally:
                process.kill()
        assert process.returncode == status, f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def up(self):
        answer = self.json("up", "--detach", "--port", "0")
        self.url, self.token = answer["url"], answer["token"]
        self.api = Client(self.url, self.token)

    def pid(self, name):
        return next(each["pid"] for each in self.json("status")["processes"] if each["name"] == name)

    def add_provider(self, name, provider, dialect="openai", price="3/15", model="scripted", facts=()):
        """Adds a scripted provider and one of its models. Returns `PROVIDER/NAME`."""
        address = ("--dialect", dialect, "--url", provider.url(dialect))
        self.run("provider", "add", name, *address, "--key-env", "KEY", env={"KEY": provider.key})
        self.run("model", "add", f"{name}/{model}", "--price", price, *facts)
        return f"{name}/{model}"


@contextmanager
def installed():
    folder = Path(tempfile.mkdtemp(prefix="tallyworks-"))
    installation = Installation(folder / "home")
    try:
        yield installation
    finally:
        installation.run("down")
        shutil.rmtree(folder)
