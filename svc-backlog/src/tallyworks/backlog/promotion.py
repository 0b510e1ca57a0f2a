"""Moving stories: promotion, return, and following their tickets and the map."""

from collections.abc import Collection, Sequence

from tallyworks.backlog import checks, questions, references, story_states, story_store
from tallyworks.backlog.changes import Change
from tallyworks.backlog.story_states import DONE, DRAFT
from tallyworks.backlog.tables import current, stories
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.v1 import stories_pb2 as pb
from tallyworks.v1.backlog_pb2 import Ticket

MAX_AT_ONCE = 5000
MAX_REASON = 1500

# What became of one reference among several.
Outcome = tuple[str, pb.Story | None, Refusal | None]


async def advance(change: Change, drafts: Collection[pb.Story], modules: Collection[str]) -> list[str]:
    """Promotes or proposes drafts that are complete. Returns the warnings."""
    if not drafts:
        return []
    only_propose = change.by_agent and change.project.manual_promotion
    for story in drafts:
        story_states.promote(story, modules, only_propose=only_propose)
    await story_store.save(change, drafts)
    keys = checks.listed([story.key for story in drafts])
    await change.announce(f"Proposed {keys} for promotion." if only_propose else f"Promoted {keys}.")
    return await questions.still_open(change.tx, change.project.id)


async def promote(change: Change, request: pb.PromoteStoriesRequest) -> pb.StoryResults:
    tx, project_id = change.tx, change.project.id
    checks.amount("stories in one request", request.stories, MAX_AT_ONCE)
    modules = await story_store.module_names(tx, project_id)
    drafts = current(stories, project_id) & (stories.c.state == DRAFT)
    wanted = references.named(stories, request.stories) if request.stories else drafts
    found = await stories.all(tx, stories.c.project_id == project_id, wanted)
    await story_store.fill(tx, found, modules)

    known, valid = references.Index(found), ""
    outcomes: list[Outcome] = []
    complete = {}
    for reference in request.stories or [story.key for story in found]:
        story, refusal = known.find(reference), None
        try:
            if story is None:
                valid = valid or await references.choices(tx, project_id, stories)
                raise checks.unknown("story", reference, valid)
            story_states.require_promotable(story, modules)
            if story.state == DRAFT:
                complete[story.id] = story
        except Refusal as error:
            refusal = error
        outcomes.append((reference, story, refusal))
    return results_of(outcomes, await advance(change, complete.values(), modules))


def results_of(outcomes: Sequence[Outcome], warnings: Sequence[str]) -> pb.StoryResults:
    results = [
        pb.StoryResult(reference=reference, story=story, error=refusal.error if refusal else None)
        for reference, story, refusal in outcomes
    ]
    return pb.StoryResults(results=results, warnings=warnings)


async def send_back(change: Change, request: pb.ReturnStoryRequest) -> pb.Story:
    story = await story_store.get(change.tx, change.project.id, request.story)
    story_states.send_back(story, checks.text("The reason", request.reason, MAX_REASON))
    await story_store.save(change, [story])
    await change.tx.publish(pb.StoryReturned(id=new_id(), scope=change.scope, story=story), story.project_id)
    await change.announce(f"Returned story {story.key}: {story.returned_because}")
    return story


async def _settle(change: Change, found: Sequence[pb.Story], modules: Collection[str]) -> list[pb.Story]:
    """Returns those whose state changed."""
    await story_store.fill(change.tx, found, modules)
    changed = []
    for story in found:
        before = (story.state, story.proposed)
        story_states.settle(story, modules)
        if (story.state, story.proposed) != before:
            changed.append(story)
    await story_store.save(change, changed)
    return changed


async def follow(change: Change, ticket: Ticket) -> None:
    """After a ticket's claim or merge has been saved."""
    if ticket.story_id:
        found = await stories.all(change.tx, stories.c.id == ticket.story_id)
        for story in await _settle(
            change, found, await story_store.module_names(change.tx, ticket.project_id)
        ):
            await change.announce(f"Story {story.key} is {story_states.NAMES[story.state]}: {story.title}")


async def follow_map(change: Change, modules: Sequence[str]) -> list[str]:
    """Returns the keys of the stories that lost a module, and went back to draft."""
    stranded = ~stories.c.modules.contained_by(list(modules))
    found = await stories.all(
        change.tx, current(stories, change.project.id), stories.c.state != DONE, stranded
    )
    return [story.key for story in await _settle(change, found, modules)]
