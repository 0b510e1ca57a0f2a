"""The model, provider and key of one call."""

from tallyworks.catalog import bindings, cascade, keys, models
from tallyworks.core.database import Queries
from tallyworks.core.errors import Refusal
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.common_pb2 import ERROR_CODE_NO_MODEL


async def _bound(db: Queries, request: rpc.ResolveRequest) -> pb.Binding | None:
    """None when the request's own model decides."""
    if request.choice.model and (request.embedding or not request.choice.fallback):
        return None
    if request.embedding:
        if model_id := await bindings.embedding_model(db, request.scope.workspace_id):
            return pb.Binding(model=model_id)
        message = (
            "The workspace has no embedding model. Set one with `tallyworks model use MODEL --embedding`."
        )
        raise Refusal(ERROR_CODE_NO_MODEL, message)
    links = await bindings.chain(db, request.scope, request.choice, needs_tools=request.needs_tools)
    if binding := cascade.in_effect(links):
        return binding
    if request.choice.model:
        return None
    reasons = dict.fromkeys(link.reason.message for link in links if link.HasField("reason"))
    remedy = "Set one with `tallyworks model use PROVIDER/NAME`, for the workspace or with `--project`."
    raise Refusal(ERROR_CODE_NO_MODEL, " ".join(["No usable model is set.", *reasons, remedy]))


async def resolve(db: Queries, request: rpc.ResolveRequest) -> pb.Resolution:
    binding = await _bound(db, request)
    known = await models.get(db, request.scope.workspace_id, (binding or request.choice).model)
    bindings.check_usable(known, embedding=request.embedding)
    resolution = pb.Resolution(provider=known.provider, model=known.model)
    if binding and known.provider.routes:
        resolution.routing = binding.routing
    if key := await keys.paying(db, request.scope, known.provider):
        resolution.MergeFrom(pb.Resolution(key=key.sealed, key_id=key.id, key_owner_id=key.owner_id))
    elif known.provider.needs_key:
        raise keys.missing(known.provider)
    return resolution
