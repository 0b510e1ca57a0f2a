"""Epics: the larger goals that stories belong to."""

from typing import Annotated

import strawberry
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, VIEWER, InProject
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectScope
from tallyworks.gateway.api.stories import StoryState
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import stories_pb2 as pb


@strawberry.type(description="A larger goal. It exists for as long as a story of the backlog names it.")
class Epic:
    title: str = about("Unique in its backlog, ignoring case, accents and spacing.")
    state: StoryState = about("Ready or in progress once one of its stories is, and done once all are.")
    story_count: int = about("How many stories it has.")
    done_stories: int = about("How many of those are done.")
    ticket_count: int = about("How many tickets its stories have.")
    merged_tickets: int = about("How many of those are merged.")


@query(Connection[Epic], InProject(VIEWER))
async def epics(gateway: Gateway, scope: ProjectScope, page: Paging) -> Connection[Epic]:
    """A project's epics with their progress, in the order of their first stories."""
    found = await gateway.planning.ListEpics(pb.ListEpicsRequest(scope=scope, page=page))
    return connection(found.epics, found.next_cursor)


@mutation(Epic, InProject(DEVELOPER))
async def rename_epic(
    gateway: Gateway,
    scope: ProjectScope,
    epic: Annotated[str, argument("Its title now.")],
    title: Annotated[str, argument("Another epic's title makes the two one.")],
) -> pb.Epic:
    """Gives every story of the epic the new title, whatever its state."""
    return await gateway.planning.RenameEpic(pb.RenameEpicRequest(scope=scope, epic=epic, title=title))
