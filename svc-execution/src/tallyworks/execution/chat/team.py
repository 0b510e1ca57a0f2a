"""The agents that a person talks to."""

from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.chat.tools import chores, delivery, design, product, reads
from tallyworks.execution.chat.tools.people import AskForm, OfferHandoff
from tallyworks.execution.chat.tools.search import RateResult, SearchProject
from tallyworks.execution.tools.base import Tool

PLANNING_STEPS = 14
OTHER_STEPS = 8


def _planner(name: str, does: str, *tools: type[Tool], hands_to: str, area: str = "") -> Agent:
    return Agent(
        name,
        does,
        prompts=("planner", name),
        tools=(*tools, SearchProject, AskForm, OfferHandoff),
        area=area,
        steps=PLANNING_STEPS,
        talks=True,
        hands_to=tuple(hands_to.split()),
    )


_AGENTS = (
    _planner(
        "ideation",
        "Draws out an idea's rules, and writes the brief",
        *(product.RecordRules, product.WriteBrief, reads.ReadRules),
        hands_to="product-owner",
    ),
    _planner(
        "product-owner",
        "Writes the epics, stories and tickets",
        *(product.WriteStories, product.PromoteStories, product.ArchiveStory),
        *(reads.ReadRules, reads.ReadBacklog, reads.ReadMetrics),
        hands_to="architect dev-lead",
    ),
    _planner(
        "architect",
        "Maps the modules and their contracts, and gives each ticket its module",
        *(design.SaveModules, design.SaveContracts, design.AssignModules, design.DescribeSystem),
        *(chores.RecordDecision, reads.ReadBacklog, reads.ReadArchitecture, reads.ReadRepository),
        hands_to="infra-lead dev-lead product-owner",
    ),
    _planner(
        "infra-lead",
        "Proves the project's sandbox, and has the container and CI files written",
        *(delivery.StartSandbox, chores.OrderInfraFiles, reads.ReadArchitecture, reads.ReadRepository),
        hands_to="dev-lead",
        area="infra",
    ),
    _planner(
        "dev-lead",
        "Says whether the backlog can be built, and proposes the plan",
        *(delivery.ProposePlan, delivery.RequestDeveloper, reads.ReadBacklog, reads.ReadArchitecture),
        hands_to="product-owner architect",
        area="dev",
    ),
    Agent(
        "appsec",
        "Writes a threat model of the design",
        prompts=("appsec",),
        tools=(reads.ReadRepository, chores.RecordThreatModel),
        steps=OTHER_STEPS,
        talks=True,
    ),
    Agent(
        "librarian",
        "Answers questions about the project, and cites its sources",
        prompts=("librarian",),
        tools=(SearchProject, RateResult, reads.ReadRepository),
        steps=OTHER_STEPS,
        talks=True,
    ),
    Agent(
        "assistant", "A model to talk to, at your own expense", ("assistant",), steps=OTHER_STEPS, talks=True
    ),
)
TALKERS = {agent.name: agent for agent in _AGENTS}
