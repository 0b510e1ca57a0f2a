"""Every query in the web client's source, with the variables that its screen would give it."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import graphql
from interfaces_sites import Case, Site

SOURCE = Path(__file__).parents[1] / "web/src"
# Other variables are the site's facts of the same name. One that may be null and is in neither stays null.
VARIABLES = {
    "agent": "dev",
    "command": "ls",
    "estimates": True,
    "inWorkspace": True,
    "isPrompt": False,
    "name": "dev",
    "needsTools": True,
    "path": "",
    "ref": "",
    "rule": "",
    "story": "S1",
    "text": "rounding",
    "totals": True,
}
DIMENSIONS = ("DAY", "AGENT", "MODEL", "PROJECT", "PROVIDER", "PERSON")
# A query is timed once for each of these.
VARIANTS: dict[str, list[dict[str, Any]]] = {
    "CitedEvent": [{"after": "5"}],
    "Entries": [{}, {"path": "lib/part0/group0"}],
    "Events": [{"ticketId": None, "latest": True}, {"sessionId": "{runId}"}],
    "FileContent": [{"path": "invoices.py"}],
    "MountedFolder": [{"path": "{folder}/repository/lib"}],
    "SpendBy": [{"by": by} | where for by in DIMENSIONS for where in ({}, {"projectId": None})],
    "SpendTotal": [{}, {"projectId": None}],
}
EXCUSED = {"RunnerFolder": "needs a runner"}

_texts = (file.read_text() for file in sorted(SOURCE.rglob("*.ts*")))
_DEFINITIONS: dict[str, Any] = {
    definition.name.value: definition
    for text in _texts
    for written in re.findall(r"graphql\(\s*`([^`]+)`", text)
    for definition in graphql.parse(written).definitions
}
_DOCUMENTS = graphql.separate_operations(graphql.DocumentNode(definitions=tuple(_DEFINITIONS.values())))
QUERIES = {
    name: graphql.print_ast(document)
    for name, document in _DOCUMENTS.items()
    if _DEFINITIONS[name].operation is graphql.OperationType.QUERY
}


def complaints() -> Iterator[str]:
    """A new query is timed as it is, and ends the benchmark with a refusal if it lacks a variable."""
    return (f"The query {name} is gone." for name in sorted((EXCUSED | VARIANTS).keys() - QUERIES.keys()))


def _filled(value: Any, site: Site) -> Any:
    return value.format(**site.facts) if isinstance(value, str) else value


def _ask(name: str, variant: dict[str, Any], site: Site) -> str:
    known = VARIABLES | site.facts | {key: _filled(value, site) for key, value in variant.items()}
    declared = (each.variable.name.value for each in _DEFINITIONS[name].variable_definitions or ())
    variables = {each: known[each] for each in declared if each in known}
    answer = site.http.post("/graphql", json={"query": QUERIES[name], "variables": variables})
    if errors := answer.json().get("errors"):
        raise ValueError(f"{name}: {errors[0]['message']}")
    return f"{len(answer.content):,} bytes"


def cases() -> list[list[Case]]:
    return [
        [Case(f"query {name} {json.dumps(variant) if variant else ''}".strip(), partial(_ask, name, variant))]
        for name in QUERIES
        if name not in EXCUSED
        for variant in VARIANTS.get(name, [{}])
    ]
