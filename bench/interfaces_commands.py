"""Every command, as a person would type it."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from functools import partial
from typing import Any

import typer
from interfaces_sites import Case, Site

from tallyworks.cli.main import build

# The lines of a paragraph run in order, and leave the installation able to run them again. `{last}` is what
# the latest line with --json printed, and `{new}` is a name that no turn has used.
SCRIPT = """
--help

status

doctor

up --detach

whoami

summary

project list

project create {new}

project set --project main --language English

runs --project main

report --project main

follow --project main

log --project main

log --project main --type tests_ran

chats --project main

inbox --project main

pulls --project main

tickets list --project main

tickets import {folder}/tickets.md --project other-1

backlog --project main

rules --project main

architecture --project main

metrics --project main

story show S1 --project main

story assign S1 part1 --project main
story promote S1 --project main
story return S1 Unclear --project main

search rounding --project main --json
rate {last[results][0][id]} --helpful --project main

router

instructions list --project main

instructions show dev --project main

instructions set dev {folder}/tickets.md --project main
inbox --project main --json
deny {last[actions][0][id]} --project main

profile --project main

history --project main

hypothesis list --project main

policy check ls

policy show --project main

policy set --dev-ceiling 2 --project main

token create --project other-1
token list --project other-1 --json
token revoke {last[tokens][0][id]}

token list

repo show --project main

repo history --project main

repo ls --project main

repo cat invoices.py --project main

repo search ROUND_HALF_UP --project main

repo branches --project main

repo diff {ticketId} --project main

provider add spare --dialect openai --url {provider}
key set spare --key-env KEY
key test spare
model sync spare
model add spare/scripted --price 1/2
model set spare/scripted --context 100000
model tag spare/scripted
model off spare/scripted
model on spare/scripted
model use spare/scripted --project main --agent dev
model clear --project main --agent dev
key remove spare
provider remove spare

provider list

key list

model list

model prices {model}

model bindings --project main

model which --project main

spend

spend --by day

spend --project main

spend --project main --by model

spend --project main --mine --by session

spend --project other-1 --calls --since {since} --until {since}

spend --calls --project main --since {since} --until {since} --csv {folder}/calls.csv

budget list

budget list --project main

budget set 5 --project main --area qa
budget remove --project main --area qa

budget set --project main --monthly
budget set --project main --no-monthly

member list

member invite

workspace list

workspace create {new}

webhook add {provider} --project other-1 --json
webhook list --project other-1
webhook remove {last[id]} --project other-1

sandboxes --project main

location show --project main
"""
EXCUSED = {
    "takes as long as its agents, which agents.py times": """
        run, chat, demo, stop, resume, rearm, top-up, unblock, update, comment, approve, answer, accept,
        retrospective, sandbox, waive""",
    "works once on what agents have made": """
        merge, story archive, instructions undo, hypothesis accept, hypothesis dismiss""",
    "works once on a project's repository or place": """
        repo create, repo adopt, repo approve, repo decline, repo resume, repo promote, location set""",
    "needs a git host, a kept repository or a runner": """
        repo issues, repo clone, repo credential, location folders, location pick, location mirror,
        location release""",
    "needs a second person or installation, and reads one row": """
        login, logout, password, member set, member remove, member first, member reset-password""",
    "runs until it is interrupted": "terminal, runner",
    "stops, copies or rewrites an installation": """
        down, backup, restore, key rotate-master, key rewrap, cluster backup, cluster restore""",
}


def _names(command: Any, above: str = "") -> Iterator[str]:
    for name, below in command.commands.items():
        yield from _names(below, f"{name} ") if hasattr(below, "commands") else [above + name]


def complaints() -> Iterator[str]:
    names = set(_names(typer.main.get_command(build())))
    timed = {name for name in names if re.search(rf"^{name}( |$)", SCRIPT, re.MULTILINE)}
    excused = {name.strip() for listed in EXCUSED.values() for name in listed.split(",")}
    yield from (f"`{name}` is neither timed nor excused." for name in sorted(names - timed - excused))
    yield from (f"`{name}` is excused, but is timed or gone." for name in sorted(excused - (names - timed)))


def _run(line: str, site: Site) -> str:
    arguments = [word.format(**site.facts) for word in shlex.split(line)]
    with site.start(*arguments, env={"KEY": site.facts["key"]}) as process:
        printed, noted = process.communicate()
    # 1 is for a command that ran and fell short, as `doctor` may.
    if process.returncode > 1:
        raise subprocess.SubprocessError(f"{line}: {noted}")
    if "--json" in arguments:
        site.facts["last"] = json.loads(printed)
    return f"{len(printed):,} bytes"


def cases() -> list[list[Case]]:
    paragraphs = (paragraph.splitlines() for paragraph in SCRIPT.strip().split("\n\n"))
    return [[Case(f"tallyworks {line}", partial(_run, line)) for line in lines] for lines in paragraphs]
