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
# the latest line with --json printed, and `{new}` is a name that no turn has used. `guest` runs a command in
# a second person's home, `<` gives its input, and a line with `$` prepares something and is not timed.
# Nor is `draft`, which writes a story in an epic of its own.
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

draft
epic list --project main
epic rename {new} {new}-2 --project main
story archive {last[story][key]} --project main

search rounding --project main --json
rate {last[results][0][id]} --helpful --project main

router

instructions list --project main

instructions show dev --project main

instructions set dev {folder}/tickets.md --project main
inbox --project main --json
deny {last[actions][0][id]} --project main

instructions set dev - --project main < {new}
$ sleep 2
inbox --project main --json
approve {last[actions][0][id]} --project main
$ sleep 2
instructions undo dev --project main
$ sleep 2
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

repo create --branching staged --project kept-{new}
repo promote qa --project kept-{new}
repo clone {folder}/kept-{new} --project kept-{new}
repo credential get < protocol=http

$ git clone --quiet --bare {folder}/repository {folder}/{new}.git
repo adopt {folder}/{new}.git --project {new} --json
repo decline {last[plan_id]} --project {new}
repo adopt --project {new} --json
repo approve {last[plan_id]} --project {new}
run {ticketText} --project {new} --budget 5 --json
top-up 1 --project {new}
stop --project {new}
merge {last[tickets][0][id]} --project {new}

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

member invite --json
guest login {last[link]} --name p{new} < {new}
guest password < {new} {new}
member set p{new} viewer
member reset-password p{new}
guest logout
member remove p{new}

key rewrap --url {url}

workspace list

workspace create {new}

webhook add {provider} --project other-1 --json
webhook list --project other-1
webhook remove {last[id]} --project other-1

sandboxes --project main

location show --project main

location folders {folder}/repository/lib

project create placed-{new}
location set runner --project placed-{new}
location mirror {folder}/mirror --project placed-{new}
location release --project placed-{new}
"""
EXCUSED = {
    "takes as long as its agents, which agents.py times": "chat, demo, retrospective, sandbox",
    "sets agents to work again": "resume, rearm, unblock, update, comment, answer, accept, waive",
    "works once on what agents have made": "hypothesis accept, hypothesis dismiss",
    "needs a git host or a runner": "repo issues, location pick",
    "needs a step that failed": "repo resume",
    "needs an installation that has no account": "member first",
    "runs until it is interrupted": "terminal, runner",
    "stops, copies or rewrites an installation": """
        down, backup, restore, key rotate-master, cluster backup, cluster restore""",
}


def _names(command: Any, above: str = "") -> Iterator[str]:
    for name, below in command.commands.items():
        yield from _names(below, f"{name} ") if hasattr(below, "commands") else [above + name]


def complaints() -> Iterator[str]:
    names = set(_names(typer.main.get_command(build())))
    timed = {name for name in names if re.search(rf"^(guest )?{name}( |$)", SCRIPT, re.MULTILINE)}
    excused = {name.strip() for listed in EXCUSED.values() for name in listed.split(",")}
    yield from (f"`{name}` is neither timed nor excused." for name in sorted(names - timed - excused))
    yield from (f"`{name}` is excused, but is timed or gone." for name in sorted(excused - (names - timed)))


def _words(line: str, site: Site) -> list[str]:
    return [word.format(**site.facts) for word in shlex.split(line)]


def _prepare(line: str, site: Site) -> str:
    return subprocess.check_output(_words(line, site), text=True)


def _draft(site: Site) -> str:
    named = dict.fromkeys(("title", "epic"), site.facts["new"])
    site.facts["last"] = site.api.change(site.facts["projectId"], "saveStory", "{ story { key } }", **named)
    return ""


def _run(line: str, site: Site) -> str:
    command, _, typed = line.removeprefix("guest ").partition(" < ")
    arguments = _words(command, site)
    person = site.guest if line.startswith("guest ") else site
    secrets = {"KEY": site.facts["key"], "TALLYWORKS_SERVICE_TOKEN": site.facts["serviceToken"]}
    with person.start(*arguments, env=secrets, stdin=subprocess.PIPE) as process:
        printed, noted = process.communicate("\n".join(_words(typed, site)))
    # 1 is for a command that ran and fell short, as `doctor` may.
    if process.returncode > 1:
        raise subprocess.SubprocessError(f"{line}: {noted}")
    if "--json" in arguments:
        site.facts["last"] = json.loads(printed)
    return f"{len(printed):,} bytes"


def _case(line: str) -> Case:
    if line == "draft":
        return Case("", _draft)
    if line.startswith("$ "):
        return Case("", partial(_prepare, line.removeprefix("$ ")))
    return Case(f"tallyworks {line}", partial(_run, line))


def cases() -> list[list[Case]]:
    return [list(map(_case, paragraph.splitlines())) for paragraph in SCRIPT.strip().split("\n\n")]
