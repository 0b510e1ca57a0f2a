"""A round's job: one turn of a learning agent, under a small budget of its own."""

from tallyworks.core.errors import Refusal
from tallyworks.execution import log
from tallyworks.execution.actions.authority import Authority, Slot
from tallyworks.execution.agent import loop
from tallyworks.execution.agent.agent import Agent
from tallyworks.execution.agent.conversation import Conversation
from tallyworks.execution.agent.driver import Driver, Result
from tallyworks.execution.chat.team import OTHER_STEPS
from tallyworks.execution.failures import Retries
from tallyworks.execution.jobs import Job, Rest
from tallyworks.execution.learning import tools
from tallyworks.execution.services import Services
from tallyworks.execution.tools.base import refusable
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.common_pb2 import Failure

RETROSPECTIVE = Agent(
    "retrospective",
    "Looks in a finished session for what an instruction would have prevented",
    prompts=("retrospective",),
    tools=(tools.RecordHypotheses, tools.NothingToReport),
    steps=OTHER_STEPS,
)
PROFILER = Agent(
    "profiler",
    "Rates a person's skills from their own words, so that agents explain the right things",
    prompts=("profiler",),
    tools=(tools.ProposeInstruction, tools.ProposeCeiling, tools.RecordProfile, tools.NothingToReport),
    steps=OTHER_STEPS,
)
LEARNERS = {agent.name: agent for agent in (RETROSPECTIVE, PROFILER)}


class RoundDriver(Driver):
    round: pb.RoundStarted

    async def perform(self, effect: loop.RunTool) -> Result:
        study = tools.Study(self.services, self.job, self.round, f"{self.job.session.id}/{effect.call.place}")
        return await refusable(effect.tool.run(study)), study.beside


class RoundProgram:
    def __init__(self, services: Services, job: Job) -> None:
        self._authority = Authority(services, job, Slot())
        self._retries = Retries(services.settings.retry_delays_s)
        self._round = pb.RoundStarted()
        self._conversation = Conversation(RETROSPECTIVE)
        self._failure: Failure | None = None
        self._closed = False

    def apply(self, event: pb.SessionEvent) -> None:
        match body := log.body_of(event):
            case pb.RoundStarted():
                self._round, self._conversation.agent = body, LEARNERS[body.agent]
            case pb.Failed():
                self._failure = body.failure
            case pb.SessionClosed():
                self._closed = True
        self._retries.apply(body)
        self._conversation.apply(event, body)

    async def step(self) -> None:
        conversation = self._conversation
        if self._closed:
            raise Rest
        self._retries.wait()
        if conversation.in_turn or (conversation.called and not self._failure):
            driver = RoundDriver(self._authority, conversation, self._failure)
            driver.round = self._round
            return await driver.step()
        ended = conversation.conclusion or pb.Conclusion(failure=self._failure)
        reason = ended.done or ended.failure.reason or f"The {conversation.agent.name} has reported."
        return await self._authority.job.record(pb.SessionClosed(reason=reason))

    async def fail(self, refusal: Refusal) -> None:
        await self._authority.job.record(self._retries.after(refusal))
