"""Metering's gRPC surface."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from tallyworks.core.names import new_id
from tallyworks.core.records import now
from tallyworks.core.rpc.server import Context
from tallyworks.core.runtime import Runtime
from tallyworks.metering import budgets, ledger, live, notices
from tallyworks.metering.admission import POLL_S
from tallyworks.metering.completions import Chat
from tallyworks.metering.embeddings import Embedding
from tallyworks.metering.local import LocalModels
from tallyworks.metering.meter import Meter
from tallyworks.metering.reports import export, sums
from tallyworks.metering.settings import MeteringSettings
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1 import reports_pb2 as reports
from tallyworks.v1.common_pb2 import Empty, ProjectIds
from tallyworks.v1.metering_pb2_grpc import MeteringServiceServicer

CANCEL_WAIT_S = 3


class Metering(MeteringServiceServicer):
    def __init__(self, runtime: Runtime) -> None:
        settings = MeteringSettings()
        self.db = runtime.db
        self.meter = Meter(runtime, settings)
        self.calls = live.LiveCalls(runtime, settings)
        self.local = LocalModels(runtime.settings.data_dir / "embeddings")
        self.noticed = self.meter.holds.noticed

    async def Complete(
        self, request: pb.CompleteRequest, context: Context
    ) -> AsyncIterator[pb.CompleteResponse]:
        key = live.key_of(request.scope, request.call_id)
        call = self.calls.find(key) or self.calls.start(key, Chat(self.meter, request).run)
        try:
            async for frame in call.follow():
                yield frame
        finally:
            if request.outside:
                call.stop(live.cancelled())

    async def CancelCall(self, request: pb.CancelCallRequest, context: Context) -> Empty:
        scope = request.scope
        event = pb.CallCancelled(
            workspace_id=scope.workspace_id, project_id=scope.project_id, call_id=request.call_id, at=now()
        )
        here = self.calls.find(live.key_of(scope, request.call_id))
        self.calls.cancel(event)
        async with self.db.transaction() as tx:
            await tx.publish(event)
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_WAIT_S):
                if here:
                    await asyncio.wait([here.task])
                while await self.meter.holds.is_held(scope.project_id, request.call_id):
                    await self.meter.holds.next_settlement(scope.project_id, POLL_S)
        return Empty()

    async def Embed(self, request: pb.EmbedRequest, context: Context) -> pb.EmbedResponse:
        embedding = Embedding(self.meter, self.local, request, new_id())
        call = self.calls.start(live.key_of(request.scope, embedding.call_id), embedding.run)
        await asyncio.shield(call.task)
        if embedding.refusal:
            raise embedding.refusal
        return embedding.response

    async def ListCalls(self, request: pb.ListCallsRequest, context: Context) -> pb.ListCallsResponse:
        return await ledger.search(self.db, request)

    def ExportCalls(
        self, request: reports.ExportCallsRequest, context: Context
    ) -> AsyncIterator[pb.ListCallsResponse]:
        return export.batches(self.db, request)

    async def ReportSpend(self, request: reports.ReportSpendRequest, context: Context) -> reports.SpendReport:
        return await sums.report(self.db, request)

    async def ReportMySpend(
        self, request: reports.ReportMySpendRequest, context: Context
    ) -> reports.SpendReport:
        return await sums.report_own(self.db, request)

    async def SetBudget(self, request: pb.SetBudgetRequest, context: Context) -> pb.Budget:
        budget = await budgets.set_budget(self.db, request)
        self.noticed.set()
        return budget

    async def RemoveBudget(self, request: pb.RemoveBudgetRequest, context: Context) -> Empty:
        await budgets.remove(self.db, request)
        self.noticed.set()
        return Empty()

    async def GetBudgets(self, request: pb.GetBudgetsRequest, context: Context) -> pb.GetBudgetsResponse:
        return pb.GetBudgetsResponse(budgets=await budgets.get(self.db, request))

    async def ListBudgets(self, request: pb.ListBudgetsRequest, context: Context) -> pb.ListBudgetsResponse:
        return await budgets.search(self.db, request)

    async def GetProjectBudgets(self, request: ProjectIds, context: Context) -> pb.GetBudgetsResponse:
        return pb.GetBudgetsResponse(budgets=await budgets.of_projects(self.db, request))

    async def FindWaiting(self, request: ProjectIds, context: Context) -> ProjectIds:
        return await budgets.waiting(self.db, request)

    async def OpenRunBudget(self, request: pb.OpenRunBudgetRequest, context: Context) -> pb.Budget:
        budget = await budgets.open_run(self.db, request)
        self.noticed.set()
        return budget

    async def CloseRunBudget(self, request: pb.CloseRunBudgetRequest, context: Context) -> pb.Budget:
        return await budgets.close_run(self.db, request)


async def start(runtime: Runtime) -> None:
    service = Metering(runtime)
    await service.meter.start()
    await runtime.bus.listen(pb.CallCancelled, service.calls.cancel)
    runtime.every(1, lambda: notices.announce(runtime.db, service.noticed))
    runtime.cleanup.push_async_callback(service.calls.drain)
    await runtime.serve(service)
