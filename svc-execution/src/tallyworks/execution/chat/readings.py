"""The project's records, as text for an agent. Each has a fixed size, and says how much there is in all."""

from collections import Counter
from collections.abc import Iterable

from tallyworks.core.errors import Refusal
from tallyworks.core.names import enum_names
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.failures import is_passing
from tallyworks.execution.text import listed, paragraphs
from tallyworks.execution.ticket import guidance
from tallyworks.execution.ticket.briefs import listing
from tallyworks.v1 import backlog_pb2 as backlog
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.architecture_pb2 import Contract, GetArchitectureRequest, Module, OfferKind
from tallyworks.v1.planning_pb2 import (
    GetDeliveryMetricsRequest,
    ListBuildableRequest,
    ListBuildableResponse,
    Overview,
)
from tallyworks.v1.rules_pb2 import ListRulesRequest

MAX_CHARACTERS = 16_000
MAX_NOTE_LINE = 200
STATES = {number: name.replace("_", " ") for number, name in enum_names(pb.StoryState.DESCRIPTOR).items()}
_OFFERS = enum_names(OfferKind.DESCRIPTOR)
_UNFINISHED = [pb.STORY_STATE_DRAFT, pb.STORY_STATE_READY, pb.STORY_STATE_IN_PROGRESS]


def _fitted(entries: Iterable[str], total: int, room: int = MAX_CHARACTERS) -> str:
    kept = []
    for entry in entries:
        if (room := room - len(entry)) < 0:
            break
        kept.append(entry)
    return "\n".join([*kept, *([f"[The first {len(kept)} of {total}.]"] if len(kept) < total else [])])


async def rules(desk: Desk) -> str:
    found = await desk.services.planning.ListRules(ListRulesRequest(scope=desk.scope))
    entries = (
        f"{rule.key} {rule.title}: {rule.description} ({', '.join(rule.story_keys) or 'no story yet'})"
        for rule in found.rules
    )
    heading = f"# Rules: {found.total}, of which {found.uncovered} have no story"
    return f"{heading}\n{_fitted(entries, found.total)}" if found.total else ""


def standing(story: pb.Story) -> str:
    """One line, with what the story still needs."""
    state = "proposed" if story.proposed else STATES[story.state]
    lacks = f" It lacks: {'; '.join(story.missing)}." if story.missing else ""
    return f"{story.key} {story.title} ({state}).{lacks}"


def _ticket(ticket: backlog.Ticket, keys: dict[str, str]) -> str:
    after = ", ".join(keys[each] for each in ticket.depends_on if each in keys)
    facts = "; ".join(filter(None, (ticket.module, after and f"after {after}")))
    return f"  - {ticket.key} {ticket.title}{facts and f' ({facts})'}: {ticket.description[:400]}"


def _story(story: pb.Story, keys: dict[str, str]) -> str:
    lines = [
        standing(story),
        story.returned_because and f"  A person returned it: {story.returned_because}",
        f"  Epic: {story.epic or 'none'}. Rules: {', '.join(story.rule_keys) or 'none'}.",
        f"  Requirements: {' | '.join(story.requirements)}",
        f"  Done when: {story.definition_of_done}",
        *(_ticket(ticket, keys) for ticket in story.tickets),
    ]
    return "\n".join(filter(None, lines))


