"""Refuses a request that is too fast, long, deep, wide or costly, before any work that grows with it.

Strawberry's own limiters follow a fragment each time it is spread, which can take for ever.
"""

import json
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import graphql
from strawberry.extensions import SchemaExtension

from tallyworks.core.errors import Refusal, too_large
from tallyworks.core.records import MAX_PAGE

MAX_CHARACTERS = 20_000
MAX_TOKENS = 3000
MAX_DEPTH = 16
MAX_ALIASES = 50
MAX_FIELDS = 400
MAX_ROOT_FIELDS = 20
# Fields in the answer, if every page is full.
MAX_COST = 30_000
MAX_VALUES = 50_000

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


@dataclass(frozen=True)
class Size:
    depth: int = 0
    aliases: int = 0
    fields: int = 0
    cost: int = 0
    # The fields at its own level.
    width: int = 0

    def beside(self, other: "Size") -> "Size":
        return Size(
            max(self.depth, other.depth),
            self.aliases + other.aliases,
            self.fields + other.fields,
            self.cost + other.cost,
            self.width + other.width,
        )


def _cost(field: graphql.FieldNode, inner: int) -> int:
    """A page counts as the largest, unless its size is written out."""
    if field.name.value == "nodes":
        return 1 + MAX_PAGE * inner
    for argument in field.arguments or ():
        if argument.name.value == "first" and isinstance(argument.value, graphql.IntValueNode):
            return 1 + inner * min(abs(int(argument.value.value[:9])), MAX_PAGE) // MAX_PAGE
    return 1 + inner


def sizes(document: graphql.DocumentNode) -> Iterator[Size]:
    """Of each operation and fragment, with fragments spread out."""
    fragments = {
        each.name.value: each
        for each in document.definitions
        if isinstance(each, graphql.FragmentDefinitionNode)
    }
    known: dict[str, Size] = {}

    def spread(name: str) -> Size:
        if name not in known:
            # Stands while the fragment is measured. Validation refuses a cycle.
            known[name] = Size()
            known[name] = measure(fragments[name].selection_set) if name in fragments else Size()
        return known[name]

    def measure(selections: graphql.SelectionSetNode | None) -> Size:
        total = Size()
        for each in selections.selections if selections else ():
            if isinstance(each, graphql.FieldNode):
                inner = measure(each.selection_set)
                cost = _cost(each, inner.cost)
                size = Size(inner.depth + 1, inner.aliases + bool(each.alias), inner.fields + 1, cost, 1)
            elif isinstance(each, graphql.FragmentSpreadNode):
                size = spread(each.name.value)
            else:
                assert isinstance(each, graphql.InlineFragmentNode)
                size = measure(each.selection_set)
            total = total.beside(size)
        return total

    for definition in document.definitions:
        if isinstance(definition, graphql.OperationDefinitionNode):
            yield measure(definition.selection_set)
        elif isinstance(definition, graphql.FragmentDefinitionNode):
            yield replace(measure(definition.selection_set), width=0)


def _too_large(what: str) -> Refusal:
    return too_large(f"The query has more than {what}. Ask for less at a time.")


@lru_cache(maxsize=256)
def parse_within_limits(query: str) -> graphql.DocumentNode:
    if len(query) > MAX_CHARACTERS:
        raise _too_large(f"{MAX_CHARACTERS:,} characters: pass long values as variables")
    try:
        document = graphql.parse(query, max_tokens=MAX_TOKENS)
        measured = list(sizes(document))
    except RecursionError:
        raise _too_large(f"{MAX_DEPTH} levels") from None
    for size in measured:
        for amount, limit, what in (
            (size.depth, MAX_DEPTH, "levels"),
            (size.aliases, MAX_ALIASES, "aliases"),
            (size.fields, MAX_FIELDS, "fields"),
            (size.width, MAX_ROOT_FIELDS, "fields at its root"),
            (size.cost, MAX_COST, "fields in its largest answer"),
        ):
            if amount > limit:
                raise _too_large(f"{limit:,} {what}")
    return document


def decode_within_limits(data: str | bytes) -> object:
    """A request's JSON. Its values are counted first, since millions of them take 25 times their size."""
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        # A value may have a name, which is a string too.
        bare = _STRING.sub("", text, count=2 * MAX_VALUES)
        if sum(map(bare.count, ",[{")) > MAX_VALUES:
            problem = f"The request has more than {MAX_VALUES:,} values. Send less at a time."
        elif isinstance(decoded := json.loads(text), dict):
            return decoded
        else:
            problem = 'Send one JSON object, such as {"query": "{ me { name } }"}.'
    except (ValueError, RecursionError) as error:
        problem = f"The request cannot be read as JSON: {error}."
    raise json.JSONDecodeError(problem, "", 0)


class Limits(SchemaExtension):
    async def on_parse(self) -> AsyncIterator[None]:
        operation = self.execution_context
        await operation.context.admit()
        operation.graphql_document = parse_within_limits(operation.query or "")
        yield
