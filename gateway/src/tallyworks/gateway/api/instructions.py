"""What agents are told, and which tools they are offered."""

from typing import Annotated

import strawberry
from google.protobuf.timestamp_pb2 import Timestamp
from strawberry import argument

from tallyworks.gateway.access import DEVELOPER, OWNER, VIEWER, InProject, InWorkspace
from tallyworks.gateway.api.fields import Info, ProjectId, about, field, optional
from tallyworks.v1 import learning_pb2 as pb

Name = Annotated[str, argument("An agent or, with `isPrompt`, a prompt. `instructions` lists both.")]
IsPrompt = Annotated[bool, argument("The workspace's version of a packaged prompt, for all of its projects.")]


@strawberry.type(description="One version of a prompt, or of what a project adds to an agent's.")
class Instructions:
    name: str = about("The prompt, or the agent. `dev` stands for every module's developer.")
    is_prompt: bool = about("Whether it is a prompt of the workspace, and not an addition of the project.")
    text: str = about("Empty for an agent to which the project adds nothing.")
    hash: str = about("Identifies the text.")
    at = optional("at", Timestamp, "When it was approved. Null for what the product comes with.")


@field(list[Instructions], InProject(VIEWER))
async def instructions(info: Info, project_id: ProjectId) -> list[pb.Instructions]:
    """What is in effect: each agent's addition, and then each prompt. At most 100."""
    request = pb.LearningRequest(scope=info.context.scope(project_id))
    return list((await info.context.gateway.learning.ListInstructions(request)).instructions)


@field(list[Instructions], InProject(VIEWER))
async def instruction_versions(
    info: Info, project_id: ProjectId, name: Name, is_prompt: IsPrompt = False
) -> list[pb.Instructions]:
    """Newest first, and at most 200. The last is what the product comes with."""
    request = pb.InstructionsRequest(scope=info.context.scope(project_id), name=name, is_prompt=is_prompt)
    return list((await info.context.gateway.learning.ListInstructionVersions(request)).instructions)


@field(strawberry.ID, InProject(DEVELOPER))
async def propose_instructions(
    info: Info,
    project_id: ProjectId,
    name: Name,
    text: Annotated[str, argument("The whole text. Empty goes back to what the product comes with.")],
    is_prompt: IsPrompt = False,
) -> str:
    """Makes a pending action with the diff, for a maintainer. Returns its `runId`."""
    request = pb.InstructionsRequest(
        scope=info.context.scope(project_id),
        role=info.context.role_in(project_id),
        name=name,
        is_prompt=is_prompt,
        text=text,
    )
    return (await info.context.gateway.learning.ProposeInstructions(request)).id


@field(bool, InWorkspace(VIEWER))
async def tool_router(info: Info) -> bool:
    """Whether a small model narrows the tools that agents are offered."""
    return bool(
        (await info.context.gateway.learning.GetRouter(pb.LearningRequest(scope=info.context.scope()))).model
    )


@field(bool, InWorkspace(OWNER))
async def set_tool_router(
    info: Info, model: Annotated[str, argument("`PROVIDER/NAME`. Empty switches it off.")]
) -> bool:
    """Returns whether it is on. A changing menu breaks a prompt cache, and then costs more than it saves."""
    request = pb.SetRouterRequest(scope=info.context.scope(), model=model)
    return bool((await info.context.gateway.learning.SetRouter(request)).model)


QUERIES = [instructions, instruction_versions, tool_router]
MUTATIONS = [propose_instructions, set_tool_router]
