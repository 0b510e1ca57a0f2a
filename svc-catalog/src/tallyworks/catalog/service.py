"""The catalog's gRPC surface."""

from tallyworks.catalog import bindings, curation, keys, models, providers, resolution
from tallyworks.catalog.changes import changing
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.core.sealing import Vault
from tallyworks.v1 import catalog_pb2 as pb
from tallyworks.v1.catalog_pb2_grpc import CatalogServiceServicer
from tallyworks.v1.common_pb2 import Empty


class Catalog(CatalogServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        self.db = runtime.db
        self.vault = Vault(runtime.settings)

    async def SaveProvider(self, request: pb.SaveProviderRequest, context: Context) -> pb.Provider:
        typed = providers.typed(request)
        async with changing(self.db, typed.workspace_id) as tx:
            await keys.drop_stale(tx, typed.workspace_id, typed)
            return await providers.save(tx, typed)

    async def SaveKey(self, request: pb.SaveKeyRequest, context: Context) -> Empty:
        await keys.save(self.db, self.vault, request)
        return Empty()

    async def AddModel(self, request: pb.AddModelRequest, context: Context) -> pb.Model:
        return await curation.add(self.db, request.scope, request.model)

    async def ListModels(self, request: pb.ListModelsRequest, context: Context) -> pb.ListModelsResponse:
        return await models.search(self.db, request)

    async def Bind(self, request: pb.BindRequest, context: Context) -> pb.Binding:
        return await bindings.bind(self.db, request)

    async def Resolve(self, request: pb.ResolveRequest, context: Context) -> pb.Resolution:
        return await resolution.resolve(self.db, request)


async def start(runtime: Runtime) -> None:
    await runtime.serve(Catalog(runtime))
