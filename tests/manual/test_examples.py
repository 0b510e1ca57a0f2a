"""Runs the manual's examples, page by page, on one installation. Each page gets a project of its own."""

import asyncio
import json
import os
import pty
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from support.installation import COMMAND, installed
from support.manual import PAGES, examples, words
from support.processes import eventually
from support.repositories import DONE, Repository, shell, team, title_of, write
from support.webhooks import receiving
from tallyworks.cli import main
from tallyworks.scripted import Model, Reply, ScriptedProvider, call

# These are only parsed, by `test_pages.py`.
NOT_RUN = {
    r"\b(docker|helm|kubectl) |localhost:7420": "It needs a cluster",
    r"ANTHROPIC_API_KEY": "It needs a paid key",
    r"^gh |github\.com": "It needs GitHub",
    r"\bmini ": "It is another product",
    r"^(make|uv|pipx?) |\.venv/bin|bench/": "It builds, tests or times this checkout",
    r"^tallyworks (demo|runner)|NEW_FOLDER|tallyworks\.example": "It needs a second installation",
    r"^curl -N|-m tallyworks\.scripted": "It stays until it is interrupted, or talks to one that does",
}
MODEL = "lab/scripted"
# By a ticket's title: one that needs an approval in ask mode, and one that the scanner blocks.
DEVELOPER = {
    "Tidy up": [shell("rm -rf build"), DONE],
    "Use a shell": [
        write("go.py", "import subprocess, sys\nsubprocess.call(sys.argv[1], shell=True)\n"),
        DONE,
        call("report_blocked", reason="The shell is meant."),
    ],
}
PASSWORD = "a long enough password\n"
# What stands for something that an earlier command has printed.
PRINTED = {"ID": r"\b[0-9a-f]{28}\b[\w-]*", "LINK": r"http://\S+", "THE_TOKEN": r"tw_\S+"}


def is_run(language, text):
    if language == "sh":
        return not any(re.search(pattern, text.partition(" # ")[0]) for pattern in NOT_RUN)
    return language in ("python", "markdown")


def script(request):
    if not {"report_done", "submit_verdict"} & set(request.tools):
        return Reply("Tell me more.")
    return team(*DEVELOPER.get(title_of(request), [write(), DONE]))(request)


@pytest.fixture(scope="module")
def provider():
    with ScriptedProvider(script, {"scripted": Model("3", "15")}) as started:
        yield started


@pytest.fixture(scope="module")
async def receiver():
    async with receiving() as started:
        yield started


@pytest.fixture(scope="module")
def tallyworks(provider):
    with installed() as installation:
        # The examples switch on hosted models, whose lists must not be fetched.
        installation.environment["TALLYWORKS_CATALOG_SYNC_HOURS"] = "0"
        installation.up()
        installation.add_provider("lab", provider)
        yield installation


