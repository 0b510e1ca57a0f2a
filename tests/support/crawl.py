"""Queries built from the real schema, and the spans of what they cause."""

import asyncio
import json
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import graphql
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tallyworks.core import telemetry
from tallyworks.gateway.api import schema

PLAIN = {"Boolean": False, "Int": 1, "Float": 1, "Count": 1, "Money": "1"}


@cache
def api():
    return graphql.build_schema(str(schema.build_schema()))


def everything(field, within=()):
    """A selection of all that a field's type holds."""
    kind = graphql.get_named_type(field.type)
    if graphql.is_leaf_type(kind):
        return ""
    inner = (
        f"{name} {everything(each, (*within, kind))}"
        for name, each in kind.fields.items()
        if graphql.get_named_type(each.type) not in within
    )
    return f"{{ {' '.join(inner)} }}"


def _literals(name, argument, known):
    kind = graphql.get_named_type(argument.type)
    if name in known:
        return [json.dumps(known[name])]
    if graphql.is_enum_type(kind):
        return list(kind.values)
    if graphql.is_input_object_type(kind) and graphql.is_list_type(graphql.get_nullable_type(argument.type)):
        return ["[]"]
    return [json.dumps(PLAIN.get(kind.name, "x"))] if graphql.is_required_argument(argument) else []


def operations(root, name, known):
    """A root field with all of its answer, as often as it takes to try every value of its enums.

    An argument takes its value from `known`. One that is not there is made up if it is required.
    """
    field = getattr(api(), f"{root}_type").fields[name]
    choices = [
        [f"{argument}: {literal}" for literal in _literals(argument, declared, known)]
        for argument, declared in field.args.items()
    ]
    for turn in range(max([1, *map(len, choices)])):
        chosen = [values[turn % len(values)] for values in choices if values]
        arguments = f"({', '.join(chosen)})" if chosen else ""
        yield f"{root} {{ {name}{arguments} {everything(field)} }}"


def leaves(value, path=()):
    """Each plain value in an answer, after the keys that lead to it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


async def stream(person, query, variables, *, rests):
    """What a subscription sends until runs have come to rest that many times."""
    body, heard = {"query": query, "variables": variables}, []
    headers = person.headers | {"Accept": "text/event-stream"}
    async with asyncio.timeout(120), person.http.post("/graphql", json=body, headers=headers) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                heard.append(json.loads(line[6:]))
                rests -= b'"run_rested"' in line
                if not rests:
                    return heard
    raise AssertionError(f"The subscription ended early: {heard}")


@contextmanager
def recorded_spans():
    """Every service in this process records its spans in the exporter that this yields."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with patch.object(telemetry, "tracer", provider.get_tracer("test")):
        yield exporter
