"""Writes commands.md and settings.md from the code: `make reference`."""

import importlib
import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from tallyworks.cli import main
from tallyworks.core.settings import Environment

DOCS = Path(__file__).resolve().parent

COMMANDS = """# Commands

`make reference` writes this page from the commands themselves, and `tallyworks COMMAND --help` says the same.

- A command that needs the platform starts it. After `login`, it goes to that installation instead.
- Results go to stdout, and progress to stderr. With `--json`, stdout is one JSON document, which after a
  refusal is `{"error"}`. Money is a decimal string in US dollars, and times are in UTC.
- The exit status is 0 when it is done, 1 when it ran and fell short, and 2 for wrong usage or set-up.
- `--project NAME` defaults to this folder's project, or else to the only one, unless its row says otherwise.
"""
SETTINGS = """# Settings

`make reference` writes this page from the settings in the code.

A process reads these variables when it starts. On one machine, export them and run `tallyworks down` and
`tallyworks up`. The launcher sets the required ones itself, and so does [the chart](kubernetes.md),
whose `env` values set any other. A name that ends in `_S` is in seconds, a default in brackets shows that the
value is JSON, and an empty variable counts as unset. A project's own settings are changed with
`tallyworks project set` and `tallyworks policy set`.

## The command

| Variable | Default | Meaning |
|---|---|---|
| `TALLYWORKS_HOME` | `~/.local/share/tallyworks` | [The installation's folder](running.md#the-home). |
| `TALLYWORKS_CACHE` | `~/.cache/tallyworks` | [The fetched programs](running.md#programs), for all homes. |
"""
PACKAGES = {
    "core": "Every service",
    "gateway": "The gateway",
    "execution": "Execution",
    "broker": "The broker and the runner",
    "backlog": "The backlog",
    "metering": "Metering",
    "catalog": "The catalog",
    "cli": "The command, in a cluster",
}
# How the command hands its own options to a process, which nobody sets by hand.
INTERNAL = re.compile(r"TALLYWORKS_(HOME|RUNNER_(?!LINGER_S).*)")
VALUES = {"int": "N", "int range": "N", "str": "TEXT", "path": "PATH"}
# The head of the page explains these.
USUAL = {("--json", "Print one JSON document."), ("--project NAME", "The default is this folder's.")}


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines, ""])


def leaves(command: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    path = f"{path} {command.name}".strip()
    if not hasattr(command, "commands"):
        yield path, command
    for each in getattr(command, "commands", {}).values():
        if not each.hidden:
            yield from leaves(each, path)


def spelt(parameter: Any, context: Any) -> str:
    """As the help has it, less the names of Python's types."""
    shown = parameter.get_help_record(context)[0]
    name, _, kind = shown.removesuffix(">").partition(" <")
    kind = re.sub(r"^list\[(.*)]$", r"\1", kind)
    if parameter.param_type_name == "option":
        return f"{name} {VALUES.get(kind, kind)}".strip()
    name = kind if "|" in kind else parameter.metavar or name.upper()
    return name.strip("[].") + "..." * (parameter.nargs == -1)


def described(path: str, command: Any) -> str:
    usage, rows, context = [], [], command.context_class(command)
    for parameter in command.params:
        name, meaning = spelt(parameter, context), parameter.help or ""
        if parameter.required:
            usage.append(name)
        elif parameter.param_type_name == "argument" or (name, meaning) in USUAL:
            usage.append(f"[{name}]")
        if parameter.default and not isinstance(parameter.default, bool):
            meaning += f" The default is `{parameter.default}`."
        if meaning and (name, meaning) not in USUAL:
            rows.append([f"`{name}`", meaning])
    text = f"### {path}\n\n`{' '.join(['tallyworks', path, *usage])}`\n\n{command.help}\n"
    return f"{text}\n{table(['Takes', 'Meaning'], rows)}" if rows else text


def commands_page() -> str:
    sections = main.sections()
    index = [
        [heading, ", ".join(f"[{one.name}](#{next(leaves(one))[0].replace(' ', '-')})" for one in commands)]
        for heading, commands in sections.items()
    ]
    parts = [COMMANDS, table(["For", "Commands"], index)]
    for heading, commands in sections.items():
        parts += [f"## {heading}\n", *(described(*leaf) for each in commands for leaf in leaves(each))]
    return "\n".join(parts)


def settings_classes() -> Iterator[type[Environment]]:
    for file in sorted(DOCS.parent.glob("*/src/tallyworks/**/*.py")):
        for name in re.findall(r"^class (\w+)\((?:Environment|HostUrls)\)", file.read_text(), re.MULTILINE):
            module = file.with_suffix("").as_posix().rpartition("/src/")[2].replace("/", ".")
            yield getattr(importlib.import_module(module), name)


def default_of(field: Any) -> str:
    if field.is_required():
        return "required"
    value = field.default.get_secret_value() if isinstance(field.default, SecretStr) else field.default
    if value in (None, "") or (value == [] and field.metadata):
        return "none"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def settings_page() -> str:
    """A setting's meaning is the comment above it."""
    rows = defaultdict(list)
    for settings in settings_classes():
        source = inspect.getsource(settings)
        for comment, name in re.findall(r"^((?:    # .*\n)*)    (\w+): ", source, re.MULTILINE):
            variable = (settings.model_config["env_prefix"] + name).upper()
            if INTERNAL.fullmatch(variable):
                continue
            if not comment:
                raise ValueError(f"Say what {variable} means, in a comment above {settings.__name__}.{name}.")
            meaning = " ".join(line.removeprefix("    # ") for line in comment.splitlines())
            row = [f"`{variable}`", default_of(settings.model_fields[name]), meaning]
            rows[PACKAGES[settings.__module__.split(".")[1]]].append(row)
    header = ["Variable", "Default", "Meaning"]
    tables = (f"## {each}\n\n{table(header, rows[each])}" for each in PACKAGES.values() if rows[each])
    return "\n".join([SETTINGS, *tables])


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write())
