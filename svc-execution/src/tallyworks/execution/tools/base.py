"""What all tools share."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar

import orjson
import pydantic

from tallyworks.core.errors import Refusal
from tallyworks.execution.actions.authority import Denied
from tallyworks.execution.failures import is_passing
from tallyworks.execution.sandbox import Sandbox
from tallyworks.v1 import chat_pb2
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.log_pb2 import Conclusion, ToolReturned


@dataclass(frozen=True)
class Bench:
    """Where one call runs."""

    sandbox: Sandbox
    # Derived from the call's place in the log, so that a repeat after a crash runs nothing again.
    exec_id: str
    setup_timeout_s: int


Words = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
Count = Annotated[int, pydantic.Field(ge=0, le=10**9)]
_SHOWN = ("type", "description", "enum", "default")


def _plain(facts: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """A schema with only what a model needs, and with no references, which some providers refuse."""
    if "$ref" in facts:
        facts = definitions[facts["$ref"].rpartition("/")[2]] | facts
    plain = {key: value for key, value in facts.items() if key in _SHOWN and value not in ("", [], 0)}
    if "items" in facts:
        plain["items"] = _plain(facts["items"], definitions)
    if "properties" in facts:
        plain["properties"] = {name: _plain(each, definitions) for name, each in facts["properties"].items()}
        plain["required"] = facts.get("required", [])
    return plain


class Arguments(pydantic.BaseModel):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, arguments: Any) -> Any:
        if isinstance(arguments, dict):
            return {name: value for name, value in arguments.items() if value is not None}
        return arguments


class Tool(Arguments, ABC):
    name: ClassVar[str]
    # It changes files, or the project's records.
    changes: ClassVar[bool] = False
    ends_turn: ClassVar[bool] = False

    @classmethod
    @cache
    def definition(cls) -> chat_pb2.Tool:
        schema = cls.model_json_schema()
        parameters = _plain(schema | {"description": ""}, schema.get("$defs", {}))
        description = " ".join((inspect.getdoc(cls) or "").split())
        return chat_pb2.Tool(
            name=cls.name, description=description, parameters=orjson.dumps(parameters).decode()
        )

    @property
    def proposal(self) -> Proposal | None:
        """The action that must be allowed before it runs, if it is one."""
        return None

    @property
    def waits(self) -> bool:
        """Whether it polls for something, so that failing the same way again is no sign of being stuck."""
        return False

    @abstractmethod
    async def run(self, place: Any, /) -> ToolReturned:
        """`place` is a `Bench` in a ticket, and a `Desk` in a chat."""


def failed(text: str) -> ToolReturned:
    return ToolReturned(text=text, failed=True)


async def refusable(call: Awaitable[ToolReturned]) -> ToolReturned:
    """What a service refuses becomes the call's result."""
    try:
        return await call
    except Refusal as refusal:
        if is_passing(refusal) or isinstance(refusal, Denied):
            raise
        return ToolReturned(text=refusal.message, failed=True)


def ending(text: str) -> ToolReturned:
    """A result that ends the turn."""
    return ToolReturned(text=text, conclusion=Conclusion(done=""))
