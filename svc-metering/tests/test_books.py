"""Random histories of calls, run against PostgreSQL and against a model that is simple enough to trust."""

import asyncio
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support.metering import Project, user
from tallyworks.core.money import format_usd
from tallyworks.core.names import new_id
from tallyworks.metering.admission import FLOOR_TOKENS
from tallyworks.metering.holds import Holds
from tallyworks.scripted import Fault, Reply
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

SUBJECTS = [("project", None), ("run", "a"), ("ticket", "a"), ("ticket", "b"), ("gates", "a")]
CALL = st.tuples(st.integers(1, 2500), st.sampled_from("ab"), st.sampled_from("ab"), st.booleans())
PICK = st.integers(0, 9)


@pytest.fixture(scope="module")
def tuning():
    return {"wait_s": 0.001, "lease_s": 3600}


@dataclass
class Budget:
    limit: int | None = None
    blocks: bool = True
    spent: int = 0
    held: int = 0


@dataclass
class Flight:
    call_id: str
    budgets: list[Budget]
    price: int
    tokens: int
    outcome: asyncio.Future
    completion: asyncio.Task
    lapsed: bool = False


class Books:
    """The model, and the steps that move it and the real thing together. Only output has a price."""

    def __init__(self, project, sweeper):
        self.project = project
        self.sweeper = sweeper
        self.budgets = {subject: Budget() for subject in SUBJECTS}
        self.flights = []
        self.costs = []
        self.price = 1
        self.arrivals = asyncio.Queue()

    async def open(self):
        async def script(request):
            outcome = asyncio.get_running_loop().create_future()
            self.arrivals.put_nowait((request.max_output, outcome))
            return await outcome

        self.project.provider.script = script
        await self.project.open(budget=None, price="0/1")
        await self.set_budget(SUBJECTS[0], 6000, True)

    async def set_budget(self, subject, limit, blocks):
        policy = pb.BUDGET_POLICY_BLOCK if blocks else pb.BUDGET_POLICY_ALLOW
        await self.project.set_budget(format_usd(limit), *subject, policy=policy)
        self.budgets[subject].limit, self.budgets[subject].blocks = limit, blocks

    async def set_price(self, price):
        await self.project.add_model(f"0/{price}")
        # Metering has heard of it once the event has left the outbox and crossed the bus.
        while await self.project.sql("SELECT 1 FROM catalog.outbox"):
            await asyncio.sleep(0.002)
        await self.project.stack.runtimes["metering"].bus.nats.flush()
        self.price = price

    async def start(self, wanted, session, ticket, for_gates):
        request = self.project.request(user("Hello"), max_output_tokens=wanted, for_gates=for_gates)
        request.scope.session_id, request.scope.ticket_id = session, ticket
        subjects = [SUBJECTS[0], ("run", session), ("ticket", ticket), *[("gates", ticket)] * for_gates]
        covering = [self.budgets[subject] for subject in subjects if subject in self.budgets]
        blocking = [budget for budget in covering if budget.limit is not None and budget.blocks]
        tokens = min([wanted, *((budget.limit - budget.spent) // self.price for budget in blocking)])

        completion = asyncio.create_task(self.project.send(request))
        if tokens < min(wanted, FLOOR_TOKENS):
            assert (await completion).error.code == common.ERROR_CODE_BUDGET
        elif any(budget.spent + budget.held + tokens * self.price > budget.limit for budget in blocking):
            assert (await completion).error.code == common.ERROR_CODE_UNAVAILABLE
        else:
            sent, outcome = await self.arrivals.get()
            assert sent == tokens
            self.flights.append(Flight(request.call_id, covering, self.price, tokens, outcome, completion))
            for budget in covering:
                budget.held += tokens * self.price

    def book(self, flight, tokens):
        if not flight.lapsed:
            self.costs += [] if tokens is None else [tokens * flight.price]
            for budget in flight.budgets:
                budget.held -= flight.tokens * flight.price
                budget.spent += (tokens or 0) * flight.price

    async def end(self, pick, how):
        flight = self.flights.pop(pick % len(self.flights))
        if how == "cancel":
            await self.project.cancel(flight.call_id)
            tokens = 0
        elif how == "fail":
            flight.outcome.set_result(Fault(400))
            tokens = None
        else:
            tokens = max(1, flight.tokens * how // 100)
            flight.outcome.set_result(Reply("ok", output_tokens=tokens))
        await flight.completion
        self.book(flight, tokens)

    async def lapse(self, pick):
        flight = self.flights[pick % len(self.flights)]
        await self.project.sql(
            "UPDATE holds SET lease_until = '2000-01-01' WHERE call_id = :id", id=flight.call_id
        )
        await self.sweeper.sweep()
        self.book(flight, flight.tokens)
        flight.lapsed = True

    async def check(self):
        sql = self.project.sql
        real = await sql("SELECT subject, spent_micros, held_micros FROM budgets WHERE project_id = :project")
        sums = {subject: (spent, held) for subject, spent, held in real}
        for (kind, name), budget in self.budgets.items():
            assert sums.get(f"{kind}:{name or self.project.scope.project_id}", (0, 0)) == (
                budget.spent,
                budget.held,
            )
        rows = await sql("SELECT cost_micros FROM ledger WHERE project_id = :project")
        assert sorted(cost for (cost,) in rows) == sorted(self.costs)
        grains = await sql(
            "SELECT sum(calls), sum(cost_micros) FROM daily_spend WHERE workspace_id = :id GROUP BY grain",
            id=self.project.scope.workspace_id,
        )
        assert grains == ([(len(self.costs), sum(self.costs))] * 5 if self.costs else [])

    async def close(self):
        while self.flights:
            await self.end(0, 100)
        await self.project.settled()


async def test_no_blocking_budget_is_passed_and_totals_equal_the_rows(services, scope, provider):
    loop = asyncio.get_running_loop()
    sweeper = Holds(services.runtimes["metering"], lease_s=0.001)

    def run(step):
        return asyncio.run_coroutine_threadsafe(step, loop).result(20)

    async def new_books():
        scope.workspace_id = new_id()
        books = Books(Project(services, scope, provider), sweeper)
        await books.open()
        return books

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.books = run(new_books())

        @rule(calls=st.lists(CALL, min_size=1, max_size=3))
        def start(self, calls):
            for call in calls:
                run(self.books.start(*call))

        @precondition(lambda self: self.books.flights)
        @rule(pick=PICK, how=st.sampled_from([100, 60, 1, "cancel", "fail"]))
        def end(self, pick, how):
            run(self.books.end(pick, how))

        @precondition(lambda self: self.books.flights)
        @rule(pick=PICK)
        def lapse(self, pick):
            run(self.books.lapse(pick))

        @rule(price=st.integers(1, 4))
        def set_price(self, price):
            run(self.books.set_price(price))

        @rule(
            subject=st.sampled_from(SUBJECTS), limit=st.integers(0, 12_000), blocks=st.sampled_from([1, 1, 0])
        )
        def set_budget(self, subject, limit, blocks):
            run(self.books.set_budget(subject, limit, blocks))

        @invariant()
        def agrees(self):
            run(self.books.check())

        def teardown(self):
            run(self.books.close())

    few = settings(max_examples=15, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    await asyncio.to_thread(run_state_machine_as_test, Machine, settings=few)