class Reader:
    """Someone who types a page's examples into one shell, with stand-ins for what is theirs to supply."""

    def __init__(self, page, tallyworks, provider, receiver, folder):
        self.receiver = receiver
        self.printed = ""
        self.names = {}
        self.project = f"shop-{page}"
        self.folder = Repository.make(folder / "shop", {"README.md": "Totals are rounded to cents.\n"}).path
        path = f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = tallyworks.environment | {"PATH": path, "LAB_KEY": provider.key}
        self.stand_ins = {
            "--project shop": f"--project {self.project}",
            "~/your/repository": str(self.folder),
            "~/code/shop": str(self.folder),
            "/srv/code/shop": str(self.folder),
            "http://gpu-box:8000/v1": provider.url("openai"),
            "https://ops.example.com": receiver.url,
            "http://127.0.0.1:7420": tallyworks.url,
            "PROVIDER/NAME": MODEL,
            "waive TICKET": "waive 'Use a shell'",
        }
        for name in ("backlog.csv", "Jira.csv", "tickets.md"):
            (self.folder / name).write_text("Summary\nAdd a note\n")

    def filled(self, text):
        for shown, real in self.stand_ins.items():
            text = text.replace(shown, real)
        return re.sub(
            rf"\b({'|'.join(PRINTED)})\b", lambda m: re.findall(PRINTED[m[1]], self.printed)[-1], text
        )

    def type(self, line, typed="", status=0):
        line = self.filled(line)
        assert not re.search(r"://(?!127\.0\.0\.1:)", line), "Give it a stand-in, or add it to NOT_RUN."
        # Starting the command costs more than most of them do. But a backup takes over the signals.
        if re.match(r"tallyworks (?!backup|approve --always)", line):
            arguments = words(line)[1:]
            with chdir(self.folder), patch.dict(os.environ, self.environment, clear=True):
                done = CliRunner().invoke(main.build(arguments[0]), arguments, typed, catch_exceptions=False)
            assert done.exit_code == status, f"{line}\n{done.output}"
            said = done.stdout
        else:
            said = self._in_bash(line, typed)
        self.printed += said
        return said

    def _in_bash(self, line, typed):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed.encode())
        state = self.folder.parent / "state"
        command = ["bash", "-aec", f"set -o pipefail; {line}\nenv -0 > {state}"]
        options = {"cwd": self.folder, "env": self.environment, "stdin": terminal}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        os.close(keyboard)
        os.close(terminal)
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
        assert '"errors"' not in done.stdout
        self.environment = dict(each.split("=", 1) for each in state.read_text().split("\0")[:-1])
        self.folder = Path(self.environment["PWD"])
        return done.stdout

    def prepare(self, text):
        """Brings about what the page's sentences take for granted. Returns what the example is to be told."""
        if text.startswith("tallyworks inbox"):
            if "autonomy: ask" in self.printed:
                self.type("tallyworks run 'Tidy up' --budget 1", status=1)
            eventually(lambda: "tallyworks approve" in self.type("tallyworks inbox"))
        elif text.startswith("tallyworks model use"):
            self.type(f"tallyworks model on {words(text)[3]}")
        elif text.startswith("tallyworks waive"):
            self.type("tallyworks run 'Use a shell' --budget 1", status=1)
        elif "reset-password" in text:
            self.type("tallyworks logout")
        elif "Webhook(secret)" in text:
            for each in json.loads(self.type("tallyworks webhook list --json"))["webhooks"]:
                self.type(f"tallyworks webhook remove {each['id']}")
            added = json.loads(self.type(f"tallyworks webhook add {self.receiver.url} --json"))
            self.type("tallyworks run 'Add a note' --budget 0.000001", status=1)
            eventually(lambda: self.receiver.requests)
            self.names["secret"] = added["secret"]
            self.names["headers"], self.names["body"] = self.receiver.requests[0]
        return "y\n" if "approve" in text else PASSWORD * text.startswith("tallyworks login")

    def follow(self, page):
        repository = "" if page == "repositories" else "--repo ."
        self.type(f"tallyworks project create {self.project} {repository} --budget 100")
        self.type(f"tallyworks model use {MODEL}")
        try:
            for language, text in (each for each in examples(page) if is_run(*each)):
                typed = self.prepare(text)
                if language == "sh":
                    self.type(text, typed)
                elif language == "markdown":
                    (self.folder / "example.md").write_text(text)
                    assert (
                        len(json.loads(self.type("tallyworks tickets import example.md --json"))["tickets"])
                        > 1
                    )
                else:
                    with patch.dict(os.environ, self.environment, clear=True):
                        exec(self.filled(text), self.names)
        finally:
            self.type("tallyworks logout")


@pytest.mark.parametrize("page", [page for page in PAGES if any(is_run(*each) for each in examples(page))])
async def test_a_pages_examples_work(page, tallyworks, provider, receiver, tmp_path):
    if page == "api" and not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("This page's examples need curl and jq.")
    await asyncio.to_thread(Reader(page, tallyworks, provider, receiver, tmp_path).follow, page)
