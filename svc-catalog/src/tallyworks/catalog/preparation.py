"""Picks the model of a run, so that one key is enough to start."""

from tallyworks.catalog import bindings, cascade, curation, keys, models, providers, resolution
from tallyworks.catalog.facts import entries
from tallyworks.catalog.packaged import BUILT_INS
from tallyworks.catalog.sync import Syncer
from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.records import replaced
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common

MAX_NAMED = 8
# Stands for any agent that has no binding of its own.
ANY_AGENT = pb.ModelChoice(agent=cascade.ALL_AGENTS)


def _no_model(message: str) -> Refusal:
    return Refusal(common.ERROR_CODE_NO_MODEL, message)


async def _default(db: Database, scope: common.Scope, seen: dict[str, pb.Provider]) -> str:
    """The only model that the workspace chose, or else the default of the first provider with a key."""
    curated = await models.load(db, scope.workspace_id, models.curations.c.active.is_not(None))
    chosen = [
        model_id
        for model_id, known in curated.items()
        if known.curation.active and not known.curation.by_run
        if not cascade.obstacle(model_id, known.model, needs_tools=True)
    ]
    if len(chosen) == 1:
        return chosen[0]
    keyed = [one for one in seen.values() if one.key_variables and await keys.paying(db, scope, one)]
    defaults = [f"{one.name}/{one.default_model}" for one in keyed if one.default_model]
    switched_off = [
        model_id
        for model_id, known in curated.items()
        if known.curation.typed.switched_by and not known.curation.active
    ]
    for model_id in defaults:
        if model_id in chosen or not (chosen or model_id in switched_off):
            return model_id
    if chosen:
        names = ", ".join(chosen[:MAX_NAMED]) + (", ..." if len(chosen) > MAX_NAMED else "")
        raise _no_model(
            f"Several models are on ({names}) and none is the default. "
            "Give --model PROVIDER/NAME, or set the default with `tallyworks model use PROVIDER/NAME`."
        )
    if keyed:
        raise _no_model(
            f"There is a key for {keyed[0].name}, but none of its models is on. "
            f"Add one with `tallyworks model add {keyed[0].name}/NAME --price IN/OUT`."
        )
    raise _no_model(
        "There is no model to use. Set an API key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or "
        "OPENROUTER_API_KEY, or add a server with `tallyworks provider add` and `tallyworks model add`. "
        "`tallyworks demo` needs no key."
    )


async def _read_price(syncer: Syncer, scope: common.Scope, provider: pb.Provider, model_id: str) -> None:
    """From a provider whose list is the only source of its prices."""

    async def priced() -> bool:
        found = await models.load(syncer.db, scope.workspace_id, entries.c.id == model_id)
        return any(known.model.HasField("price") for known in found.values())

    if await priced():
        return
    (line,) = await syncer.on_request(scope, provider.name)
    if not await priced():
        cause = line.failure.reason or f"{provider.name} does not list one."
        message = f"{model_id} has no price. {cause} Give --model another of `tallyworks model list --all`."
        raise Refusal(common.ERROR_CODE_NO_PRICE, message)


async def prepare(db: Database, syncer: Syncer, request: rpc.PrepareModelRequest) -> str:
    scope = replaced(request.scope, actor=replaced(request.scope.actor, kind=common.ACTOR_KIND_AGENT))
    model_id = request.wanted
    links = [] if model_id else await bindings.chain(db, scope, ANY_AGENT, needs_tools=True)
    if bound := cascade.in_effect(links):
        await resolution.resolve(db, rpc.ResolveRequest(scope=scope, choice=ANY_AGENT, needs_tools=True))
        return bound.model
    seen = await providers.visible(db, scope.workspace_id)
    model_id = model_id or await _default(db, scope, seen)
    provider_name, _, name = model_id.partition("/")
    provider = seen.get(provider_name)
    if request.may_switch and provider and provider.built_in and name:
        if provider.needs_key and not await keys.paying(db, scope, provider):
            raise keys.missing(provider)
        if BUILT_INS[provider.name].priced_by_list:
            await _read_price(syncer, scope, provider, model_id)
        if not await models.load(db, scope.workspace_id, entries.c.id == model_id, models.curations.c.active):
            await curation.switch_on_for_run(db, request.scope, provider, name)
    await resolution.resolve(db, rpc.ResolveRequest(scope=scope, choice=pb.ModelChoice(model=model_id)))
    return model_id
