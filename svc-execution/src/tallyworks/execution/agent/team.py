"""The agents. Each is data: instructions, tools and an area."""

from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

import pydantic

from tallyworks.execution.tools.base import Tool
from tallyworks.execution.tools.conclusions import ReportBlocked, ReportDone, SubmitVerdict
from tallyworks.execution.tools.files import EditFile, ReadFile, WriteFile
from tallyworks.execution.tools.terminal import RunSetup, Terminal
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1.catalog_pb2 import ModelChoice
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, Actor, Scope


@dataclass(frozen=True)
class Agent:
    name: str
    area: str
    prompt: str
    tools: tuple[type[Tool], ...]
    # The lead of its area, whose model it takes when it has none.
    lead: str = ""

    @cached_property
    def actor(self) -> Actor:
        return Actor(kind=ACTOR_KIND_AGENT, id=self.name)

    @cached_property
    def instructions(self) -> chat.Message:
        text = files(__package__).joinpath("prompts", self.prompt).read_text(encoding="utf-8")
        return chat.Message(role=chat.ROLE_SYSTEM, text=text.strip())

    @cached_property
    def definitions(self) -> list[chat.Tool]:
        return [tool.definition() for tool in self.tools]

    @cached_property
    def endings(self) -> str:
        return " or ".join(tool.name for tool in self.tools if tool.ends_turn)

    def choice(self, of_run: ModelChoice) -> ModelChoice:
        return ModelChoice(model=of_run.model, fallback=of_run.fallback, agent=self.name, lead=self.lead)

    def scope(self, within: Scope) -> Scope:
        scope = Scope()
        scope.CopyFrom(within)
        scope.MergeFrom(Scope(actor=self.actor, area=self.area))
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
                        for each in error.errors()
                    )
                    return f"{'; '.join(problems)}. Its fields are: {', '.join(tool.model_fields) or 'none'}."
        return f"There is no such tool. Yours are: {', '.join(tool.name for tool in self.tools)}."


DEVELOPER = Agent(
    name="dev",
    area="dev",
    lead="dev-lead",
    prompt="developer.md",
    tools=(Terminal, ReadFile, WriteFile, EditFile, RunSetup, ReportDone, ReportBlocked),
)
REVIEWER = Agent(name="qa-lead", area="qa", prompt="reviewer.md", tools=(Terminal, ReadFile, SubmitVerdict))
