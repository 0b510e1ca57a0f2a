"""What all tools share."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import orjson
import pydantic

from tallyworks.execution.sandbox import Sandbox
from tallyworks.v1 import chat_pb2
from tallyworks.v1.actions_pb2 import Proposal
from tallyworks.v1.log_pb2 import ToolReturned


@dataclass(frozen=True)
class Bench:
    """Where one call runs."""

    sandbox: Sandbox
    # Derived from the call's place in the log, so that a repeat after a crash runs nothing again.
    exec_id: str
    setup_timeout_s: int


class Tool(pydantic.BaseModel, ABC):
    name: ClassVar[str]
    changes_files: ClassVar[bool] = False
    ends_turn: ClassVar[bool] = False

    @pydantic.model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, arguments: Any) -> Any:
        if isinstance(arguments, dict):
            return {name: value for name, value in arguments.items() if value is not None}
        return arguments

    @classmethod
    def definition(cls) -> chat_pb2.Tool:
        schema = cls.model_json_schema()
        kept = ("type", "description", "enum", "default")
        properties = {
            name: {key: value for key, value in facts.items() if key in kept and value != ""}
            for name, facts in schema["properties"].items()
        }
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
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
    async def run(self, bench: Bench) -> ToolReturned: ...


def failed(text: str) -> ToolReturned:
    return ToolReturned(text=text, failed=True)
