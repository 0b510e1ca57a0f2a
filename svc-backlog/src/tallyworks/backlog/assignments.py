"""Giving modules to stories and their tickets."""

from collections.abc import Collection

from tallyworks.backlog import checks, module_map, references, story_states, story_store
from tallyworks.backlog.changes import Change
from tallyworks.backlog.promotion import MAX_AT_ONCE, Outcome, advance, results_of
from tallyworks.backlog.story_states import DRAFT
from tallyworks.backlog.tables import among, current, stories, tickets
from tallyworks.core.errors import Refusal
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.common_pb2 import ERROR_CODE_TICKET_UNDER_WAY


def _place(story: pb.Story, ticket_id: str, module: str, modules: Collection[str]) -> bool:
    """Gives the module to one ticket, or to all that can move. Returns whether any did."""
    story_states.require_current(story)
    module_map.require_module(module, modules)
    moving = [ticket for ticket in story.tickets if ticket_id in ("", ticket.id) and ticket.module != module]
    stuck = [ticket.key for ticket in moving if not story_states.place(ticket, module, modules)]
    if stuck and ticket_id:
        message = f"{stuck[0]} is under way or merged, so it stays in {moving[0].module}."
        raise Refusal(ERROR_CODE_TICKET_UNDER_WAY, message)
    return len(stuck) < len(moving)


async def assign(change: Change, request: pb.AssignModulesRequest) -> pb.StoryResults:
    tx, project_id = change.tx, change.project.id
    checks.amount("assignments in one request", request.assignments, MAX_AT_ONCE, least=1)
    modules = await story_store.module_names(tx, project_id)
    names = [assignment.reference for assignment in request.assignments]
    named_tickets = await tickets.all(
        tx, current(tickets, project_id), tickets.c.story_id != "", references.named(tickets, names)
    )
    wanted = references.named(stories, names) | among(
        stories.c.id, {ticket.story_id for ticket in named_tickets}
    )
    found = await stories.all(tx, stories.c.project_id == project_id, wanted)
    await story_store.fill(tx, found, modules)

    known_stories, known_tickets, valid = references.Index(found), references.Index(named_tickets), ""
    outcomes: list[Outcome] = []
    placed, moved = {}, {}
    for assignment in request.assignments:
        story, refusal = known_stories.find(assignment.reference), None
        try:
            ticket = None if story else known_tickets.find(assignment.reference)
            story = known_stories.find(ticket.story_id) if ticket else story
            if story is None:
                valid = valid or await references.choices(tx, project_id, stories, tickets)
                raise checks.unknown("story or ticket of a story", assignment.reference, valid)
            if _place(story, ticket.id if ticket else "", assignment.module.strip(), modules):
                moved[story.id] = story
            placed[story.id] = story
        except Refusal as error:
            refusal = error
        outcomes.append((assignment.reference, story, refusal))

    if moved:
        for story in moved.values():
            story_states.settle(story, modules)
        await story_store.save_versions(change, moved.values())
        await change.announce(f"Gave modules to {checks.listed([story.key for story in moved.values()])}.")
    due = [
        each
        for each in placed.values()
        if each.state == DRAFT and not (each.missing or each.returned_because)
    ]
    return results_of(outcomes, await advance(change, due if change.by_agent else [], modules))
