"""People's keys, stored sealed."""

import hmac
from contextlib import suppress

from tallyworks.catalog import providers
from tallyworks.catalog.changes import changing
from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal
from tallyworks.core.names import new_id
from tallyworks.core.records import Condition, Records, now
from tallyworks.core.sealing import Vault
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import common_pb2 as common

keys = Records(pb.Key, "keys", key="owner_id home provider")


def _for(provider: pb.Provider) -> Condition:
    return (keys.c.home == provider.workspace_id) & (keys.c.provider == provider.name)


def missing(provider: pb.Provider) -> Refusal:
    remedy = f"Save one with `tallyworks key set {provider.name}`"
    if provider.key_variables:
        remedy += f", or set {provider.key_variables[0]} for `tallyworks run`"
    return Refusal(common.ERROR_CODE_NO_KEY, f"There is no key for {provider.name}. {remedy}.")


async def held(db: Queries, provider: pb.Provider, *owner_ids: str) -> list[pb.Key]:
    """These people's keys for the provider's present URL, or everyone's."""
    owners = [keys.c.owner_id.in_(owner_ids)] if owner_ids else []
    return [key for key in await keys.all(db, _for(provider), *owners) if key.url == provider.url]


async def paying(db: Queries, scope: common.Scope, provider: pb.Provider) -> pb.Key | None:
    """A person spends their own key if they have one. Everything else spends the workspace creator's."""
    person = scope.actor.id if scope.actor.kind == common.ACTOR_KIND_USER else scope.payer_id
    by_owner = {key.owner_id: key for key in await held(db, provider, person, scope.payer_id)}
    return by_owner.get(person) or by_owner.get(scope.payer_id)


async def save(db: Database, vault: Vault, request: pb.SaveKeyRequest) -> None:
    provider = await providers.get(db, request.scope.workspace_id, request.provider)
    if provider.dialect == pb.DIALECT_LOCAL:
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, f"The provider {provider.name} takes no key.")
    secret = vault.open(request.key, provider.url).encode()
    # An unchanged key keeps its id, under which its spend is reported.
    for old in await held(db, provider, request.scope.actor.id):
        with suppress(Refusal):
            if hmac.compare_digest(vault.open(old.sealed, old.url).encode(), secret):
                return
    key = pb.Key(
        id=new_id(),
        owner_id=request.scope.actor.id,
        home=provider.workspace_id,
        provider=provider.name,
        url=provider.url,
        sealed=request.key,
        saved_at=now(),
    )
    async with changing(db, key.home) as tx:
        await keys.save(tx, key)


async def drop_stale(db: Queries, workspace_id: str, provider: pb.Provider) -> None:
    """Deletes the keys that were saved for an earlier URL of the workspace's provider."""
    where = (keys.c.home == workspace_id, keys.c.provider == provider.name)
    stale = [key.owner_id for key in await keys.all(db, *where) if key.url != provider.url]
    await keys.delete(db, *where, keys.c.owner_id.in_(stale))
