"""The short way through plain attributes answers as the long way does."""

from types import SimpleNamespace
from unittest.mock import patch

import strawberry

from tallyworks.gateway.api.executor import Executor
from tallyworks.gateway.api.fields import about


@strawberry.type
class Row:
    number: int
    note: str | None = about("Null where it is empty.")


@strawberry.type
class Query:
    rows: list[Row | None]


def answer(executor, *numbers):
    root = SimpleNamespace(rows=[SimpleNamespace(number=each, note="") for each in numbers])
    schema = strawberry.Schema(Query, execution_context_class=executor)
    found = schema.execute_sync("{ rows { __typename n: number note } }", root_value=root)
    return found.data, [(each.message, each.path) for each in found.errors or ()]


def test_values_and_faults_are_those_of_the_library():
    data, errors = answer(Executor, 0, None, 2**40, "x")
    assert (data, errors) == answer(None, 0, None, 2**40, "x")
    assert (data["rows"][0], len(errors)) == ({"__typename": "Row", "n": 0, "note": None}, 3)


def test_a_plain_attribute_does_not_take_the_long_way():
    with patch.object(Executor, "complete_leaf_value", wraps=Executor.complete_leaf_value) as completed:
        answer(Executor, *range(10))
    assert completed.call_count == 10, "once a row, for __typename"
