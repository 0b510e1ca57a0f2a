"""The learning agents' tools."""

from dataclasses import dataclass, field
from typing import Annotated

from google.protobuf.message import Message
from pydantic import AfterValidator, Field

from tallyworks.execution.actions import errands
from tallyworks.execution.agent.team import WORKERS
from tallyworks.execution.chat.team import TALKERS
from tallyworks.execution.jobs import Job
from tallyworks.execution.learning import profiles
from tallyworks.execution.learning.proposals import addition, ceiling_may_rise
from tallyworks.execution.services import Services
from tallyworks.execution.tools.base import Arguments, Tool, Words, ending, failed
from tallyworks.v1 import log_pb2 as pb
from tallyworks.v1.actions_pb2 import CeilingChange, Proposal
from tallyworks.v1.common_pb2 import ACTOR_KIND_AGENT, Actor
from tallyworks.v1.learning_pb2 import Rating

TARGETS = [*TALKERS, *WORKERS]
Sentence = Annotated[Words, Field(max_length=1000)]
Evidence = Annotated[
    list[int], Field(min_length=1, max_length=20, description="Numbers of the events that show it.")
]


def _target(name: str) -> str:
    family = "dev" if name.startswith("dev-") and name not in TARGETS else name
    if family not in TARGETS:
        raise ValueError(f"name one of {', '.join(TARGETS)}")
    return family


Target = Annotated[str, AfterValidator(_target)]


@dataclass
class Study:
    """Where a learning agent's call runs."""

    services: Services
    job: Job
    round: pb.RoundStarted
    request_id: str
    beside: list[Message] = field(default_factory=list)

    def invented(self, evidence: list[int]) -> str:
        unknown = ", ".join(map(str, sorted(set(evidence) - set(self.round.shown))))
        return unknown and f"Nothing was saved: you were shown no event {unknown}. Cite only those listed."

    async def propose(self, proposal: Proposal) -> pb.ToolReturned:
        session, by = self.job.session, Actor(kind=ACTOR_KIND_AGENT, id=self.round.agent)
        async with self.services.db.transaction() as tx:
            await errands.ask(tx, session.scope, session.role, proposal, by, self.request_id)
        return pb.ToolReturned(text="A maintainer will decide.")


class NothingToReport(Tool):
    """End with no finding, `because` of this."""

    name = "nothing_to_report"
    ends_turn = True

    because: Sentence

    async def run(self, study: Study) -> pb.ToolReturned:
        return pb.ToolReturned(
            text="Noted.", conclusion=pb.Conclusion(done=f"Nothing to report: {self.because}")
        )


class Hypothesis(Arguments):
    target: Annotated[Target, Field(description="The agent that should act otherwise.")]
    observation: Sentence
    suggestion: Sentence
    confidence: Annotated[float, Field(ge=0, le=1, description="From 0 to 1.")]
    evidence: Evidence


class RecordHypotheses(Tool):
    """End with `hypotheses`, for a person to accept or dismiss. All are saved, or none."""

    name = "record_hypotheses"
    ends_turn = True

    hypotheses: Annotated[list[Hypothesis], Field(min_length=1, max_length=5)]

    async def run(self, study: Study) -> pb.ToolReturned:
        if fault := study.invented([number for each in self.hypotheses for number in each.evidence]):
            return failed(fault)
        study.beside += (
            pb.Hypothesis(**each.model_dump(), session_id=study.round.subject) for each in self.hypotheses
        )
        return ending("Saved.")


class Skill(Arguments):
    skill: Words
    level: Annotated[int, Field(ge=1, le=5)]
    reason: Sentence
    evidence: Evidence


class RecordProfile(Tool):
    """End with the person's `skills` for which you have evidence. All are saved, or none."""

    name = "record_profile"
    ends_turn = True

    skills: Annotated[list[Skill], Field(min_length=1, max_length=30)]

    async def run(self, study: Study) -> pb.ToolReturned:
        if not {each.skill.lower() for each in self.skills} <= set(study.round.skills):
            return failed(f"Nothing was saved. Rate only these: {'; '.join(study.round.skills)}.")
        if fault := study.invented([number for each in self.skills for number in each.evidence]):
            return failed(fault)
        ratings = (
            Rating(skill=each.skill.lower(), level=each.level, reason=each.reason) for each in self.skills
        )
        async with study.services.db.transaction() as tx:
            await profiles.rate(tx, study.job.session.scope, ratings)
        study.beside.append(pb.ProfileUpdated(account_id=study.round.subject))
        return ending("Saved.")


class ProposeInstruction(Tool):
    """Propose one more `sentence` for the instructions of the agent `target`. Everyone in the project can
    read it, so say nothing of the person."""

    name = "propose_instruction"

    target: Target
    sentence: Sentence

    async def run(self, study: Study) -> pb.ToolReturned:
        proposal = await addition(study.services.db, study.job.scope, self.target, self.sentence)
        return await study.propose(proposal) if proposal else failed("Its instructions already say that.")


class ProposeCeiling(Tool):
    """Propose a higher `ceiling` on how many developers work at once."""

    name = "propose_ceiling"

    ceiling: Annotated[int, Field(ge=1, le=100)]

    async def run(self, study: Study) -> pb.ToolReturned:
        project_id = study.job.scope.project_id
        was = (await study.services.work_settings.get(project_id)).dev_ceiling
        if self.ceiling <= was:
            return failed(f"That raises nothing: the ceiling is {was}.")
        if not await ceiling_may_rise(study.services.db, project_id, was):
            return failed("That needs three approvals of a developer above the ceiling, and no denial.")
        return await study.propose(Proposal(ceiling=CeilingChange(was=was, wanted=self.ceiling)))
