"""What the developer and the reviewer of a story's ticket are told, as Markdown of a bounded size."""

from collections.abc import Iterable, Mapping, Sequence

from tallyworks.backlog import architecture, gates, versions
from tallyworks.backlog.tables import among, count, current, rules, tickets
from tallyworks.core.database import Queries
from tallyworks.core.names import enum_names
from tallyworks.v1 import architecture_pb2 as pb
from tallyworks.v1.backlog_pb2 import TICKET_STATE_DONE, Project, Ticket, TicketState
from tallyworks.v1.stories_pb2 import Story

NEIGHBOURS = 20
# In characters, for each list. The contracts of the modules that it uses share one.
ROOM = 24_000

_KINDS = enum_names(pb.OfferKind.DESCRIPTOR)
_STATES = enum_names(TicketState.DESCRIPTOR)


def _section(heading: str, items: Iterable[str], total: int = 0) -> str:
    """Whole items while they fit, and how many there are if some do not."""
    bullets = ["- " + item.replace("\n", "\n  ") for item in items]
    shown, room = [], ROOM
    for bullet in bullets:
        room -= len(bullet)
        if room < 0:
            break
        shown.append(bullet)
    total = total or len(bullets)
    cut = f" ({len(shown)} of {total:,})" if len(shown) < total else ""
    return "\n".join([f"### {heading}{cut}", *shown]) if bullets else ""


def _offer(offer: pb.Offer) -> str:
    return f"{_KINDS[offer.kind]} `{offer.signature}`" + (offer.description and f": {offer.description}")


def _mention(ticket: Ticket) -> str:
    state = "built" if gates.has_passed(ticket) else _STATES[ticket.state].replace("_", " ")
    return f"{ticket.key} {ticket.title} ({ticket.module}, {state})"


def _about_module(
    ticket: Ticket, modules: Sequence[pb.Module], contracts: Mapping[str, pb.Contract]
) -> list[str]:
    module = next((each for each in modules if each.name == ticket.module), pb.Module(name=ticket.module))
    facts = [
        f"## Module {module.name}",
        module.purpose,
        module.stack and f"Stack: {module.stack}",
        f"It may use these modules: {', '.join(module.uses)}." if module.uses else "It uses no other module.",
        "This is the module's first ticket. Lay out its skeleton, with its contract's data types and a test."
        if ticket.first_in_module
        else "This is not the module's first ticket. Follow the layout that is there.",
    ]
    offers = {name: contracts.get(name, pb.Contract()).offers for name in (module.name, *module.uses)}
    used = (f"{name}: {_offer(offer)}" for name in module.uses for offer in offers[name])
    return [
        "\n".join(filter(None, facts)),
        _section("Its contract, which other modules rely on", map(_offer, offers[module.name])),
        _section("What the modules that it uses offer", used),
    ]


async def gather(db: Queries, project: Project, story: Story, ticket: Ticket) -> str:
    cited = await rules.all(db, current(rules, project.id), among(rules.c.key, story.rule_keys))
    siblings = await tickets.all(
        db, tickets.c.story_id == story.id, ~tickets.c.archived, tickets.c.id != ticket.id
    )
    nearby = (
        current(tickets, project.id),
        tickets.c.module == ticket.module,
        tickets.c.state != TICKET_STATE_DONE,
        tickets.c.story_id != story.id,
    )
    neighbours = await tickets.fetch(db, tickets.select(*nearby).limit(NEIGHBOURS))
    modules = (await versions.latest(db, project.id, versions.MAP)).map.modules
    parts = [
        f"## Story {story.key}: {story.title}" + (story.epic and f"\nEpic: {story.epic}"),
        _section("Requirements", story.requirements),
        f"### Definition of done\n{story.definition_of_done}",
        _section("Business rules", (f"{rule.key} {rule.title}: {rule.description}" for rule in cited)),
        _section("The story's other tickets, which are not part of this one", map(_mention, siblings)),
        *_about_module(ticket, modules, await architecture.contracts(db, project.id)),
        _section(
            "Open tickets of other stories in the module",
            map(_mention, neighbours),
            await count(db, tickets, *nearby),
        ),
        project.language and f"Write documents, and text that users see, in {project.language}.",
    ]
    return "\n\n".join(filter(None, parts))
