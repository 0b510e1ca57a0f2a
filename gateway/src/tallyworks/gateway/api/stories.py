"""Stories: reading, writing and promoting them."""

from typing import Annotated, Any

import strawberry
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject
from tallyworks.gateway.api.failures import Error
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import PageInfo, Paging, connection_with
from tallyworks.gateway.api.provenance import Provenance
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectScope
from tallyworks.gateway.api.tickets import Ticket
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import stories_pb2 as pb

StoryState: Any = enum(pb.StoryState, "How far a story has come. From ready on, it follows its tickets.")
StoryName = Annotated[str, argument("The story's id, key or title.")]


@strawberry.type(description="Something that a user of the product can do, and the tickets that build it.")
class Story:
    id: strawberry.ID
    key: str = about("S1, S2 and so on.")
    title: str = about("Unique in its backlog, ignoring case, accents and spacing.")
    requirements: list[str] = about("What it must do.")
    definition_of_ready: str = about("What must hold before work begins.")
    definition_of_done: str = about("What must hold when work ends.")
    rule_keys: list[str] = about("The rules that it cites.")
    modules: list[str] = about("Those of its tickets.")
    state: StoryState = about("How far it has come.")
    proposed: bool = about("An agent has proposed this draft, and a person has yet to promote it.")
    archived: bool = about("Whether it has left the backlog.")
    missing: list[str] = about("What it lacks to be ready, such as `a linked rule`.")
    tickets: list[Ticket] = about("Its tickets, oldest first.")
    provenance: Provenance = about("Who wrote this version.")
    epic: str | None = about("The title of the epic that it belongs to, if any.")
    returned_because: str | None = about("Why a person returned it, until it is promoted.")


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
    story: Story | None = about("As it stands now. Null if there is no such story.")
    error: Error | None = about("Why it was refused. Null if it succeeded.")


@strawberry.type(description="What became of several stories. Each succeeds or fails alone.")
class StoryResults:
    results: list[StoryResult] = about("In the order given.")
    warnings: list[str] = about("The questions that are still open.")


@strawberry.input(description="A ticket of a story.")
class TicketInput:
    title: str = about("A ticket that keeps its title keeps its key and its module.")
    description: str = about("Empty keeps the one that it has.", default="")
    depends_on: list[str] = about(
        "Tickets of this story or of the project, by id, key or title.", default_factory=list
    )


@strawberry.input(description="A module for a story, or for one ticket.")
class AssignmentInput:
    reference: str = about("The id, key or title of the story or the ticket.")
    module: str = about("A module of the current map.")


@query(StoryConnection, InProject(VIEWER))
async def stories(
    gateway: Gateway,
    scope: ProjectScope,
    page: Paging,
    states: Annotated[list[StoryState] | None, argument("Only those in these states.")] = None,
    rule: Annotated[str, argument("Only those that cite this rule.")] = "",
    epic: Annotated[str, argument("Only those of the epic with this title.")] = "",
    proposed_only: Annotated[bool, argument("Only those that wait for a person to promote them.")] = False,
    archived: Annotated[bool, argument("The archived ones instead.")] = False,
) -> StoryConnection:
    """A project's stories with their tickets, oldest first."""
    request = pb.ListStoriesRequest(
        scope=scope,
        page=page,
        states=states,
        rule=rule,
        epic=epic,
        proposed_only=proposed_only,
        archived=archived,
    )
    found = await gateway.planning.ListStories(request)
    return connection_with(StoryConnection, found.stories, found.next_cursor, total=found.total)


@query(Story, InProject(VIEWER))
async def story(gateway: Gateway, scope: ProjectScope, story: StoryName) -> pb.Story:
    """One story. An archived one is found by its id or key."""
    return await gateway.planning.GetStory(pb.GetStoryRequest(scope=scope, story=story))


@mutation(SavedStory, InProject(DEVELOPER))
async def save_story(
    gateway: Gateway,
    scope: ProjectScope,
    story: Annotated[str, argument("The id, key or title of the story to edit. Empty adds a draft.")] = "",
    title: str = "",
    epic: str = "",
    requirements: list[str] | None = None,
    definition_of_ready: str = "",
    definition_of_done: str = "",
    rules: Annotated[list[str] | None, argument("The rules that it cites, by id, key or title.")] = None,
    tickets: Annotated[list[TicketInput] | None, argument("They replace its tickets.")] = None,
    question: Annotated[
        str, argument("An answered question. A ready story cannot be edited without one.")
    ] = "",
) -> pb.SaveStoryResponse:
    """Adds a story or edits one. What is empty stays as it is."""
    request = pb.SaveStoryRequest(
        scope=scope,
        story=story,
        title=title,
        epic=epic,
        requirements=requirements,
        definition_of_ready=definition_of_ready,
        definition_of_done=definition_of_done,
        rules=rules,
        tickets=[pb.TicketDraft(**vars(ticket)) for ticket in tickets or ()],
        question=question,
    )
    return await gateway.planning.SaveStory(request)


@mutation(StoryResults, InProject(DEVELOPER))
async def assign_modules(
    gateway: Gateway, scope: ProjectScope, assignments: list[AssignmentInput]
) -> pb.StoryResults:
    """Gives modules to stories or to single tickets, in order. It promotes nothing."""
    request = pb.AssignModulesRequest(
        scope=scope, assignments=[pb.Assignment(**vars(each)) for each in assignments]
    )
    return await gateway.planning.AssignModules(request)


@mutation(StoryResults, InProject(DEVELOPER))
async def promote_stories(
    gateway: Gateway,
    scope: ProjectScope,
    stories: Annotated[list[str] | None, argument("Ids, keys or titles. Null means every draft.")] = None,
) -> pb.StoryResults:
    """Makes complete drafts ready, so that a plan can cover them."""
    if stories == []:
        return pb.StoryResults()
    return await gateway.planning.PromoteStories(pb.PromoteStoriesRequest(scope=scope, stories=stories))


@mutation(Story, InProject(DEVELOPER))
async def return_story(gateway: Gateway, scope: ProjectScope, story: StoryName, reason: str) -> pb.Story:
    """Sends a ready or proposed story back to draft, and the reason to the product owner agent."""
    return await gateway.planning.ReturnStory(pb.ReturnStoryRequest(scope=scope, story=story, reason=reason))


@mutation(Story, InProject(DEVELOPER))
async def archive_story(gateway: Gateway, scope: ProjectScope, story: StoryName) -> pb.Story:
    """Takes a draft out of the backlog for good. Tickets that waited for its tickets no longer do."""
    return await gateway.planning.ArchiveStory(pb.ArchiveStoryRequest(scope=scope, story=story))
