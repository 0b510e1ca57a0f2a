"""A chat's job: gives each agent that has work its next step, and closes the chat when that is over."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tallyworks.core.errors import Refusal
from tallyworks.core.records import replaced
from tallyworks.execution import log
from tallyworks.execution.actions.authority import Authority, Waiting
from tallyworks.execution.agent import loop
from tallyworks.execution.agent.driver import Driver, Result
from tallyworks.execution.agent.model import OutOfMoney
from tallyworks.execution.chat import readings
from tallyworks.execution.chat.desk import Desk
from tallyworks.execution.chat.state import DELIVERED, ChatState, Seat
from tallyworks.execution.chat.team import TALKERS
from tallyworks.execution.failures import Retries, failure_of
from tallyworks.execution.jobs import Job, Rest
from tallyworks.execution.learning import profiles
from tallyworks.execution.run.budgets import PROJECT_IS_SHORT
from tallyworks.execution.services import Services
from tallyworks.execution.tools.base import refusable
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import ACTOR_KIND_USER
from tallyworks.v1.metering_pb2 import BUDGET_KIND_PROJECT


class ChatDriver(Driver):
    def __init__(self, authority: Authority, chat: ChatState, seat: Seat) -> None:
        super().__init__(authority, seat.conversation, seat.halt)
        self.desk = Desk(authority, chat, self.agent)

    async def note(self) -> str:
        if not self.agent.tools:
            return ""
        author = replaced(self.job.scope, actor=self.conversation.author or self.job.scope.actor)
        skills = profiles.note(await profiles.get(self.services.db, author))
        return f"{skills}\n{readings.note(await self.desk.overview())}".strip()

    async def perform(self, effect: loop.RunTool) -> Result:
        self.desk.request_id = f"{self.job.session.id}/{effect.call.place}"
        return await refusable(effect.tool.run(self.desk)), self.desk.beside


class ChatProgram:
    def __init__(self, services: Services, job: Job) -> None:
        self._services = services
        self._job = job
        self._state = ChatState(TALKERS)
        self._retries = Retries(services.settings.retry_delays_s)
        self._seat: Seat | None = None

    def apply(self, event: pb.SessionEvent) -> None:
        self._state.apply(event)
        self._retries.apply(log.body_of(event))
        if event.actor.kind == ACTOR_KIND_USER:
            # A person who writes is there, and should not be kept waiting.
            self._retries.reset()

    async def step(self) -> None:
        ready = [seat for seat in self._state.seats.values() if seat.can_go_on]
        # One agent's turn is not interrupted by another's, so that the chat reads in order.
        seat = self._seat = max(ready, key=lambda each: each.conversation.in_turn, default=None)
        if seat is None:
            return await self._idle()
        self._retries.wait()
        authority = Authority(self._services, self._job, seat.slot)
        driver = ChatDriver(authority, self._state, seat)
        if seat.halt:
            await authority.withdraw()
        elif not seat.briefed:
            text = await readings.briefing(driver.desk)
            briefing = pb.MessagePosted(agent=driver.agent.name, text=text, pinned=True, background=True)
            return await self._job.record(briefing)
        with suppress(Waiting):
            await driver.step()
        return None

    async def _idle(self) -> None:
        state = self._state
        if state.closed or state.held_by():
            raise Rest
        closes_at = state.last_event_at + timedelta(seconds=self._services.settings.chat_idle_s)
        if not state.delivered and closes_at > datetime.now(UTC):
            raise Rest(closes_at)
        reason = DELIVERED if state.delivered else "Nobody wrote in it for a long time."
        await self._job.record(pb.SessionClosed(reason=reason), if_current=True)

    async def fail(self, refusal: Refusal) -> None:
        if retry := self._retries.again(refusal):
            return await self._job.record(retry)
        failure = failure_of(refusal)
        if isinstance(refusal, OutOfMoney) and refusal.budget == BUDGET_KIND_PROJECT:
            failure.reason = f"{PROJECT_IS_SHORT}."
        saved = "What it recorded before that is saved. " if self._seat and self._seat.saved_in_turn else ""
        failure.reason += f"\n{saved}Another message starts it again."
        agent = self._seat.conversation.agent.name if self._seat else ""
        return await self._job.record(pb.Failed(failure=failure, agent=agent))
