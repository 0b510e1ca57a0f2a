"""A project with a budget and a scripted model, on real metering and catalog services."""

import asyncio
from contextlib import asynccontextmanager

import sqlalchemy as sa

from support.processes import service_process
from tallyworks.core.money import parse_usd
from tallyworks.core.names import new_id
from tallyworks.core.sealing import Vault
from tallyworks.v1 import catalog_pb2 as catalog
from tallyworks.v1 import catalog_service_pb2 as rpc
from tallyworks.v1 import chat_pb2 as chat
from tallyworks.v1 import metering_pb2 as pb
from tallyworks.v1.common_pb2 import Page, Scope
from tallyworks.v1.metering_pb2_grpc import MeteringServiceStub

DIALECTS = ("openai", "responses", "anthropic", "ollama")
TERMINAL = chat.Tool(name="terminal", description="Runs a command.", parameters='{"type":"object"}')


def system(text):
    return chat.Message(role=chat.ROLE_SYSTEM, text=text)


def user(text):
    return chat.Message(role=chat.ROLE_USER, text=text)


def result(call_id, text):
    return chat.Message(role=chat.ROLE_TOOL, call_id=call_id, text=text)


def rates(text):
    """From dollars per million tokens: "IN/OUT[/CACHE_READ[/CACHE_WRITE]]"."""
    names = ("input_micros", "output_micros", "cache_read_micros", "cache_write_micros")
    return catalog.Rates(**dict(zip(names, map(parse_usd, text.split("/")), strict=False)))


async def eventually(check, timeout_s=20):
    async with asyncio.timeout(timeout_s):
        while not (found := await f if asyncio.iscoroutine(f := check()) else f):
            await asyncio.sleep(0.02)
    return found


class Project:
    def __init__(self, stack, scope, provider):
        self.stack = stack
        self.scope = Scope(project_id=new_id())
        self.scope.MergeFrom(scope)
        self.provider = provider
        self.metering = stack.client("metering")
        self.catalog = stack.client("catalog")

    async def open(self, dialect="openai", *, budget="100", price="3/15", url=None, key=None, **saved):
        url = url or self.provider.url(dialect)
        kind = catalog.Dialect.Value(f"DIALECT_{dialect.upper()}")
        await self.catalog.SaveProvider(
            rpc.SaveProviderRequest(scope=self.scope, name="acme", dialect=kind, url=url, **saved)
        )
        sealed = Vault(self.stack.settings).seal(key or self.provider.key, url)
        await self.catalog.SaveKey(rpc.SaveKeyRequest(scope=self.scope, provider="acme", key=sealed))
        await self.add_model(price)
        if budget is not None:
            await self.set_budget(budget)
        return self

    async def add_model(self, price, name="scripted", **facts):
        price = catalog.Price(rates=rates(price)) if isinstance(price, str) else price
        model = catalog.Model(provider="acme", name=name, price=price, **facts)
        await self.catalog.AddModel(rpc.AddModelRequest(scope=self.scope, model=model))

    def subject(self, kind="project", subject_id=None):
        kind = pb.BudgetKind.Value(f"BUDGET_KIND_{kind.upper()}")
        return pb.BudgetSubject(kind=kind, id=subject_id or self.scope.project_id)

    async def set_budget(self, usd, kind="project", subject_id=None, **terms):
        subject = self.subject(kind, subject_id)
        request = pb.SetBudgetRequest(scope=self.scope, subject=subject, limit_micros=parse_usd(usd), **terms)
        return await self.metering.SetBudget(request)

    async def budget(self, kind="project", subject_id=None):
        request = pb.GetBudgetsRequest(scope=self.scope, subjects=[self.subject(kind, subject_id)])
        return (await self.metering.GetBudgets(request)).budgets[0]

    def request(self, *messages, model="acme/scripted", call_id=None, **fields):
        return pb.CompleteRequest(
            call_id=call_id or new_id(),
            scope=self.scope,
            choice=catalog.ModelChoice(model=model),
            messages=messages or [user("Hello")],
            **fields,
        )

    async def send(self, request, via=None):
        return [frame async for frame in (via or self.metering).Complete(request)][-1].completion

    async def complete(self, *messages, via=None, **fields):
        return await self.send(self.request(*messages, **fields), via)

    async def cancel(self, call_id):
        await self.metering.CancelCall(pb.CancelCallRequest(scope=self.scope, call_id=call_id))

    async def rows(self):
        rows, page = [], Page()
        while True:
            answer = await self.metering.ListCalls(pb.ListCallsRequest(scope=self.scope, page=page))
            rows += answer.calls
            if not answer.next_cursor:
                return rows
            page.after = answer.next_cursor

    async def sql(self, statement, **values):
        db = self.stack.runtimes["metering"].db
        found = await db.execute(sa.text(statement), {"project": self.scope.project_id, **values})
        return found.all() if found.returns_rows else None

    async def settled(self):
        """The ledger, after checking that no hold is left and that the budget agrees with it."""
        rows, budget = await self.rows(), await self.budget()
        assert await self.sql("SELECT id FROM holds WHERE project_id = :project") == []
        assert (budget.held_micros, budget.spent_micros) == (0, sum(row.cost_micros for row in rows))
        return rows

    async def events(self, kind):
        """The project's events of one type that are on the bus, once none is on its way."""

        async def sent():
            return not await self.sql("SELECT 1 FROM notices UNION ALL SELECT 1 FROM outbox")

        await eventually(sent)
        found = []
        bus = self.stack.runtimes["metering"].bus
        subscription = await bus.jetstream.subscribe(f"events.{self.scope.project_id}.{kind.__name__}")
        info = await subscription.consumer_info()
        for _ in range(info.num_pending + info.delivered.consumer_seq):
            found.append(kind.FromString((await subscription.next_msg()).data))
        await subscription.unsubscribe()
        return found


@asynccontextmanager
async def replica(stack, **variables):
    """Another metering process on the same database. Yields it with a client."""
    async with service_process(stack, "metering", **variables) as (process, channel):
        client = MeteringServiceStub(channel)
        nowhere = Scope(workspace_id="-", payer_id="-", actor={"kind": "ACTOR_KIND_SYSTEM"})
        await client.ListCalls(pb.ListCallsRequest(scope=nowhere), timeout=30)
        yield process, client
