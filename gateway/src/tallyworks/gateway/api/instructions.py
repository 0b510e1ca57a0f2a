"""What agents are told, and which tools they are offered."""

from typing import Annotated

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, OWNER, VIEWER, InProject, InWorkspace
from tallyworks.gateway.api.fields import about
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.api.scopes import ProjectRole, ProjectScope, WorkspaceScope
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import learning_pb2 as pb

Name = Annotated[str, argument("An agent or, with `isPrompt`, a prompt. `instructions` lists both.")]
IsPrompt = Annotated[bool, argument("The workspace's version of a packaged prompt, for all of its projects.")]


@strawberry.type(description="One version of a prompt, or of what a project adds to an agent's.")
class Instructions:
    name: str = about("The prompt, or the agent. `dev` stands for every module's developer.")
    is_prompt: bool = about("Whether it is a prompt of the workspace, and not an addition of the project.")
    text: str = about("Empty for an agent to which the project adds nothing.")
    hash: str = about("Identifies the text.")
    at: Timestamp | None = about("When it was approved. Null for what the product comes with.")


@query(list[Instructions], InProject(VIEWER))
async def instructions(gateway: Gateway, scope: ProjectScope) -> list[pb.Instructions]:
    """What is in effect: each agent's addition, and then each prompt. At most 100."""
    return list((await gateway.learning.ListInstructions(pb.LearningRequest(scope=scope))).instructions)


@query(Connection[Instructions], InProject(VIEWER))
async def instruction_versions(
    gateway: Gateway, scope: ProjectScope, page: Paging, name: Name, is_prompt: IsPrompt = False
) -> Connection[Instructions]:
    """Newest first. The last is what the product comes with."""
    request = pb.InstructionsRequest(scope=scope, page=page, name=name, is_prompt=is_prompt)
    found = await gateway.learning.ListInstructionVersions(request)
    return connection(found.instructions, found.next_cursor)


@mutation(strawberry.ID, InProject(DEVELOPER))
async def propose_instructions(
    gateway: Gateway,
    scope: ProjectScope,
    role: ProjectRole,
    name: Name,
    text: Annotated[str, argument("The whole text. Empty goes back to what the product comes with.")],
    is_prompt: IsPrompt = False,
) -> str:
    """Makes a pending action with the diff, for a maintainer. Returns its `sessionId`."""
    request = pb.InstructionsRequest(scope=scope, role=role, name=name, is_prompt=is_prompt, text=text)
    return (await gateway.learning.ProposeInstructions(request)).id


@query(bool, InWorkspace(VIEWER))
async def tool_router(gateway: Gateway, scope: WorkspaceScope) -> bool:
    """Whether a small model narrows the tools that agents are offered."""
    return bool((await gateway.learning.GetToolRouter(pb.LearningRequest(scope=scope))).model)


@mutation(bool, InWorkspace(OWNER))
async def set_tool_router(
    gateway: Gateway,
    scope: WorkspaceScope,
    model: Annotated[str, argument("`PROVIDER/NAME`. Empty switches it off.")],
) -> bool:
    """Returns whether it is on. A changing menu breaks a prompt cache, and then costs more than it saves."""
    return bool(
        (await gateway.learning.SetToolRouter(pb.SetToolRouterRequest(scope=scope, model=model))).model
    )
