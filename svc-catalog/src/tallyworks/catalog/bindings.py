"""Stored choices of a model for a session, an agent, an area, a project or a workspace."""

import re

from tallyworks.catalog import cascade, models
from tallyworks.catalog.cascade import ALL_AGENTS
from tallyworks.catalog.changes import changing
from tallyworks.catalog.facts import entries
from tallyworks.catalog.models import Known
from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal, invalid
from tallyworks.core.records import Condition, Records
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common

bindings = Records(pb.Binding, "bindings", key="workspace_id project_id level subject", columns="model")

MAX_AGENTS = 100
WORKSPACE_LEVELS = (pb.BINDING_LEVEL_WORKSPACE, pb.BINDING_LEVEL_EMBEDDING)
TOOL_LEVELS = (pb.BINDING_LEVEL_AGENT, pb.BINDING_LEVEL_AREA)
_SUBJECTS = {
    pb.BINDING_LEVEL_SESSION: (r"[\w-]+", "Give the session's id."),
    pb.BINDING_LEVEL_AGENT: (r"\w[\w.-]*|\*", "Give the agent's name."),
    pb.BINDING_LEVEL_AREA: (r"dev|qa|infra", "An area is dev, qa or infra."),
}


def _place(request: rpc.BindModelRequest | rpc.UnbindModelRequest) -> pb.Binding:
    pattern, remedy = _SUBJECTS.get(request.level, ("", "This level takes no agent, area or session."))
    if not re.fullmatch(pattern, request.subject):
        raise invalid(remedy)
    place = pb.Binding(workspace_id=request.scope.workspace_id, level=request.level, subject=request.subject)
    if request.level not in WORKSPACE_LEVELS:
        place.project_id = request.scope.project_id
        if not place.project_id:
            raise invalid("A binding at this level belongs to a project. Name it.")
    return place


def _at(place: pb.Binding, *, covered: bool = False) -> list[Condition]:
    """With `covered`, the place of all agents takes in each single agent's."""
    names = ["workspace_id", "project_id", "level"]
    if not (covered and place.subject == ALL_AGENTS):
        names.append("subject")
    return [bindings.c[name] == getattr(place, name) for name in names]


def _in_scope(scope: common.Scope) -> Condition:
    in_workspace = bindings.c.workspace_id == scope.workspace_id
    return in_workspace & bindings.c.project_id.in_(("", scope.project_id))


async def standing(db: Queries, scope: common.Scope) -> list[pb.Binding]:
    found = await bindings.all(db, _in_scope(scope), bindings.c.level != pb.BINDING_LEVEL_SESSION)
    return sorted(found, key=lambda binding: binding.level)


async def embedding_model(db: Queries, workspace_id: str) -> str:
    place = pb.Binding(workspace_id=workspace_id, level=pb.BINDING_LEVEL_EMBEDDING)
    return (await bindings.find(db, *_at(place)) or place).model


def check_usable(known: Known, *, embedding: bool = False, needs_tools: bool = False) -> None:
    model, name = known.model, known.entry.id
    unfit = None if embedding else cascade.obstacle(name, model, needs_tools=needs_tools)
    if reason := cascade.absence(name, model) or unfit:
        raise Refusal.of(reason)
    if embedding and not known.provider.embeds:
        message = f"Embeddings are not known to work at {model.provider}. Choose another provider's model."
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)
    if embedding and not model.abilities.embedding:
        message = f"{name} does not declare embedding. If it embeds, add it with `--embedding`."
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)


def routing_for(
    request: rpc.BindModelRequest, old: pb.Binding, provider: pb.Provider
) -> pb.Routing.ValueType:
    if not request.HasField("routing"):
        return old.routing if provider.routes else pb.ROUTING_UNSPECIFIED
    if request.routing and not provider.routes:
        message = f"The provider {provider.name} takes no routing preference. Leave it out."
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, message)
    return request.routing


async def bind(db: Database, request: rpc.BindModelRequest) -> pb.Binding:
    binding = _place(request)
    embedding = binding.level == pb.BINDING_LEVEL_EMBEDDING
    async with changing(db, binding.workspace_id) as tx:
        known = await models.get(tx, binding.workspace_id, request.model)
        if not embedding and request.model == await embedding_model(tx, binding.workspace_id):
            message = f"{request.model} is the workspace's embedding model. Choose another for chat."
            raise Refusal(common.ERROR_CODE_EMBEDDING_MODEL, message)
        check_usable(known, embedding=embedding, needs_tools=binding.level in TOOL_LEVELS)
        old = await bindings.find(tx, *_at(binding)) or pb.Binding()
        binding.model = request.model
        binding.routing = routing_for(request, old, known.provider)
        await bindings.delete(tx, *_at(binding, covered=True))
        await bindings.add(tx, binding)
        agents = await bindings.all(tx, _in_scope(request.scope), bindings.c.level == pb.BINDING_LEVEL_AGENT)
        if len(agents) > MAX_AGENTS:
            raise invalid(f"A project binds at most {MAX_AGENTS} agents. Unbind one, or bind their area.")
    return binding


async def unbind(db: Database, request: rpc.UnbindModelRequest) -> bool:
    place = _place(request)
    async with changing(db, place.workspace_id) as tx:
        return await bindings.delete(tx, *_at(place, covered=True)) > 0


async def chain(
    db: Queries, scope: common.Scope, choice: pb.ModelChoice, *, needs_tools: bool
) -> list[pb.Link]:
    links = cascade.levels(scope, choice)
    subjects = {ALL_AGENTS, *(link.binding.subject for link in links)}
    bound = await bindings.all(db, _in_scope(scope), bindings.c.subject.in_(subjects))
    found = await models.load(db, scope.workspace_id, entries.c.id.in_({one.model for one in bound}))
    facts = {model_id: known.model for model_id, known in found.items()}
    return cascade.judge(links, bound, facts, needs_tools=needs_tools)
