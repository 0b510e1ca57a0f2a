"""Which binding decides a call's model."""

from collections.abc import Iterable, Mapping

from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

ALL_AGENTS = "*"
IDEATION = "ideation"


def levels(scope: common.Scope, choice: pb.ModelChoice) -> list[pb.Link]:
    """The levels that concern a call, strongest first, with nothing bound yet."""

    def link(level: pb.BindingLevel.ValueType, subject: str = "", inherited_from: str = "") -> pb.Link:
        return pb.Link(binding=pb.Binding(level=level, subject=subject), inherited_from=inherited_from)

    links = []
    if scope.project_id:
        named = (
            (pb.BINDING_LEVEL_SESSION, scope.session_id),
            (pb.BINDING_LEVEL_AGENT, choice.agent),
            (pb.BINDING_LEVEL_AREA, scope.area),
        )
        links += [link(level, subject) for level, subject in named if subject]
        links.append(link(pb.BINDING_LEVEL_PROJECT))
    if scope.project_id and choice.agent:
        # The levels that these share with the agent have already had their turn.
        others = [name for name in dict.fromkeys((choice.lead, IDEATION)) if name not in ("", choice.agent)]
        links += [link(pb.BINDING_LEVEL_AGENT, name, name) for name in others]
    return [*links, link(pb.BINDING_LEVEL_WORKSPACE)]


def is_for_embedding(model: pb.Model) -> bool:
    return model.abilities.embedding and not model.abilities.tools


def absence(model_id: str, model: pb.Model | None) -> common.Error | None:
    """Why a model can serve no call at all."""
    if model and not model.active:
        message = (
            f"{model_id} is switched off. An owner switches it on with `tallyworks model on {model_id}`."
        )
        return common.Error(code=common.ERROR_CODE_MODEL_NOT_ACTIVE, message=message)
    if model is None or model.unavailable:
        message = f"{model_id} is no longer in its provider's list."
        return common.Error(code=common.ERROR_CODE_MODEL_UNAVAILABLE, message=message)
    return None


def obstacle(model_id: str, model: pb.Model | None, *, needs_tools: bool) -> common.Error | None:
    """Why a model cannot serve a chat call."""
    if model is None or absence(model_id, model):
        return absence(model_id, model)
    if is_for_embedding(model):
        code, cause = common.ERROR_CODE_EMBEDDING_MODEL, "is an embedding model."
    elif needs_tools and not model.abilities.tools:
        code = common.ERROR_CODE_NO_TOOL_CALLING
        cause = f"does not declare tool calling. If it has it, run `tallyworks model add {model_id}`."
    else:
        return None
    return common.Error(code=code, message=f"{model_id} {cause}")


def judge(
    links: list[pb.Link], bound: Iterable[pb.Binding], models: Mapping[str, pb.Model], *, needs_tools: bool
) -> list[pb.Link]:
    """Fills in each level's binding and state."""
    by_place = {(binding.level, binding.subject): binding for binding in bound}
    usable = pb.LINK_STATE_IN_EFFECT
    for link in links:
        level = link.binding.level
        binding = by_place.get((level, link.binding.subject)) or by_place.get((level, ALL_AGENTS))
        if binding is None:
            link.state = pb.LINK_STATE_EMPTY
            continue
        link.binding.CopyFrom(binding)
        if reason := obstacle(binding.model, models.get(binding.model), needs_tools=needs_tools):
            link.state = pb.LINK_STATE_SKIPPED
            link.reason.CopyFrom(reason)
        else:
            link.state, usable = usable, pb.LINK_STATE_OUTRANKED
    return links


def in_effect(links: list[pb.Link]) -> pb.Binding | None:
    return next((link.binding for link in links if link.state == pb.LINK_STATE_IN_EFFECT), None)
