"""Writing, archiving and listing stories."""

from tallyworks.backlog import checks, epics, questions, references, story_states, story_store, story_tickets
from tallyworks.backlog.changes import Change
from tallyworks.backlog.tables import count, current, rules, stories
from tallyworks.core.database import Queries
from tallyworks.core.names import new_id
from tallyworks.v1 import stories_pb2 as pb

MAX_REQUIREMENTS = 20
MAX_REQUIREMENT = 1000
MAX_DEFINITION = 2000
MAX_RULES = 20


def _write(story: pb.Story, request: pb.SaveStoryRequest) -> None:
    checks.amount("requirements in a story", request.requirements, MAX_REQUIREMENTS)
    requirements = [
        checks.text(f"Requirement {place}", each, MAX_REQUIREMENT, least=0)
        for place, each in enumerate(request.requirements, 1)
    ]
    if any(requirements):
        story.requirements[:] = filter(None, requirements)
    ready = checks.text("The definition of ready", request.definition_of_ready, MAX_DEFINITION, least=0)
    done = checks.text("The definition of done", request.definition_of_done, MAX_DEFINITION, least=0)
    story.MergeFrom(pb.Story(definition_of_ready=ready, definition_of_done=done))


async def _overlap(db: Queries, story: pb.Story) -> list[str]:
    covering = stories.c.rule_keys.contains(list(story.rule_keys))
    other = await stories.find(db, current(stories, story.project_id), covering) if story.rule_keys else None
    if other is None:
        return []
    return [f"{other.key} {other.title!r} already covers all of its rules. Archive one if they are the same."]


async def save(change: Change, request: pb.SaveStoryRequest) -> pb.SaveStoryResponse:
    tx, project_id = change.tx, change.project.id
    cited = await questions.cited(tx, project_id, request.question) if request.question else None
    if request.story:
        story = await story_store.get(tx, project_id, request.story)
        story_states.require_editable(story, cited)
    else:
        story = pb.Story(
            id=new_id(), project_id=project_id, key=await change.key("S"), state=story_states.DRAFT
        )
    was_ready = story.state == story_states.READY

    await references.give_title(tx, story, request.title or story.title)
    _write(story, request)
    if request.epic.strip():
        await epics.join(tx, story, request.epic)
    if request.rules:
        checks.amount("rules in a story", request.rules, MAX_RULES)
        story.rule_keys[:] = [
            each.key for each in await references.get_all(tx, rules, project_id, request.rules)
        ]
    dropped = await story_tickets.replace(change, story, request.tickets) if request.tickets else []
    story_states.settle(story, await story_store.module_names(tx, project_id))

    warnings = [] if request.story else await _overlap(tx, story)
    await story_store.save_versions(change, [story])
    if freed := await story_store.save_retired(change, dropped):
        warnings.append(
            f"{checks.listed(freed)} waited for a ticket that is now dropped, and no longer will."
        )
    if was_ready and story.missing:
        warnings.append(f"{story.key} is a draft again. It lacks {'; '.join(story.missing)}.")
    if cited and cited.HasField("answer"):
        warnings.append(f"The decision on {cited.key} is: {cited.answer}")
    await change.announce(f"{'Edited' if request.story else 'Added'} story {story.key}: {story.title}")
    return pb.SaveStoryResponse(story=story, warnings=warnings)


async def archive(change: Change, request: pb.ArchiveStoryRequest) -> pb.Story:
    story = await story_store.get(change.tx, change.project.id, request.story)
    story_states.archive(story)
    await story_store.save(change, [story])
    freed = await story_store.save_retired(change, [ticket for ticket in story.tickets if ticket.archived])
    effect = f" ({checks.listed(freed)} will not wait for it)" if freed else ""
    await change.announce(f"Archived story {story.key}: {story.title}{effect}")
    return story


async def search(db: Queries, request: pb.ListStoriesRequest) -> pb.ListStoriesResponse:
    project_id = request.scope.project_id
    where = [stories.c.project_id == project_id, stories.c.archived == request.archived]
    if request.states:
        where.append(stories.c.state.in_(list(request.states)))
    if request.references:
        where.append(references.named(stories, request.references))
    if request.proposed_only:
        where.append(stories.c.proposed)
    if request.rule:
        rule = await references.get(db, rules, project_id, request.rule)
        where.append(stories.c.rule_keys.contains([rule.key]))
    if request.epic:
        if not request.archived:
            await epics.require(db, project_id, request.epic)
        where.append(epics.titled(request.epic))
    found, next_cursor = await stories.page(db, request.page, *where)
    await story_store.fill(db, found, await story_store.module_names(db, project_id))
    return pb.ListStoriesResponse(
        stories=found, next_cursor=next_cursor, total=await count(db, stories, *where)
    )
