"""Stories: reading, writing and promoting them."""

from typing import Annotated, Any

import strawberry
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject
from tallyworks.gateway.api.failures import Error
from tallyworks.gateway.api.fields import (
    First,
    Info,
    PageInfo,
    ProjectId,
    about,
    connection,
    enum,
    field,
    optional,
    page,
)
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.tickets import Ticket
from tallyworks.v1 import planning_pb2 as pb

StoryState: Any = enum(
    pb.StoryState.DESCRIPTOR, "How far a story has come. From ready on, it follows its tasks."
)
StoryName = Annotated[str, argument("The story's id, key or title.")]


@strawberry.type(description="Something that a user of the product can do, and the tasks that build it.")
class Story:
    id: strawberry.ID
    key: str = about("S1, S2 and so on.")
    title: str = about("Unique in its backlog, ignoring case, accents and spacing.")
    requirements: list[str] = about("What it must do.")
    definition_of_ready: str = about("What must hold before work begins.")
    definition_of_done: str = about("What must hold when work ends.")
    rule_keys: list[str] = about("The rules that it cites.")
    modules: list[str] = about("Those of its tasks.")
    state: StoryState = about("How far it has come.")
    proposed: bool = about("An agent has proposed this draft, and a person has yet to promote it.")
    archived: bool = about("Whether it has left the backlog.")
    missing: list[str] = about("What it lacks to be ready, such as `a linked rule`.")
    tasks: list[Ticket] = about("Its tasks, oldest first.")
    provenance: Provenance = about("Who wrote this version.")
    epic = optional("epic", str, "The title of the epic that it belongs to, if any.")
    returned_because = optional("returned_because", str, "Why a person returned it, until it is promoted.")


@strawberry.type(description="One page of stories.")
class StoryConnection:
    nodes: list[Story]
    page_info: PageInfo
    total: int = about("How many stories fit the filters.")


@strawberry.type(description="A story that was saved.")
class SavedStory:
    story: Story = about("As it stands now.")
    warnings: list[str] = about("Stories that it may repeat, and what else the change brought about.")


@strawberry.type(description="What became of one story among several.")
class StoryResult:
    reference: str = about("As it was given.")
    story = optional("story", Story, "As it stands now. Null if there is no such story.")
    error = optional("error", Error, "Why it was refused. Null if it succeeded.")


@strawberry.type(description="What became of several stories. Each succeeds or fails alone.")
class StoryResults:
    results: list[StoryResult] = about("In the order given.")
    warnings: list[str] = about("The questions that are still open.")


@strawberry.input(description="A task of a story.")
class TaskInput:
    title: str = about("A task that keeps its title keeps its key and its module.")
    description: str = about("Empty keeps the one that it has.", default="")
    depends_on: list[str] = about(
        "Tasks of this story or of the project, by id, key or title.", default_factory=list
    )


@strawberry.input(description="A module for a story, or for one task.")
class AssignmentInput:
    reference: str = about("The id, key or title of the story or the task.")
    module: str = about("A module of the current map.")


@field(StoryConnection, InProject(VIEWER))
async def stories(
    info: Info,
    project_id: ProjectId,
    states: Annotated[list[StoryState] | None, argument("Only those in these states.")] = None,
    rule: Annotated[str, argument("Only those that cite this rule.")] = "",
    proposed_only: Annotated[bool, argument("Only those that wait for a person to promote them.")] = False,
    archived: Annotated[bool, argument("The archived ones instead.")] = False,
    first: First = 50,
    after: str | None = None,
) -> StoryConnection:
    """A project's stories with their tasks, oldest first."""
    request = pb.ListStoriesRequest(
        scope=info.context.scope(project_id),
        page=page(first, after),
        states=states,
        rule=rule,
        proposed_only=proposed_only,
        archived=archived,
    )
    found = await info.context.gateway.planning.ListStories(request)
    return StoryConnection(**vars(connection(found.stories, found.next_cursor)), total=found.total)


@field(Story, InProject(VIEWER))
async def story(info: Info, project_id: ProjectId, story: StoryName) -> pb.Story:
    """One story. An archived one is found by its id or key."""
    request = pb.GetStoryRequest(scope=info.context.scope(project_id), story=story)
    return await info.context.gateway.planning.GetStory(request)


@field(SavedStory, InProject(DEVELOPER))
async def save_story(
    info: Info,
    project_id: ProjectId,
    story: Annotated[str, argument("The id, key or title of the story to edit. Empty adds a draft.")] = "",
    title: str = "",
    epic: str = "",
    requirements: list[str] | None = None,
    definition_of_ready: str = "",
    definition_of_done: str = "",
    rules: Annotated[list[str] | None, argument("The rules that it cites, by id, key or title.")] = None,
    tasks: Annotated[list[TaskInput] | None, argument("They replace its tasks.")] = None,
    question: Annotated[
        str, argument("An answered question. A ready story cannot be edited without one.")
    ] = "",
) -> pb.SaveStoryResponse:
    """Adds a story or edits one. What is empty stays as it is."""
    request = pb.SaveStoryRequest(
        scope=info.context.scope(project_id),
        story=story,
        title=title,
        epic=epic,
        requirements=requirements,
        definition_of_ready=definition_of_ready,
        definition_of_done=definition_of_done,
        rules=rules,
        tasks=[pb.TaskDraft(**vars(task)) for task in tasks or ()],
        question=question,
    )
    return await info.context.gateway.planning.SaveStory(request)


@field(StoryResults, InProject(DEVELOPER))
async def assign_modules(
    info: Info, project_id: ProjectId, assignments: list[AssignmentInput]
) -> pb.PromoteStoriesResponse:
    """Gives modules to stories or to single tasks, in order. It promotes nothing."""
    request = pb.AssignModulesRequest(
        scope=info.context.scope(project_id),
        assignments=[pb.Assignment(**vars(each)) for each in assignments],
    )
    return await info.context.gateway.planning.AssignModules(request)


@field(StoryResults, InProject(DEVELOPER))
async def promote_stories(
    info: Info,
    project_id: ProjectId,
    stories: Annotated[list[str] | None, argument("Ids, keys or titles. Null means every draft.")] = None,
) -> pb.PromoteStoriesResponse:
    """Makes complete drafts ready, so that a plan can cover them."""
    if stories == []:
        return pb.PromoteStoriesResponse()
    request = pb.PromoteStoriesRequest(scope=info.context.scope(project_id), stories=stories)
    return await info.context.gateway.planning.PromoteStories(request)


@field(Story, InProject(DEVELOPER))
async def return_story(info: Info, project_id: ProjectId, story: StoryName, reason: str) -> pb.Story:
    """Sends a ready or proposed story back to draft, and the reason to the product owner agent."""
    request = pb.ReturnStoryRequest(scope=info.context.scope(project_id), story=story, reason=reason)
    return await info.context.gateway.planning.ReturnStory(request)


@field(Story, InProject(DEVELOPER))
async def archive_story(info: Info, project_id: ProjectId, story: StoryName) -> pb.Story:
    """Takes a draft out of the backlog for good. Tasks that waited for its tasks no longer do."""
    request = pb.ArchiveStoryRequest(scope=info.context.scope(project_id), story=story)
    return await info.context.gateway.planning.ArchiveStory(request)


QUERIES = [story, stories]
MUTATIONS = [save_story, assign_modules, promote_stories, return_story, archive_story]
