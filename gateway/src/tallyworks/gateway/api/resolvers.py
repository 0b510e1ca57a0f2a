"""Makes functions into fields, each with its declared access. A docstring is the field's description.

A parameter is an argument of the field, with three exceptions. A `Context` and a `Gateway` are the request's.
One that is annotated `From(function)` is that function's result, and the function's own parameters are
treated in the same way. So `scope: ProjectScope` gives a field the argument `projectId`.
"""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial, wraps
from inspect import Parameter
from typing import Any

import strawberry
from strawberry.utils.await_maybe import await_maybe

from tallyworks.gateway.access import Access
from tallyworks.gateway.api.guard import Guard
from tallyworks.gateway.context import Context, Gateway

Function = Callable[..., Any]
Call = Callable[[Context, dict[str, Any]], Awaitable[Any]]

_INFO = Parameter("info", Parameter.KEYWORD_ONLY, annotation=strawberry.Info)


@dataclass(frozen=True)
class From:
    function: Function


def _gateway(context: Context) -> Gateway:
    return context.gateway


def _source(parameter: Parameter) -> Function | None:
    if parameter.annotation is Gateway:
        return _gateway
    notes = getattr(parameter.annotation, "__metadata__", ())
    return next((note.function for note in notes if isinstance(note, From)), None)


def _flattened(function: Function) -> tuple[dict[str, Parameter], Call]:
    """The arguments that a function needs in the end, and a way to call it with them."""
    needed: dict[str, Parameter] = {}
    derived: dict[str, Call] = {}
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        if source := _source(parameter):
            theirs, derived[name] = _flattened(source)
            needed |= theirs
        elif parameter.annotation is not Context:
            needed[name] = parameter.replace(kind=Parameter.KEYWORD_ONLY)

    async def call(context: Context, arguments: dict[str, Any]) -> Any:
        values = {"context": context, **arguments}
        for name, derive in derived.items():
            values[name] = await derive(context, arguments)
        return await await_maybe(function(**{name: values[name] for name in parameters if name in values}))

    return needed, call


def field(returns: Any, access: Access, *, root: str = "") -> Callable[[Function], Any]:
    """Without `root`, a field of the type that it stands in. Its parameter `root` is then the object."""

    def declare(function: Function) -> Any:
        needed, call = _flattened(function)

        @wraps(function)
        async def resolve(info: strawberry.Info[Context, None], **arguments: Any) -> Any:
            return await call(info.context, arguments)

        resolve.__signature__ = inspect.Signature([_INFO, *needed.values()])  # type: ignore[attr-defined]
        guard = Guard(access)
        return strawberry.field(
            resolve,
            graphql_type=returns,
            description=guard.described(inspect.getdoc(function)),
            extensions=[guard],
            is_subscription=root == "Subscription",
            metadata={"root": root},
        )

    return declare


query = partial(field, root="Query")
mutation = partial(field, root="Mutation")
subscription = partial(field, root="Subscription")
