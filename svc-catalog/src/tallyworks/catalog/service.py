"""The catalog's gRPC surface, and its schedule."""

import asyncio
import math
from datetime import timedelta

from pydantic import NonNegativeFloat

from tallyworks.catalog import (
    bindings,
    curation,
    facts,
    git_tokens,
    keys,
    models,
    preparation,
    prices,
    providers,
    remote,
    resolution,
)
from tallyworks.catalog.changes import changing
from tallyworks.catalog.sync import Syncer
from tallyworks.core import outbound
from tallyworks.core.cache import Cache
from tallyworks.core.names import git_host
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.core.settings import Environment
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1.catalog_service_pb2_grpc import CatalogServiceServicer
from tallyworks.v1.common_pb2 import Empty

# How often a replica asks whether a sync is due. It first asks this long after it starts.
SCHEDULE_CHECK_S = 600


class SyncSettings(Environment):
    # How often the providers' model lists are read. 0 leaves that to `tallyworks model sync`.
    catalog_sync_hours: NonNegativeFloat = 6


class Catalog(CatalogServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        self.db = runtime.db
        self.settings = runtime.settings
        self.vault = Vault(runtime.settings)
        self.syncer = Syncer(self.db, self.settings, self.vault)
        self._stocking: Cache[None] = Cache(lifetime_s=math.inf)

    async def _stock(self) -> None:
        await self._stocking.get("packaged", lambda: facts.stock(self.db))

    async def SaveProvider(self, request: rpc.SaveProviderRequest, context: Context) -> pb.Provider:
        typed = providers.typed(request)
        await outbound.check_url(self.settings, typed.url)
        async with changing(self.db, typed.workspace_id) as tx:
            await keys.drop(tx, typed.workspace_id, typed.name, except_for_url=typed.url)
            return await providers.save(tx, typed)

    async def RemoveProvider(self, request: rpc.RemoveProviderRequest, context: Context) -> Empty:
        async with changing(self.db, request.scope.workspace_id) as tx:
            await providers.remove(tx, request.scope.workspace_id, request.name)
            await keys.drop(tx, request.scope.workspace_id, request.name)
        return Empty()

    async def ListProviders(
        self, request: rpc.ListProvidersRequest, context: Context
    ) -> rpc.ListProvidersResponse:
        workspace_id = request.scope.workspace_id
        if request.HasField("name"):
            return rpc.ListProvidersResponse(
                providers=[await providers.get(self.db, workspace_id, request.name)]
            )
        return rpc.ListProvidersResponse(providers=(await providers.visible(self.db, workspace_id)).values())

    async def SaveKey(self, request: rpc.SaveKeyRequest, context: Context) -> Empty:
        await keys.save(self.db, self.vault, request)
        return Empty()

    async def ListKeys(self, request: rpc.ListKeysRequest, context: Context) -> rpc.ListKeysResponse:
        return rpc.ListKeysResponse(keys=await keys.own(self.db, request.scope, *request.owner_ids))

    async def TestKey(self, request: rpc.TestKeyRequest, context: Context) -> Empty:
        provider = await keys.taker(self.db, request.scope, request.provider)
        held = await keys.held(self.db, provider, request.scope.actor.id)
        if not held:
            raise keys.missing(provider)
        secret = self.vault.open(held[0].sealed, provider.url)
        if git_host(provider.name):
            await git_tokens.test(self.settings, provider.url, secret)
        else:
            async with remote.asking(self.settings, provider, secret) as server:
                await server.test_key()
        return Empty()

    async def DeleteKey(self, request: rpc.DeleteKeyRequest, context: Context) -> Empty:
        await keys.delete(self.db, request.scope, request.provider)
        return Empty()

    async def GetGitKey(self, request: rpc.GetGitKeyRequest, context: Context) -> pb.Key:
        return await keys.for_repository(self.db, request.scope, request.repository)

    async def RewrapKeys(self, request: rpc.RewrapKeysRequest, context: Context) -> rpc.RewrapKeysResponse:
        return await keys.rewrap(self.db, self.vault)

    async def AddModel(self, request: rpc.AddModelRequest, context: Context) -> pb.Model:
        return await curation.add(self.db, request.scope, request.model)

    async def UpdateModel(self, request: rpc.UpdateModelRequest, context: Context) -> pb.Model:
        await self._stock()
        return await curation.update(self.db, request)

    async def SwitchModels(
        self, request: rpc.SwitchModelsRequest, context: Context
    ) -> rpc.ListModelsResponse:
        await self._stock()
        switched = await curation.switch(self.db, request.scope, list(request.ids), active=request.active)
        return rpc.ListModelsResponse(models=switched)

    async def ListModels(self, request: rpc.ListModelsRequest, context: Context) -> rpc.ListModelsResponse:
        if not request.active_only:
            await self._stock()
        return await models.search(self.db, request)

    async def ListPriceChanges(
        self, request: rpc.ListPriceChangesRequest, context: Context
    ) -> rpc.ListPriceChangesResponse:
        await self._stock()
        known = await models.get(self.db, request.scope.workspace_id, request.model)
        return await prices.history(self.db, request.scope.workspace_id, known.entry, request.page)

    async def SyncModels(self, request: rpc.SyncModelsRequest, context: Context) -> rpc.SyncModelsResponse:
        return rpc.SyncModelsResponse(lines=await self.syncer.on_request(request.scope, request.provider))

    async def BindModel(self, request: rpc.BindModelRequest, context: Context) -> pb.Binding:
        await self._stock()
        return await bindings.bind(self.db, request)

    async def UnbindModel(self, request: rpc.UnbindModelRequest, context: Context) -> rpc.UnbindModelResponse:
        return rpc.UnbindModelResponse(was_set=await bindings.unbind(self.db, request))

    async def ListBindings(
        self, request: rpc.ListBindingsRequest, context: Context
    ) -> rpc.ListBindingsResponse:
        return rpc.ListBindingsResponse(bindings=await bindings.standing(self.db, request.scope))

    async def GetModelChain(
        self, request: rpc.GetModelChainRequest, context: Context
    ) -> rpc.GetModelChainResponse:
        links = await bindings.chain(self.db, request.scope, request.choice, needs_tools=request.needs_tools)
        return rpc.GetModelChainResponse(links=links)

    async def PrepareModel(
        self, request: rpc.PrepareModelRequest, context: Context
    ) -> rpc.PrepareModelResponse:
        return rpc.PrepareModelResponse(model=await preparation.prepare(self.db, self.syncer, request))

    async def Resolve(self, request: rpc.ResolveRequest, context: Context) -> pb.Resolution:
        return await resolution.resolve(self.db, request)


async def start(runtime: Runtime) -> None:
    catalog = Catalog(runtime)
    period = timedelta(hours=SyncSettings().catalog_sync_hours)

    async def sync_when_due() -> None:
        await asyncio.sleep(min(SCHEDULE_CHECK_S, period.total_seconds()))
        await catalog.syncer.when_due(period)

    if period:
        runtime.every(0, sync_when_due)
    await runtime.serve(catalog)
