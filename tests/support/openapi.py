"""Compares an HTTP exchange with an OpenAPI 3.0 description. A fake may leave fields out, but invent none."""

import json
import re
from functools import cache
from pathlib import Path

TYPES = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
}


@cache
def _load(file):
    return json.loads(Path(file).read_text())


def _resolved(document, part):
    while "$ref" in part:
        _, *names = part["$ref"].split("/")
        part = document
        for name in names:
            part = part[name]
    return part


def _faults(document, schema, value, place, *, whole):
    schema = _resolved(document, schema)
    if value is None:
        return [] if schema.get("nullable") else [f"{place} may not be null"]
    if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
        return min((_faults(document, each, value, place, whole=whole) for each in choices), key=len)
    if not isinstance(value, TYPES.get(schema.get("type"), object)) or value not in schema.get(
        "enum", [value]
    ):
        return [f"{place} may not be {value!r}"]
    if isinstance(value, list):
        return [
            fault for each in value for fault in _faults(document, schema["items"], each, place, whole=whole)
        ]
    if not isinstance(value, dict):
        return []
    faults = [f"{place} lacks {name}" for name in schema.get("required", ()) if whole and name not in value]
    for name, inner in value.items():
        known = schema["properties"].get(name)
        faults += (
            _faults(document, known, inner, f"{place}.{name}", whole=whole)
            if known
            else [f"{place}.{name} is unknown"]
        )
    return faults


def check(file, method, path, query, sent, status, answer, misdescribed=()):
    """With no `status`, only the request. `misdescribed` matches the faults that are the description's."""
    document = _load(file)
    operation = document["paths"][path][method.lower()]

    def in_body(holder, value, place, whole):
        content = _resolved(document, holder).get("content")
        return (
            _faults(document, content["application/json"]["schema"], value, place, whole=whole)
            if content
            else []
        )

    parameters = [_resolved(document, each) for each in operation.get("parameters", ())]
    schemas = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    given = {name: int(text) if name.endswith("page") else text for name, text in query.items()}
    faults = _faults(document, {"properties": schemas}, given, "query", whole=True)
    faults += in_body(operation["requestBody"], sent, "request", True) if sent else []
    if status and str(status) not in operation["responses"]:
        faults.append(f"{status} is not among its answers")
    elif status:
        faults += in_body(operation["responses"][str(status)], answer, "answer", False)
    faults = [fault for fault in faults if not any(re.match(each, fault) for each in misdescribed)]
    assert not faults, (method, path, faults)
