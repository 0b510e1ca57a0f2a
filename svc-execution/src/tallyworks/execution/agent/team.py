"""The agents that work on a ticket. Those that a person talks to are in `chat/team.py`."""

from dataclasses import replace
from functools import lru_cache

from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.tools.conclusions import (
    Delegate,
    ReportBlocked,
    ReportDone,
    SubmitOpinion,
    SubmitVerdict,
)
from tallyworks.execution.tools.files import EditFile, ReadFile, WriteFile
from tallyworks.execution.tools.terminal import RunSetup, Terminal

DEVELOPER = Agent(
    name="dev",
    does="Builds one ticket at a time. In a plan, each module has its own, named dev-<module>",
    prompts=("developer",),
    tools=(Terminal, ReadFile, WriteFile, EditFile, RunSetup, ReportDone, ReportBlocked),
    area="dev",
    lead="dev-lead",
)
WORKFLOWS = replace(
    DEVELOPER,
    name="infra-workflows",
    does="Writes the container and CI files",
    prompts=("infra-workflows",),
    area="infra",
    lead="infra-lead",
)
REVIEWER = Agent(
    name="qa-lead",
    does="Reviews each commit, and gives the QA gate's verdict",
    prompts=("reviewer",),
    tools=(Terminal, ReadFile, Delegate, SubmitVerdict),
    area="qa",
)
DELEGATES = {
    name: Agent(
        name, does, ("qa-delegate", name), (Terminal, ReadFile, SubmitOpinion), area="qa", lead=REVIEWER.name
    )
    for name, does in (
        ("qa-tests", "Checks that a change's tests would catch its faults"),
        ("qa-performance", "Measures what a change does to time and memory"),
        ("qa-strategy", "Writes a change's test plan, and checks it against the tests"),
    )
}
AT_THE_GATES = {REVIEWER.name, *DELEGATES}
WORKERS = {agent.name: agent for agent in (WORKFLOWS, DEVELOPER, REVIEWER)} | DELEGATES


def developer_name(module: str, position: int) -> str:
    """`position` counts from 1."""
    return f"dev-{module}" if position == 1 else f"dev-{module}-{position}"


@lru_cache(maxsize=1000)
def developer(name: str) -> Agent:
    return WORKFLOWS if name == WORKFLOWS.name else replace(DEVELOPER, name=name, family=DEVELOPER.name)
