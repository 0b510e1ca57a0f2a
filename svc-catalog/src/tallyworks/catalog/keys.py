"""People's keys, stored sealed."""

import hmac
import re
from contextlib import suppress

from tallyworks.catalog import providers
from tallyworks.catalog.changes import GLOBAL, changing
from tallyworks.core.database import Database, Queries
from tallyworks.core.errors import Refusal, invalid
from tallyworks.core.names import git_host, new_id
from tallyworks.core.records import Condition, Records, now
from tallyworks.core.sealing import Vault
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import common_pb2 as common

# It has to fit in an HTTP header.
SECRET = re.compile(rb"[!-~]{1,4096}")

keys = Records(pb.Key, "keys", key="owner_id home provider")


def _for(provider: pb.Provider) -> Condition:
    return (keys.c.home == provider.workspace_id) & (keys.c.provider == provider.name)


async def taker(db: Queries, scope: common.Scope, name: str) -> pb.Provider:
    """What a key is for: a provider, or a git host, which needs no record."""
    if host := git_host(name):
        return pb.Provider(name=host, url=host, workspace_id=scope.workspace_id)
    return await providers.get(db, scope.workspace_id, name)


async def for_repository(db: Queries, scope: common.Scope, repository: str) -> pb.Key:
    """Always the workspace creator's, whoever asked for the work."""
    if not git_host(repository):
        return pb.Key()
    return next(iter(await held(db, await taker(db, scope, repository), scope.payer_id)), pb.Key())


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


async def save(db: Database, vault: Vault, request: rpc.SaveKeyRequest) -> None:
    provider = await taker(db, request.scope, request.provider)
    if provider.dialect == pb.DIALECT_LOCAL:
        raise Refusal(common.ERROR_CODE_NOT_SUPPORTED, f"The provider {provider.name} takes no key.")
    secret = vault.open(request.key, provider.url).encode()
    if not SECRET.fullmatch(secret):
        raise invalid("A key is one line of at most 4096 ASCII characters, with no spaces. Copy it again.")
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


async def drop(db: Queries, workspace_id: str, name: str, *, except_for_url: str = "") -> None:
    """Deletes everyone's keys for a provider that the workspace added."""
    where = (keys.c.home == workspace_id, keys.c.provider == name)
    owners = [key.owner_id for key in await keys.all(db, *where) if key.url != except_for_url]
    await keys.delete(db, *where, keys.c.owner_id.in_(owners))


async def own(db: Queries, scope: common.Scope, *owner_ids: str) -> list[pb.Key]:
    seen = {(one.name, one.url) for one in (await providers.visible(db, scope.workspace_id)).values()}
    owned = keys.c.owner_id.in_(owner_ids or [scope.actor.id])
    found = await keys.all(db, owned, keys.c.home.in_((GLOBAL, scope.workspace_id)))
    for key in found:
        key.ClearField("sealed")
    return [key for key in found if (key.provider, key.url) in seen or git_host(key.provider)]


async def delete(db: Database, scope: common.Scope, name: str) -> None:
    provider = await taker(db, scope, name)
    async with changing(db, provider.workspace_id) as tx:
        if not await keys.delete(tx, _for(provider), keys.c.owner_id == scope.actor.id):
            raise Refusal(common.ERROR_CODE_NOT_FOUND, f"You have no key for {name}.")


async def rewrap(db: Database, vault: Vault) -> rpc.RewrapKeysResponse:
    report = rpc.RewrapKeysResponse()
    async with changing(db, GLOBAL) as tx:
        for key in await keys.fetch(tx, keys.select().with_for_update()):
            try:
                key.sealed.CopyFrom(vault.rewrap(key.sealed))
            except Refusal:
                report.unreadable += 1
            else:
                await keys.save(tx, key)
                report.rewrapped += 1
    return report
