"""A project's sandboxes."""

from typing import Any

import strawberry

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import (
    Connection,
    First,
    Info,
    ProjectId,
    about,
    connection,
    enum,
    field,
    optional,
    page,
)
from tallyworks.v1 import broker_pb2 as pb

SandboxKind: Any = enum(pb.SandboxKind.DESCRIPTOR, "Whose a sandbox is.")
SandboxState: Any = enum(
    pb.SandboxState.DESCRIPTOR, "A stopped sandbox has files and no processes. A missing one has neither."
)


@strawberry.type(description="A place in which commands run, apart from the machine.")
class Sandbox:
    kind: SandboxKind = about("Whose it is.")
    name: str = about("Unique among the project's sandboxes of its kind.")
    recorded: SandboxState = about("What it was last told to be.")
    observed = optional("observed", SandboxState, "What it is now. Null if that could not be observed.")
    unobserved_reason = optional("unobserved_reason", str, "Why it could not be observed.")
    notice = optional("notice", str, "What a person should know about the way in which it runs.")


@field(Connection[Sandbox], InProject(VIEWER))
async def sandboxes(
    info: Info, project_id: ProjectId, first: First = 50, after: str | None = None
) -> Connection[Sandbox]:
    """A project's sandboxes, by kind and name, with their recorded and observed states."""
    request = pb.InspectSandboxesRequest(project_id=project_id, page=page(first, after))
    found = await info.context.gateway.broker.InspectSandboxes(request)
    return connection(found.sandboxes, found.next_cursor)


QUERIES = [sandboxes]