async def stories(desk: Desk) -> str:
    planning = desk.services.planning
    found = await planning.ListStories(pb.ListStoriesRequest(scope=desk.scope, states=_UNFINISHED))
    done = await planning.ListStories(pb.ListStoriesRequest(scope=desk.scope, states=[pb.STORY_STATE_DONE]))
    keys = {ticket.id: ticket.key for story in (*found.stories, *done.stories) for ticket in story.tickets}
    unfinished = _fitted((_story(story, keys) for story in found.stories), found.total)
    finished = _fitted((f"{each.key} {each.title}" for each in done.stories), done.total, MAX_CHARACTERS // 4)
    return paragraphs(
        unfinished and f"# Stories to build: {found.total}\n{unfinished}",
        finished and f"# Stories that are done: {done.total}\n{finished}",
    )


def _module(module: Module, contract: Contract | None) -> str:
    resources = f"{module.cpus} CPUs, {module.memory_mib} MiB, {module.processes} processes"
    facts = [
        f"{module.name} ({module.stack}): {module.purpose}",
        module.uses and f"  Uses: {', '.join(module.uses)}",
        module.image and f"  Proposed image: {module.image} ({module.image_reason})",
        module.cpus and f"  Needs: {resources}",
        *(
            f"  - {_OFFERS[offer.kind]} `{offer.signature}` {offer.description}".rstrip()
            for offer in (contract.offers if contract else ())
        ),
        not contract and "  It has no contract yet.",
    ]
    return "\n".join(str(fact) for fact in facts if fact)


async def architecture(desk: Desk) -> str:
    found = await desk.services.planning.GetArchitecture(GetArchitectureRequest(scope=desk.scope))
    contracts = {contract.module: contract for contract in found.contracts}
    modules = _fitted((_module(each, contracts.get(each.name)) for each in found.modules), len(found.modules))
    return paragraphs(
        modules and f"# Modules: {', '.join(each.name for each in found.modules)}\n{modules}",
        listed("Contracts of modules that are gone:", (each.module for each in found.orphaned_contracts)),
        listed("Decision records:", (f"{ticket.title} ({ticket.path})" for ticket in found.decisions)),
    )


async def metrics(desk: Desk) -> str:
    found = await desk.services.planning.GetDeliveryMetrics(GetDeliveryMetricsRequest(scope=desk.scope))
    lead_time = f"{found.lead_time_s / 3600:.1f} hours" if found.HasField("lead_time_s") else "unknown"
    return paragraphs(
        f"{found.runs} runs started {found.started} tickets. {found.committed} got a commit, "
        f"{found.pull_requests} a pull request, and {found.merged} were merged.\n"
        f"Median lead time: {lead_time}. Merges a day: {found.merges_per_day:.1f}.",
        # Everyone in the project can read this chat, and not all of them may see money.
        listed("Not measured:", [*found.not_measured, "Cost is shown only to maintainers, outside chats."]),
    )


async def buildable(desk: Desk, limit: int) -> ListBuildableResponse:
    return await desk.services.planning.ListBuildable(ListBuildableRequest(scope=desk.scope, limit=limit))


def per_module(tickets: Iterable[backlog.Ticket]) -> str:
    counts = Counter(ticket.module for ticket in tickets)
    return ", ".join(f"{module} {count}" for module, count in counts.items())


async def repository(desk: Desk, project: backlog.Project) -> str:
    try:
        mirror, base = await desk.repository()
    except Refusal as refusal:
        if is_passing(refusal):
            raise
        return f"# The repository\nIt cannot be read. {refusal.message}"
    paths, spec = await mirror.paths(base), project.sandbox
    network = "with" if spec.network == backlog.NETWORK_EGRESS else "without"
    facts = [
        f"It is at {project.repository}." if mirror.is_remote else "It is on no git host, so no CI runs yet.",
        f"Files: {listing(paths) or 'none'}",
        f"Sandboxes: image {spec.image or 'not chosen'}, {network} network for agents.",
        f"Setup: `{project.commands.setup}`. Tests: `{project.commands.test}`."
        if project.commands.test
        else "",
    ]
    instructions = await guidance.opening(mirror, base, paths)
    return paragraphs("# The repository\n" + "\n".join(filter(None, facts)), instructions)


async def briefing(desk: Desk) -> str:
    overview = await desk.overview()
    return paragraphs(
        f"[From the platform: how the project {overview.project.name!r} stood when you joined.]",
        overview.brief.text and f"# The brief\n{overview.brief.text}",
        await rules(desk) or "It has no rules yet.",
        await stories(desk),
        await architecture(desk),
        await repository(desk, overview.project),
    )


def note(overview: Overview) -> str:
    """What varies from call to call. The answer's language comes last, where a model heeds it best."""
    counts = (
        f"{overview.rules} rules, {overview.uncovered_rules} with no story. Stories: "
        f"{overview.draft_stories} draft, {overview.ready_stories} ready, "
        f"{overview.started_stories} in progress, {overview.done_stories} done."
    )
    decided = (f"{each.key} {each.text[:80]} → {each.answer}"[:MAX_NOTE_LINE] for each in overview.decisions)
    still_open = (f"{each.key} {each.text}"[:MAX_NOTE_LINE] for each in overview.open_questions)
    language = overview.project.language or "the language of the brief, or else of the idea"
    parts = (
        f"[From the platform, not the person. {counts}",
        listed("Decided, the latest first:", decided, 5),
        listed("Still unanswered:", still_open, 5),
        f"Write records in {language}. Answer in the language of the person's messages.]",
    )
    return "\n".join(filter(None, parts))
