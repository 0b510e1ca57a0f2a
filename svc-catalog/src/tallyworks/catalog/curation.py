"""A workspace's decisions about models: which are on, what they are for, and the facts that it types."""

from tallyworks.catalog import facts, models, prices, providers
from tallyworks.catalog.changes import changing
from tallyworks.catalog.models import Known, curations
from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal, invalid
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common


def _refuse_aliases(ids: list[str]) -> None:
    if ids:
        raise Refusal(
            common.ERROR_CODE_MOVING_ALIAS,
            f"A moving alias changes its model and price unannounced: {', '.join(ids)}. "
            "Name the model that it points to.",
        )


def _switch(curation: pb.Curation, actor: common.Actor, active: bool, *, by_run: bool = False) -> None:
    curation.by_run = by_run
    if curation.active != active:
        curation.active = active
        curation.typed.switched_by = actor.id
        curation.typed.switched_at.GetCurrentTime()


async def _type(db: Queries, known: Known, said: pb.Model, *, clear_price: bool = False) -> pb.Model:
    before = known.model
    typed = known.curation.typed
    if clear_price or said.HasField("price"):
        typed.ClearField("price")
        typed.price_source = pb.PRICE_SOURCE_TYPED if said.HasField("price") else pb.PRICE_SOURCE_UNSPECIFIED
    typed.MergeFrom(
        pb.Model(
            price=prices.of(said),
            context_tokens=said.context_tokens,
            max_output_tokens=said.max_output_tokens,
            abilities=said.abilities,
        )
    )
    await curations.save(db, known.curation)
    await prices.record(db, known.curation.workspace_id, [(known.entry, before, known.model)])
    return known.model


async def _enter(db: Database, provider: pb.Provider, said: pb.Model) -> None:
    if not facts.NAME.fullmatch(said.name):
        raise invalid("A model is named PROVIDER/NAME, and its name is one line of 1 to 240 characters.")
    if models.is_moving_alias(provider, said.name):
        _refuse_aliases([facts.id_of(said)])
    await facts.ensure(db, provider.workspace_id, [said])


async def switch_on_for_run(db: Database, scope: common.Scope, provider: pb.Provider, name: str) -> None:
    """For a built-in provider's model that the table, the provider's list or the price library knows."""
    said = pb.Model(provider=provider.name, name=name)
    await _enter(db, provider, said)
    async with changing(db, scope.workspace_id) as tx:
        known = await models.get(tx, scope.workspace_id, facts.id_of(said), private=True)
        if not known.entry.public and not known.model.HasField("price"):
            raise models.unknown(known.entry.id)
        _switch(known.curation, scope.actor, True, by_run=True)
        await curations.save(tx, known.curation)


async def add(db: Database, scope: common.Scope, said: pb.Model) -> pb.Model:
    provider = await providers.get(db, scope.workspace_id, said.provider)
    await _enter(db, provider, said)
    async with changing(db, scope.workspace_id) as tx:
        known = await models.get(tx, scope.workspace_id, facts.id_of(said), private=True)
        embeds = facts.layered(known.model, said).abilities.embedding
        if not embeds and not said.abilities.HasField("tools"):
            said.abilities.tools = True
        _switch(known.curation, scope.actor, True)
        return await _type(tx, known, said)


async def update(db: Database, request: rpc.UpdateModelRequest) -> pb.Model:
    async with changing(db, request.scope.workspace_id) as tx:
        known = await models.get(tx, request.scope.workspace_id, facts.id_of(request.model))
        if request.HasField("uses"):
            known.curation.typed.uses[:] = sorted(set(request.uses.uses))
        return await _type(tx, known, request.model, clear_price=request.clear_price)


async def switch(db: Database, scope: common.Scope, ids: list[str], *, active: bool) -> list[pb.Model]:
    async with changing(db, scope.workspace_id) as tx:
        found = await models.load(tx, scope.workspace_id, facts.entries.c.id.in_(ids))
        if absent := [model_id for model_id in ids if model_id not in found]:
            raise models.unknown(*absent)
        if active:
            _refuse_aliases([model_id for model_id, known in found.items() if known.model.moving_alias])
        for known in found.values():
            _switch(known.curation, scope.actor, active)
            await curations.save(tx, known.curation)
    return [known.model for known in found.values()]
