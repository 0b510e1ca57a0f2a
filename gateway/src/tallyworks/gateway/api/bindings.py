"""Which model each agent uses."""

from typing import Any

import strawberry

from tallyworks.gateway.access import (
    DEVELOPER,
    MAINTAINER,
    OWNER,
    VIEWER,
    Access,
    InProject,
    InWorkspace,
    SignedIn,
)
from tallyworks.gateway.api.failures import Error
from tallyworks.gateway.api.fields import about, enum
from tallyworks.gateway.api.providers import REMOTE_TIMEOUT_S
from tallyworks.gateway.api.resolvers import mutation, query
from tallyworks.gateway.context import Context
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import Scope

Level: Any = enum(pb.BindingLevel, "What a model is bound to. EMBEDDING is the workspace's embedding model.")
Routing: Any = enum(pb.Routing, "What a hub should favour when it picks a host.")
LinkState: Any = enum(pb.LinkState, "What the cascade makes of a level.")

_WHO_BINDS: dict[int, Access] = {
    pb.BINDING_LEVEL_SESSION: InProject(DEVELOPER),
    pb.BINDING_LEVEL_AGENT: InProject(DEVELOPER),
    pb.BINDING_LEVEL_AREA: InProject(MAINTAINER),
    pb.BINDING_LEVEL_PROJECT: InProject(MAINTAINER),
    pb.BINDING_LEVEL_WORKSPACE: InWorkspace(OWNER),
    pb.BINDING_LEVEL_EMBEDDING: InWorkspace(OWNER),
}


@strawberry.type(description="A choice of model.")
class Binding:
    level: Level = about("What the model is bound to.")
    subject: str | None = about("A session's id, an area, an agent's name, or \"*\" for all agents.")
    model: str | None = about("PROVIDER/NAME. Null at an empty level of a chain.")
    routing: Routing | None = about("Null for no preference.")


@strawberry.type(description="One level of the cascade.")
class Link:
    binding: Binding = about("What is bound at this level.")
    state: LinkState = about("Whether this level decides the model.")
    reason: Error | None = about("Why it is skipped.")
    inherited_from: str | None = about("The other agent whose binding this is.")


def _area_and_lead(agent: str) -> tuple[str, str]:
    """An agent's name begins with its area's."""
    area = agent.partition("-")[0]
    if area in ("dev", "qa", "infra"):
        return area, f"{area}-lead"
    return "", "secops" if agent == "appsec" else ""


async def _scope(context: Context, project_id: str | None, access: Access | None = None) -> Scope:
    """Checks the access that depends on a request's arguments. Without a project, a token's own is meant."""
    project_id = project_id or context.person.credential.project_id
    access = access or (InProject(VIEWER) if project_id else InWorkspace(VIEWER))
    await access.check(context, project_id)
    return context.scope(project_id)


@query(list[Binding], SignedIn())
async def bindings(context: Context, project_id: strawberry.ID | None = None) -> list[pb.Binding]:
    """The bindings of the workspace and of a project that you may view, without those of sessions.

    At most 100 are of agents, and 6 of the other levels.
    """
    request = rpc.ListBindingsRequest(scope=await _scope(context, project_id))
    return list((await context.gateway.catalog.ListBindings(request)).bindings)


@query(list[Link], SignedIn())
async def model_chain(
    context: Context,
    project_id: strawberry.ID | None = None,
    agent: str = "",
    session_id: strawberry.ID | None = None,
    needs_tools: bool = True,
) -> list[pb.Link]:
    """The levels, at most 10, that decide the model of an agent or a session in a project you may view."""
    scope = await _scope(context, project_id)
    scope.session_id = session_id or ""
    scope.area, lead = _area_and_lead(agent)
    choice = pb.ModelChoice(agent=agent, lead=lead)
    request = rpc.GetModelChainRequest(scope=scope, choice=choice, needs_tools=needs_tools)
    return list((await context.gateway.catalog.GetModelChain(request)).links)


@mutation(Binding, SignedIn())
async def bind_model(
    context: Context,
    level: Level,
    model: str,
    project_id: strawberry.ID | None = None,
    subject: str = "",
    routing: strawberry.Maybe[Routing | None] = None,
) -> pb.Binding:
    """Binds a model. Developers bind agents and sessions, maintainers areas and projects, owners the rest.

    The agent "*" replaces every agent's binding. A routing that is left out is kept if the provider takes
    one, and null clears it.
    """
    scope = await _scope(context, project_id, _WHO_BINDS[level])
    request = rpc.BindModelRequest(scope=scope, level=level, subject=subject, model=model)
    if routing:
        request.routing = routing.value or pb.ROUTING_UNSPECIFIED
    return await context.gateway.catalog.BindModel(request)


@mutation(bool, SignedIn())
async def unbind_model(
    context: Context, level: Level, project_id: strawberry.ID | None = None, subject: str = ""
) -> bool:
    """Goes back to inheriting, for those who may bind the level. False if nothing was bound there."""
    scope = await _scope(context, project_id, _WHO_BINDS[level])
    request = rpc.UnbindModelRequest(scope=scope, level=level, subject=subject)
    return (await context.gateway.catalog.UnbindModel(request)).was_set


@mutation(str, SignedIn())
async def prepare_model(context: Context, project_id: strawberry.ID | None = None, wanted: str = "") -> str:
    """The model of a run in a project that you may view. An owner's call switches a built-in one on."""
    request = rpc.PrepareModelRequest(
        scope=await _scope(context, project_id), wanted=wanted, may_switch=context.person.role_in("") >= OWNER
    )
    return (await context.gateway.catalog.PrepareModel(request, timeout=REMOTE_TIMEOUT_S)).model
