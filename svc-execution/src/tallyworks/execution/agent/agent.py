"""What an agent is: instructions, tools, a step limit and an area."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import pydantic

from tallyworks.execution.tools.base import Tool
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, Actor, Scope

MAX_PROBLEMS = 10


@cache
def packaged(name: str) -> str:
    return files(__package__).joinpath("prompts", f"{name}.md").read_text(encoding="utf-8").strip()


@dataclass(frozen=True)
class Agent:
    name: str
    does: str
    # The files that make up its instructions.
    prompts: tuple[str, ...]
    tools: tuple[type[Tool], ...] = ()
    area: str = ""
    # The lead of its area, whose model it takes when it has none.
    lead: str = ""
    # Model calls in a turn. 0 means the project's setting, for one that has a ticket's budget beneath it.
    steps: int = 0
    # A person reads what it writes, so an answer with no call ends its turn.
    talks: bool = False
    # The name under which a project adds to its instructions, if that is not its own.
    family: str = ""
    # Whom it may hand over to. The first is the usual one.
    hands_to: tuple[str, ...] = ()

    @cached_property
    def actor(self) -> Actor:
        return Actor(kind=ACTOR_KIND_AGENT, id=self.name)

    @cached_property
    def definitions(self) -> list[chat.Tool]:
        return [tool.definition() for tool in self.tools]

    @cached_property
    def changes(self) -> bool:
        return any(tool.changes for tool in self.tools)

    @cached_property
    def endings(self) -> str:
        return " or ".join(tool.name for tool in self.tools if tool.ends_turn)

    def choice(self, of_session: ModelChoice) -> ModelChoice:
        name = self.name if self.tools else ""
        return ModelChoice(model=of_session.model, fallback=of_session.fallback, agent=name, lead=self.lead)

    def scope(self, within: Scope, author: Actor | None = None) -> Scope:
        """One with no tools is only a model, and the person who talks to it is charged."""
        scope = Scope(area=self.area)
        scope.MergeFrom(within)
        scope.actor.CopyFrom(self.actor if self.tools else author or within.actor)
        return scope

    def parse(self, call: chat.ToolCall) -> Tool | str:
        """The call as a tool that can run, or else what is wrong with it."""
        for tool in self.tools:
            if tool.name == call.name:
                try:
                    return tool.model_validate_json(call.arguments)
                except pydantic.ValidationError as error:
                    problems = (
                        f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}"
                        for each in error.errors()[:MAX_PROBLEMS]
                    )
                    return f"{'; '.join(problems)}. Its fields are: {', '.join(tool.model_fields) or 'none'}."
        return f"There is no such tool. Yours are: {', '.join(tool.name for tool in self.tools)}."
