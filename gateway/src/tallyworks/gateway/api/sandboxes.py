"""A project's sandboxes."""

from typing import Any

import strawberry

from tallyworks.gateway.access import VIEWER, InProject
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.paging import Connection, Paging, connection
from tallyworks.gateway.api.resolvers import query
from tallyworks.gateway.api.scopes import ProjectId
from tallyworks.gateway.context import Gateway
from tallyworks.v1 import broker_pb2 as pb

SandboxKind: Any = enum(pb.SandboxKind, "Whose a sandbox is.")
SandboxState: Any = enum(
    pb.SandboxState, "A stopped sandbox has files and no processes. A missing one has neither."
)


@strawberry.type(description="A place in which commands run, apart from the machine.")
class Sandbox:
    kind: SandboxKind = about("Whose it is.")
    name: str = about("Unique among the project's sandboxes of its kind.")
    recorded: SandboxState = about("What it was last told to be.")
    observed: SandboxState | None = about("What it is now. Null if that could not be observed.")
    unobserved_reason: str | None = about("Why it could not be observed.")
    notice: str | None = about("What a person should know about the way in which it runs.")


@query(Connection[Sandbox], InProject(VIEWER))
async def sandboxes(gateway: Gateway, page: Paging, project_id: ProjectId) -> Connection[Sandbox]:
    """A project's sandboxes, by kind and name, with their recorded and observed states."""
    request = pb.InspectSandboxesRequest(project_id=project_id, page=page)
    found = await gateway.broker.InspectSandboxes(request)
    return connection(found.sandboxes, found.next_cursor)
