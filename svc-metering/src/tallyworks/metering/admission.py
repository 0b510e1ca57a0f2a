"""Decides whether an attempt starts, with how long an answer, or waits, or is refused."""

import asyncio
import time
from contextlib import ExitStack
from typing import NamedTuple
from weakref import WeakValueDictionary

from tallyworks.core.database import Database
from tallyworks.core.errors import Refusal
from tallyworks.core.money import MAX_USD, MICROS_PER_USD
from tallyworks.core.names import new_id
from tallyworks.metering import budgets
from tallyworks.metering.holds import Holds, Standing, Verdict
from tallyworks.metering.live import LiveCall
from tallyworks.metering.pricing import Ceiling
from tallyworks.v1 import common_pb2 as common
from tallyworks.v1 import metering_pb2 as pb

# An answer that has to be shorter than this is not worth its input.
FLOOR_TOKENS = 256
POLL_S = 0.1
# More than any limit, and safe to add up in a bigint.
MAX_HOLD_MICROS = 2 * MAX_USD * MICROS_PER_USD
NAMES = {
    pb.BUDGET_KIND_PROJECT: "project's budget",
    pb.BUDGET_KIND_RUN: "run's budget",
    pb.BUDGET_KIND_AREA: "area's budget",
    pb.BUDGET_KIND_TICKET: "ticket's budget",
    pb.BUDGET_KIND_GATES: "budget of the ticket's gates",
    pb.BUDGET_KIND_ROUND: "round's budget",
}


class Answered(Exception):
    """The call has a stored answer."""


class BudgetStop(Refusal):
    def __init__(self, subject_key: str, what: str) -> None:
        self.kind = budgets.subject_of(subject_key).kind
        super().__init__(common.ERROR_CODE_BUDGET, f"The {NAMES[self.kind]} {what}. Raise it to go on.")


class Grant(NamedTuple):
    # The ledger's row as it would be if the attempt were lost. Its output is the limit to send.
    draft: pb.Call
    # Set if that limit is lower than was wanted.
    shrunk_by: Standing | None


def output_limit(ceiling: Ceiling, wanted_tokens: int, unspent_micros: int) -> int | None:
    """The longest answer that is left to pay for, or None. What other calls hold may yet come back."""
    tokens = ceiling.affordable(unspent_micros, wanted_tokens)
    return tokens if tokens >= min(wanted_tokens, FLOOR_TOKENS) else None


def _draft(heading: pb.Call, ceiling: Ceiling | None, output_tokens: int) -> pb.Call:
    draft = pb.Call(
        id=new_id(), output_tokens=output_tokens, estimated=True, cost_source=pb.COST_SOURCE_UNKNOWN
    )
    draft.MergeFrom(heading)
    if ceiling:
        draft.input_tokens = ceiling.input_tokens
        draft.cost_micros = draft.held_micros = min(ceiling.cost_micros(output_tokens), MAX_HOLD_MICROS)
        draft.cost_source = pb.COST_SOURCE_HOLD
    return draft


class Admission:
    def __init__(self, db: Database, holds: Holds, wait_s: float) -> None:
        self._db = db
        self._holds = holds
        self._wait_s = wait_s
        # Calls queue for a busy budget, and only the first keeps asking.
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def admit(
        self, call: LiveCall, heading: pb.Call, ceiling: Ceiling | None, wanted_tokens: int
    ) -> Grant:
        tokens, shrunk_by, queued_for = wanted_tokens, None, None
        give_up_at = time.monotonic() + self._wait_s
        with ExitStack() as turn:
            while True:
                draft = _draft(heading, ceiling, tokens)
                standing = await self._holds.hold(draft)
                if standing.verdict == Verdict.HELD:
                    return Grant(draft, shrunk_by if tokens < wanted_tokens else None)
                if standing.verdict == Verdict.RUNNING:
                    turn.close()
                    queued_for = None
                    await call.sleep(POLL_S)
                    continue
                tokens, shrunk_by = await self._shrink(heading, ceiling, wanted_tokens, standing), standing
                assert ceiling
                if ceiling.cost_micros(tokens) <= standing.unheld_micros:
                    continue
                with call.interruptible():
                    try:
                        async with asyncio.timeout(give_up_at - time.monotonic()):
                            if queued_for == standing.busiest:
                                await self._holds.next_settlement(heading.project_id, POLL_S)
                            else:
                                turn.close()
                                queued_for = standing.busiest
                                await self._join((heading.project_id, queued_for), turn)
                    except TimeoutError:
                        name = NAMES[budgets.subject_of(standing.busiest).kind]
                        message = f"Other calls still hold the rest of the {name}. Try again shortly."
                        raise Refusal(common.ERROR_CODE_UNAVAILABLE, message) from None

    async def _join(self, budget: tuple[str, str], turn: ExitStack) -> None:
        queue = self._queues.setdefault(budget, asyncio.Lock())
        await queue.acquire()
        turn.callback(queue.release)

    async def _shrink(
        self, heading: pb.Call, ceiling: Ceiling | None, wanted_tokens: int, standing: Standing
    ) -> int:
        """The output limit to ask for next. Raises if there is no point in asking."""
        if standing.verdict == Verdict.ANSWERED:
            raise Answered
        if standing.verdict == Verdict.NO_BUDGET:
            message = "A call needs a project that has a budget. Set the project's budget."
            raise Refusal(common.ERROR_CODE_BUDGET, message)
        if not ceiling:
            model = f"{heading.provider}/{heading.model}"
            raise Refusal(
                common.ERROR_CODE_NO_PRICE,
                f"{model} has no known price, so a budget cannot cap it. "
                f"Set one with: tallyworks model add {model} --price IN/OUT",
            )
        tokens = output_limit(ceiling, wanted_tokens, standing.unspent_micros)
        if tokens is None:
            raise await self.stop(heading, standing, "has too little left for this call")
        return tokens

    async def stop(self, heading: pb.Call, standing: Standing, what: str) -> BudgetStop:
        if not standing.marked:
            scope = common.Scope(workspace_id=heading.workspace_id, project_id=heading.project_id)
            await budgets.note_refusal(self._db, scope, standing.poorest, standing.unspent_micros)
            self._holds.noticed.set()
        return BudgetStop(standing.poorest, what)
